package web

import (
	"net/http"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/web/console"
	"github.com/millrace/millrace/dataplane/web/session"
)

// console serves every path that is not the API's, behind the same checks of origin and TLS.
func (s *Server) console(e env.Env) http.HandlerFunc {
	opts := console.Options{Policy: s.opts.Policy, Status: s.opts.Status, Encrypted: encrypted}
	opts.Sessions = session.NewKeeper(e.Clock, s.opts.Policy, s.opts.Sessions)
	if m := s.opts.Monitor; m != nil {
		opts.Monitor = &console.Monitor{Report: s.readReport, Trace: s.readTrace, Alerts: s.readAlerts, Location: m.Location}
	}
	if s.opts.Broker != nil {
		opts.Broker = s.opts.Broker
	}
	pages := console.New(e, opts)
	return func(w http.ResponseWriter, r *http.Request) {
		switch err := s.checkOrigin(r); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusForbidden)
		case s.opts.TLS().Required && !encrypted(r):
			http.Redirect(w, r, "https://"+r.Host+r.URL.RequestURI(), http.StatusSeeOther)
		default:
			pages.ServeHTTP(w, r)
		}
	}
}
