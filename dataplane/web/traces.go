package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/trace"
	"github.com/millrace/millrace/dataplane/web/api"
)

const tracesPath = "/api/v1/traces/"

func (s *Server) serveTrace(w http.ResponseWriter, r *http.Request) {
	if answer, err := s.readTrace(r.Context(), callerOf(r), r.PathValue("id")); !failed(w, r, err) {
		setDataHeaders(w, "application/json")
		_ = answer.WriteJSON(w) // fails only if the caller has gone
	}
}

// readTrace returns as much of a trace as the caller may read.
func (s *Server) readTrace(ctx context.Context, caller access.Caller, id string) (api.Trace, error) {
	if id = strings.TrimSpace(id); id == "" || len(id) > trace.MaxIDBytes {
		return api.Trace{}, api.Fail(http.StatusBadRequest, fmt.Errorf("give a message id of up to %d bytes, such as shop-c0000201-499690-7", trace.MaxIDBytes))
	}
	if err := caller.AnyReports(); err != nil {
		return api.Trace{}, api.Deny(err)
	}
	var answer api.Trace
	err := s.traceTurns.take(ctx, func() (bytes int, err error) {
		answer, err = s.opts.Trace(ctx, id, func(domain string) bool {
			return caller.Reports(monitor.Query{Domain: domain}.StoredDomain()) == nil
		})
		for _, t := range slices.Concat(answer.Trees, answer.Related) {
			bytes += trace.BytesOf(&t)
		}
		return bytes, err
	})
	if len(answer.Trees) == 0 {
		answer.Hidden = 0 // ids are numbered, so to say which exist would give away another domain's traffic
	}
	switch {
	case err != nil:
		return answer, api.Fail(http.StatusServiceUnavailable, fmt.Errorf("the trace could not be read: %w", err))
	// Without every shard, nobody can say that there is no such tree.
	case len(answer.Trees) > 0 || answer.Partial:
		return answer, nil
	default:
		return answer, api.Fail(http.StatusNotFound, noSuchTrace(id, s.opts.Monitor.Status().Traces))
	}
}

func noSuchTrace(id string, kept api.Traces) error {
	why := "its client may have sampled it out, or it is past monitor.retention.traces"
	if kept.DeletedEarly {
		why = "its client may have sampled it out, or it was deleted early for lack of disk room"
	}
	if !kept.Oldest.IsZero() {
		why += "; this server's oldest trace arrived at " + kept.Oldest.Format(time.RFC3339)
	}
	return fmt.Errorf("no tree has the id %.256q, in the domains that you may read: %s", id, why)
}

// serveLogView answers CAT's link to a trace, which some scripts write with a parameter.
// It leads a browser to the console, and anybody else to the API.
func serveLogView(w http.ResponseWriter, r *http.Request) {
	id := cmp.Or(r.PathValue("id"), r.URL.Query().Get("messageId"))
	target := tracesPath + url.PathEscape(id)
	if w.Header().Set("Vary", "Accept"); strings.Contains(r.Header.Get("Accept"), "text/html") {
		target = "/trace?id=" + url.QueryEscape(id)
	}
	http.Redirect(w, r, target, http.StatusFound)
}
