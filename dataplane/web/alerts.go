package web

import (
	"net/http"
	"slices"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/web/api"
)

func (s *Server) serveAlerts(w http.ResponseWriter, r *http.Request) {
	if list, err := s.readAlerts(callerOf(r)); !failed(w, r, err) {
		writeJSON(w, http.StatusOK, list)
	}
}

// readAlerts returns the alerts of the domains that the caller may read.
func (s *Server) readAlerts(caller access.Caller) (api.Alerts, error) {
	if err := caller.AnyReports(); err != nil {
		return api.Alerts{}, api.Deny(err)
	}
	list := s.opts.Alerts()
	list.Alerts = slices.DeleteFunc(list.Alerts, func(a api.Alert) bool { return caller.Reports(a.Domain) != nil })
	if caller.Administer() != nil {
		list.Problems = nil
	}
	return list, nil
}
