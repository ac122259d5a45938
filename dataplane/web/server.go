// Package web is the HTTP server: health, metrics, status and reports.
package web

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/backup"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/manage"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/web/api"
	"github.com/millrace/millrace/dataplane/web/session"
)

const (
	defaultMaxConns = 1024
	maxHeaderBytes  = 32 << 10
	readTimeout     = 10 * time.Second
	idleTimeout     = 30 * time.Second
	// queryTimeout leaves part of writeTimeout for sending the answer.
	queryTimeout = 30 * time.Second
	writeTimeout = 60 * time.Second
	// drainTimeout is how long Close lets running requests finish.
	drainTimeout = 2 * time.Second
)

// Options configures a Server.
type Options struct {
	// Status answers /api/v1/status, and Ready /readyz.
	Status func() api.Status
	Ready  func() bool
	// Monitor is nil on a server that is only a broker.
	Monitor *monitor.Monitor
	// Report answers every query for a report. The default asks Monitor alone.
	Report func(context.Context, monitor.Query) (api.Report, error)
	// Alerts and Trace are needed if Monitor is set.
	Alerts   func() api.Alerts
	Trace    func(ctx context.Context, id string, mayRead func(domain string) bool) (api.Trace, error)
	Backup   *backup.Source
	Policy   access.Policy
	Sessions session.Options
	// Metrics is served at /metrics, if it is not nil.
	Metrics prometheus.Gatherer
	// Advertise is a host name that a loopback-only server answers to, beside localhost.
	Advertise string
	// Discovery holds, by http.ServeMux pattern, the handlers that give addresses out
	// to clients. They are open to every caller.
	Discovery map[string]http.Handler
	// TLS, if set, offers HTTPS on the same port. Required, it applies to all but health, metrics and discovery.
	TLS func() transport.TLS
	// Broker and Consumers are nil on a server that is only a monitor.
	Broker    *manage.Service
	Consumers *Consumers
	// MaxConns is where new connections are closed at once. The default is 1,024.
	MaxConns int
}

// Server serves HTTP.
type Server struct {
	opts  Options
	log   logr.Logger
	clock clockwork.Clock
	http  *http.Server

	traceTurns   turns
	sendingBytes atomic.Int64 // of reports

	conns        atomic.Int64
	refusedConns prometheus.Counter
	requests     *prometheus.CounterVec
}

// New returns a server that is not yet serving.
func New(e env.Env, opts Options) *Server {
	opts.MaxConns = cmp.Or(opts.MaxConns, defaultMaxConns)
	if opts.Report == nil {
		opts.Report = opts.Monitor.Report
	}
	if opts.TLS == nil {
		opts.TLS = func() transport.TLS { return transport.TLS{} }
	}
	metrics := promauto.With(e.Metrics)
	s := &Server{
		opts:  opts,
		log:   e.Log,
		clock: e.Clock,

		traceTurns: make(turns, 2),
		refusedConns: metrics.NewCounter(prometheus.CounterOpts{
			Name: "millrace_http_refused_connections_total", Help: "Connections closed because too many were open.",
		}),
		requests: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "millrace_http_requests_total", Help: "Requests answered.",
		}, []string{"code"}),
	}
	s.http = &http.Server{
		Handler:        s.routes(s.console(e)),
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ConnContext:    withConn,
		ConnState:      s.limitConns,
		ErrorLog:       slog.NewLogLogger(logr.ToSlogHandler(e.Log), slog.LevelInfo),
	}
	return s
}

// Serve answers on l until Close, and then returns nil. It closes l.
func (s *Server) Serve(l net.Listener) error {
	if err := s.http.Serve(dualListener{l, s.opts.TLS}); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close lets running requests finish for a moment, and closes every connection.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if s.http.Shutdown(ctx) == nil {
		return nil
	}
	return s.http.Close()
}

func (s *Server) limitConns(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		if s.conns.Add(1) > int64(s.opts.MaxConns) {
			s.refusedConns.Inc()
			_ = conn.Close()
		}
	case http.StateClosed, http.StateHijacked:
		s.conns.Add(-1)
	}
}
