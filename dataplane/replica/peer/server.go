package peer

import (
	"context"
	"crypto/tls"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/net/netutil"

	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

const (
	// maxConns is where accepting pauses. It leaves room for all the streams that a leader takes from its followers.
	maxConns = 41_000
	// helloTimeout bounds a handshake and a request's headers, and requestTimeout all of a request.
	helloTimeout   = 3 * time.Second
	requestTimeout = 30 * time.Second
	idleTimeout    = time.Minute
)

// keepAlive ends a quiet connection whose other machine has gone.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 5}

// Options configure a Server or a Client. They hold no env.Env, which would bring Pebble into
// the operator, and timeouts here run on real time.
type Options struct {
	// TLS may be nil, and then only loopback is served or dialled.
	TLS pki.Source
	Log logr.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
	// Dial, if set, replaces a Client's dialler.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Server is a peer port. Calls and streams may be added at any time.
type Server struct {
	listener net.Listener
	mux      *http.ServeMux
	http     *http.Server
	refused  *prometheus.CounterVec

	// open ends with Close, which then waits for the handlers, which each hold running to read.
	open    context.Context
	shut    context.CancelFunc
	running sync.RWMutex
}

// Listen opens the port. Connections wait until Serve.
func Listen(addr netip.AddrPort, opts Options) (*Server, error) {
	if opts.TLS == nil && !addr.Addr().IsLoopback() {
		return nil, errors.New("beyond loopback the peer port needs mutual TLS")
	}
	listener, err := (&net.ListenConfig{KeepAliveConfig: keepAlive}).Listen(context.Background(), "tcp", addr.String())
	if err != nil {
		return nil, err
	}
	s := &Server{listener: netutil.LimitListener(listener, maxConns), mux: http.NewServeMux()}
	if opts.TLS != nil {
		s.listener = tls.NewListener(gatherListener{s.listener}, &tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return opts.TLS(), nil },
		})
	}
	s.refused = promauto.With(opts.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "millrace_peer_refused_total", Help: "Requests on the peer port that were not understood.",
	}, []string{"reason"})
	s.open, s.shut = context.WithCancel(context.Background())
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.guard),
		ReadHeaderTimeout: helloTimeout,
		ReadTimeout:       requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    8 << 10,
		ErrorLog:          slog.NewLogLogger(logr.ToSlogHandler(opts.Log), slog.LevelDebug),
	}
	return s, nil
}

// Port returns the port that was opened.
func (s *Server) Port() uint16 { return netip.MustParseAddrPort(s.listener.Addr().String()).Port() }

// Serve answers until Close, and then returns nil.
func (s *Server) Serve() error {
	if err := s.http.Serve(s.listener); s.open.Err() == nil {
		return err
	}
	return nil
}

// Close ends every call and stream, and waits for their handlers.
func (s *Server) Close() error {
	s.shut()
	err := s.http.Close()
	_ = s.listener.Close() // in case Serve never ran
	s.running.Lock()
	defer s.running.Unlock()
	return err
}

func (s *Server) guard(w http.ResponseWriter, r *http.Request) {
	s.running.RLock()
	defer s.running.RUnlock()
	switch theirs := r.Header.Get(versionHeader); {
	case s.open.Err() != nil:
		http.Error(w, "the server is stopping", http.StatusServiceUnavailable)
	// The plain port asks for no credentials, so web pages must be kept out. One cannot
	// choose the Host, nor leave the Origin out of a POST, nor add a header unasked.
	case r.Host != pki.Name || r.Header.Get("Origin") != "" || theirs == "":
		s.refuse(w, "stranger", http.StatusForbidden, "this is Millrace's peer port, for the members of a group and `millrace members`")
	case theirs != version:
		s.refuse(w, "version", http.StatusForbidden, fmt.Sprintf("the server speaks version %s of the peer protocol, and the caller %.8q", version, theirs))
	default:
		s.mux.ServeHTTP(w, r)
	}
}

func (s *Server) refuse(w http.ResponseWriter, reason string, status int, text string) {
	s.refused.WithLabelValues(reason).Inc()
	http.Error(w, text, status)
}

func handle[Request, Result any](s *Server, name string, answer func(context.Context, Request) (Result, error), write func(http.ResponseWriter, Result)) {
	s.mux.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
		var request Request
		body := http.MaxBytesReader(w, r.Body, maxRequestBytes)
		err := gob.NewDecoder(body).Decode(&request)
		if err == nil {
			_, err = io.Copy(io.Discard, body)
		}
		if err != nil {
			s.refuse(w, "unreadable", http.StatusBadRequest, "reading the request: "+err.Error())
			return
		}
		if result, err := answer(r.Context(), request); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		} else {
			write(w, result)
		}
	})
}
