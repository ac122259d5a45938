package web

import (
	"net/http"
	"slices"

	"github.com/millrace/millrace/dataplane/web/api"
)

func (s *Server) serveAlerts(w http.ResponseWriter, r *http.Request) {
	caller := callerOf(r)
	if refused(w, r, caller.AnyReports()) {
		return
	}
	list := s.opts.Alerts()
	list.Alerts = slices.DeleteFunc(list.Alerts, func(a api.Alert) bool { return caller.Reports(a.Domain) != nil })
	if caller.Administer() != nil {
		list.Problems = nil
	}
	writeJSON(w, http.StatusOK, list)
}
