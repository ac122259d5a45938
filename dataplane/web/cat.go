package web

import (
	"net/http"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/web/api"
	"github.com/millrace/millrace/dataplane/web/catreport"
)

// catReports are the report pages of CAT that scripts download, with their analyzers.
var catReports = map[string]string{"/cat/r/t": "transaction", "/cat/r/e": "event", "/cat/r/p": "problem"}

func (s *Server) serveCATReport(w http.ResponseWriter, r *http.Request) {
	request, err := catreport.Parse(catReports[r.URL.Path], r.URL.Query(), s.now())
	if err != nil {
		writeError(w, http.StatusBadRequest, err)
		return
	}
	document, ok := request.Build(func(q monitor.Query) (api.Report, bool) { return s.report(w, r, q) })
	if ok {
		setDataHeaders(w, document.ContentType())
		_ = document.Write(w) // fails only if the caller has gone
	}
}
