package web

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/web/api"
)

func (s *Server) routes(pages http.Handler) http.Handler {
	data := http.NewServeMux()
	data.HandleFunc("/api/v1/status", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, s.opts.Status())
	})
	data.HandleFunc("/api/v1/reports/{analyzer}", s.withMonitor(s.serveReport))
	data.HandleFunc("/api/v1/domains", s.withMonitor(s.serveDomains))
	data.HandleFunc(tracesPath+"{id...}", s.withMonitor(s.serveTrace))
	data.HandleFunc("/api/v1/alerts", s.withMonitor(s.serveAlerts))
	data.HandleFunc("/api/v1/backup", s.serveBackup)
	data.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, http.StatusNotFound, fmt.Errorf("there is no endpoint %.256q: /api/ lists them", r.URL.Path))
	})

	mux := http.NewServeMux()
	mux.Handle("/api/", s.guard(data))
	mux.HandleFunc("GET "+openAPIPath, serveOpenAPI)
	s.mountBroker(mux, data)
	mux.HandleFunc("GET /cat/r/m/{id...}", serveLogView)
	if c := s.opts.Consumers; c != nil {
		data.HandleFunc(offlinePath, c.serveList)
		mux.Handle("PUT "+offlinePath, s.guardChange(http.HandlerFunc(c.serveChange)))
		mux.Handle("DELETE "+offlinePath, s.guardChange(http.HandlerFunc(c.serveChange)))
	}
	mux.Handle("/", pages)
	mux.HandleFunc("GET /api/{$}", s.serveIndex)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.serveReady)
	for path := range catReports {
		mux.Handle(path, s.guard(s.withMonitor(s.serveCATReport)))
	}
	if s.opts.Metrics != nil {
		mux.Handle("GET /metrics", promhttp.HandlerFor(s.opts.Metrics, promhttp.HandlerOpts{}))
	}
	for pattern, handler := range s.opts.Discovery {
		mux.Handle(pattern, handler)
	}
	return promhttp.InstrumentHandlerCounter(s.requests, mux)
}

// guard holds what applies to the whole data API.
func (s *Server) guard(next http.Handler) http.HandlerFunc { return s.admit(next, false) }

// guardChange is guard for a pattern that names a method other than GET.
func (s *Server) guardChange(next http.Handler) http.HandlerFunc { return s.admit(next, true) }

func (s *Server) admit(next http.Handler, changes bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch err := s.checkOrigin(r); {
		case err != nil:
			writeError(w, http.StatusForbidden, err)
		case !changes && r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			writeError(w, http.StatusMethodNotAllowed, fmt.Errorf("use GET, not %.32s", r.Method))
		default:
			s.authenticate(w, r, next)
		}
	}
}

func (s *Server) serveReady(w http.ResponseWriter, _ *http.Request) {
	if !s.opts.Ready() {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (s *Server) serveIndex(w http.ResponseWriter, _ *http.Request) {
	paths := []string{"/healthz", "/readyz"}
	if s.opts.Metrics != nil {
		paths = append(paths, "/metrics")
	}
	paths = append(paths, openAPIPath, "/api/v1/status")
	if s.opts.Broker != nil {
		for _, e := range brokerEndpoints() {
			paths = append(paths, strings.TrimPrefix(e.method+" ", "GET ")+e.path)
		}
	}
	if s.opts.Monitor != nil {
		paths = append(paths, "/api/v1/domains")
		for _, name := range monitor.Analyzers() {
			paths = append(paths, "/api/v1/reports/"+name+"?domain=&from=&to=")
		}
		paths = append(paths, tracesPath+"{id}", "/api/v1/alerts")
	}
	paths = append(paths, slices.Sorted(maps.Keys(s.opts.Discovery))...)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "Millrace\n\n%s\n", strings.Join(paths, "\n"))
}

func writeJSON[T any](w http.ResponseWriter, code int, body T) {
	setDataHeaders(w, "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}

func setDataHeaders(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

func writeError(w http.ResponseWriter, code int, err error) {
	writeJSON(w, code, api.Error{Error: err.Error()})
}
