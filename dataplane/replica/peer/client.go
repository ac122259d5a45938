package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

const dialTimeout = 2 * time.Second

// ErrNeedsTLS means that a Client without certificates was pointed at a port that asks for them.
var ErrNeedsTLS = errors.New("that peer port needs mutual TLS, and no certificates were given")

// Client reaches peer ports. It is a Network.
type Client struct {
	opts    Options
	calls   *http.Transport
	dropped *prometheus.CounterVec

	open    context.Context
	shut    context.CancelFunc
	senders sync.WaitGroup

	mu       sync.Mutex
	outboxes map[string]*outbox // by address
}

// NewClient returns a client, which dials when it is first used.
func NewClient(opts Options) *Client {
	if opts.Dial == nil {
		dialer := &net.Dialer{KeepAliveConfig: keepAlive}
		if opts.TLS == nil {
			dialer.Control = onlyLoopback
		}
		opts.Dial = dialer.DialContext
	}
	c := &Client{opts: opts, outboxes: map[string]*outbox{}}
	c.calls = &http.Transport{DialContext: c.dial, IdleConnTimeout: idleTimeout / 2, DisableCompression: true}
	c.dropped = promauto.With(opts.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "millrace_peer_dropped_messages_total", Help: "Raft messages that were not sent.",
	}, []string{"reason"})
	c.open, c.shut = context.WithCancel(context.Background())
	return c
}

// Close ends the streams of Send, and the connections that no call is using.
func (c *Client) Close() error {
	c.mu.Lock()
	c.shut()
	c.mu.Unlock()
	c.senders.Wait()
	c.calls.CloseIdleConnections()
	return nil
}

func onlyLoopback(_, address string, _ syscall.RawConn) error {
	if addr, _ := netip.ParseAddrPort(address); !addr.Addr().IsLoopback() {
		return ErrNeedsTLS
	}
	return nil
}

func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := c.opts.Dial(ctx, network, address)
	if err != nil || c.opts.TLS == nil {
		return conn, err
	}
	secure := tls.Client(&gatherer{Conn: conn}, c.opts.TLS())
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("TLS with %s: %w", address, err)
	}
	return secure, nil
}

func newPost[Request any](ctx context.Context, address, name string, request Request) (*http.Request, error) {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(&request); err != nil {
		return nil, err
	}
	if body.Len() > maxRequestBytes {
		return nil, fmt.Errorf("the request has %d bytes, and the limit is %d", body.Len(), maxRequestBytes)
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/"+name, &body)
	if err != nil {
		return nil, err
	}
	post.Host = pki.Name
	post.Header.Set(versionHeader, version)
	return post, nil
}

func refusalIn(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status says enough without it
	text := strings.TrimSpace(string(body))
	switch {
	case response.StatusCode == http.StatusConflict:
		return errors.New(text)
	case strings.Contains(text, "HTTP request to an HTTPS server"):
		return ErrNeedsTLS
	}
	return fmt.Errorf("the answer was %s: %.200q", response.Status, text)
}
