package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// maxSendingBytes is about how much memory the reports that are being sent may hold.
const maxSendingBytes = 64 << 20

// withMonitor keeps a handler from a server that is only a broker, and bounds its time.
func (s *Server) withMonitor(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if s.opts.Monitor == nil {
			writeError(w, http.StatusNotFound, errors.New("this server is only a broker, and has no reports"))
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), queryTimeout)
		defer cancel()
		next(w, r.WithContext(ctx))
	}
}

func (s *Server) serveReport(w http.ResponseWriter, r *http.Request) {
	q, err := s.parseReportQuery(r)
	if err != nil {
		writeError(w, http.StatusBadRequest, err)
	} else if report, ok := s.report(w, r, q); ok {
		s.sendReport(w, report)
	}
}

// sendReport refuses a large report while slow callers hold too many others in memory.
func (s *Server) sendReport(w http.ResponseWriter, report api.Report) {
	const rowBytes, minuteBytes = 1024, 256
	var bytes int64
	for _, row := range report.Rows {
		bytes += int64(rowBytes + len(row.Minutes)*minuteBytes)
	}
	others := s.sendingBytes.Add(bytes) - bytes
	defer s.sendingBytes.Add(-bytes)
	if others >= maxSendingBytes && bytes >= largeAnswerBytes {
		w.Header().Set("Retry-After", "1")
		writeError(w, http.StatusServiceUnavailable, errors.New("other large reports are still being sent: try again, or select fewer rows"))
		return
	}
	writeJSON(w, http.StatusOK, report)
}

func (s *Server) serveDomains(w http.ResponseWriter, r *http.Request) {
	q := monitor.Query{Analyzer: analyzer.State.Name, View: analyzer.View{ByMachine: true, TypesOnly: true}}
	if err := s.parseQuery(r, &q, nil); err != nil {
		writeError(w, http.StatusBadRequest, err)
	} else if state, ok := s.report(w, r, q); ok {
		writeJSON(w, http.StatusOK, api.Domains{Coverage: state.Coverage, Domains: domainsOf(state.Rows)})
	}
}

// domainsOf sums up a state report by type and machine.
func domainsOf(rows []api.Row) []api.Domain {
	domains := []api.Domain{}
	for _, row := range rows {
		if row.Type == analyzer.StateRefused {
			continue
		}
		if len(domains) == 0 || domains[len(domains)-1].Name != row.Domain {
			domains = append(domains, api.Domain{Name: row.Domain})
		}
		d := &domains[len(domains)-1]
		if row.Type == analyzer.StateClock {
			d.ClockErrors += row.Count
		} else {
			d.Trees += row.Count
		}
		if i, found := slices.BinarySearch(d.Machines, row.Machine); !found {
			d.Machines = slices.Insert(d.Machines, i, row.Machine)
		}
	}
	return domains
}

// report returns a report, or else answers with an error.
func (s *Server) report(w http.ResponseWriter, r *http.Request, q monitor.Query) (report api.Report, ok bool) {
	report, err := s.readReport(r.Context(), callerOf(r), q)
	return report, !failed(w, r, err)
}

// readReport returns as much of a report as the caller may read.
func (s *Server) readReport(ctx context.Context, caller access.Caller, q monitor.Query) (api.Report, error) {
	denied := caller.AnyReports()
	if q.Domain != "" {
		denied = caller.Reports(q.StoredDomain())
	}
	if denied != nil {
		return api.Report{}, api.Deny(denied)
	}
	report, err := s.opts.Report(ctx, q)
	switch {
	case err == nil:
		if q.Domain == "" {
			report.Rows = slices.DeleteFunc(report.Rows, func(row api.Row) bool { return caller.Reports(row.Domain) != nil })
		}
		return report, nil
	case errors.Is(err, monitor.ErrUnknownAnalyzer):
		err = api.Fail(http.StatusNotFound, err)
	case errors.Is(err, monitor.ErrEmptyRange), errors.Is(err, monitor.ErrAnswerTooLarge):
		err = api.Fail(http.StatusBadRequest, err)
	case errors.Is(err, monitor.ErrClosed):
		err = api.Fail(http.StatusServiceUnavailable, monitor.ErrClosed)
	case ctx.Err() != nil:
		err = api.Fail(http.StatusServiceUnavailable, fmt.Errorf("the report took over %s: try again, or shorten the range", queryTimeout))
	default:
		s.log.Error(err, "A report could not be read")
		err = errors.New("the report could not be read: the server's log has the cause")
	}
	return api.Report{}, err
}
