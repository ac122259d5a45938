package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/web/api"
)

const httpTimeout = time.Minute

// server is the --server flag.
type server struct {
	host, port string
	// portName says which of a server's ports the command needs.
	portName string
	security
}

func brokerFlag(cmd *cobra.Command) *server {
	return serverFlag(cmd, "name server", config.Default().Ports.NameServer)
}

func httpFlag(cmd *cobra.Command) *server {
	return serverFlag(cmd, "HTTP", config.Default().Ports.HTTP)
}

func serverFlag(cmd *cobra.Command, portName string, port uint16) *server {
	s := &server{host: config.Default().Listen, port: strconv.Itoa(int(port)), portName: portName}
	cmd.PersistentFlags().Var(s, "server", "the server's host, with its "+portName+" port if that is not the default")
	s.define(cmd.PersistentFlags())
	return s
}

func (s *server) String() string { return net.JoinHostPort(s.host, s.port) }
func (s *server) Type() string   { return "HOST[:PORT]" }

func (s *server) Set(value string) error {
	// `millrace run` prints the HTTP address as a URL.
	if rest, secure := strings.CutPrefix(value, "https://"); secure {
		value, s.useTLS = rest, true
	}
	value = strings.TrimSuffix(strings.TrimPrefix(value, "http://"), "/")
	host, port, err := net.SplitHostPort(value)
	if err != nil {
		host, port = strings.Trim(value, "[]"), s.port
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" || strings.ContainsAny(host, "/ ") {
		return errors.New("give a host such as 10.0.0.5, or a host and port such as 10.0.0.5:" + s.port)
	}
	s.host, s.port = host, port
	return nil
}

// explain adds the likely fix to a failure to talk to the server, and makes what
// the server said safe to print.
func (s *server) explain(err error) error {
	if err == nil {
		return nil
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		err = fmt.Errorf("cannot reach the server: %w; start one with `millrace run`, or name yours with --server HOST", op)
	} else if errors.Is(err, remoting.ErrClosed) || errors.Is(err, remoting.ErrTimeout) {
		err = s.wrongPort(err)
	} else if strings.Contains(err.Error(), "anonymous callers") { // the refusal is only text, on every port
		err = fmt.Errorf("%w; or give a user's key and secret with --credentials FILE", err)
	}
	return errors.New(printable(err.Error()))
}

func (s *server) wrongPort(err error) error {
	return fmt.Errorf("%w; check that the server is running and that %s is its %s port", err, s, s.portName)
}

// get fetches one answer of the HTTP API.
func get[T any](ctx context.Context, s *server, path string, query url.Values) (T, error) {
	return call[T](ctx, s, http.MethodGet, (&url.URL{Path: path}).EscapedPath(), query)
}

// call is get with any method, for a path whose parts are escaped.
func call[T any](ctx context.Context, s *server, method, path string, query url.Values) (answer T, err error) {
	defer func() { err = s.explain(err) }()
	ctx, cancel := context.WithTimeout(ctx, httpTimeout)
	defer cancel()
	response, err := s.request(ctx, method, path, query)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return answer, s.wrongPort(fmt.Errorf("the answer cannot be read: %w", err))
	}
	return answer, nil
}

// open starts a GET of the HTTP API, and turns a refusal into an error.
func (s *server) open(ctx context.Context, path string, query url.Values) (*http.Response, error) {
	return s.request(ctx, http.MethodGet, (&url.URL{Path: path}).EscapedPath(), query)
}

// request takes a path whose parts are escaped.
func (s *server) request(ctx context.Context, method, path string, query url.Values) (*http.Response, error) {
	target := url.URL{Scheme: "http", Host: s.String()}
	user, userErr := s.credentials()
	secure, tlsErr := s.tlsConfig()
	if err := errors.Join(userErr, tlsErr); err != nil {
		return nil, err
	}
	if secure != nil {
		target.Scheme = "https"
	}
	request, err := http.NewRequestWithContext(ctx, method, target.String()+"/api/v1/"+path+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	if user.Key != "" {
		request.SetBasicAuth(user.Key, string(user.Secret))
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return nil, s.wrongPort(err)
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	var refusal api.Error
	if json.NewDecoder(response.Body).Decode(&refusal) != nil || refusal.Error == "" {
		return nil, s.wrongPort(fmt.Errorf("the answer was %s", response.Status))
	}
	return nil, errors.New(refusal.Error)
}
