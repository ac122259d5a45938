package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/monitor"
)

func (s *Server) serveReport(w http.ResponseWriter, r *http.Request) {
	if s.opts.Monitor == nil {
		writeError(w, http.StatusNotFound, errors.New("this server is only a broker, and has no reports"))
		return
	}
	query, err := parseQuery(r)
	if err != nil {
		writeError(w, http.StatusBadRequest, err)
		return
	}
	if refused(w, r, callerOf(r).Reports(query.StoredDomain())) {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), queryTimeout)
	defer cancel()
	switch report, err := s.opts.Report(ctx, query); {
	case err == nil:
		writeJSON(w, http.StatusOK, report)
	case errors.Is(err, monitor.ErrUnknownAnalyzer):
		writeError(w, http.StatusNotFound, err)
	case errors.Is(err, monitor.ErrEmptyRange), errors.Is(err, monitor.ErrAnswerTooLarge):
		writeError(w, http.StatusBadRequest, err)
	case errors.Is(err, monitor.ErrClosed):
		writeError(w, http.StatusServiceUnavailable, monitor.ErrClosed)
	case ctx.Err() != nil:
		writeError(w, http.StatusServiceUnavailable, fmt.Errorf("the report took over %s: try again, or shorten the range", queryTimeout))
	default:
		s.log.Error(err, "A report could not be read")
		writeError(w, http.StatusInternalServerError, errors.New("the report could not be read: the server's log has the cause"))
	}
}

// parseQuery refuses what it does not know, because a mistyped parameter would
// otherwise give a plausible answer to another question.
func parseQuery(r *http.Request) (monitor.Query, error) {
	q := monitor.Query{Analyzer: strings.ToLower(r.PathValue("analyzer"))}
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return q, fmt.Errorf("the query is not URL-encoded: %w", err)
	}
	for name, values := range params {
		if len(values) > 1 && name != "by" {
			return q, fmt.Errorf("%.64q is given more than once", name)
		}
		switch value := values[0]; name {
		case "domain":
			q.Domain = value
		case "from":
			q.From, err = parseTime(name, value)
		case "to":
			q.To, err = parseTime(name, value)
		case "type":
			q.View.Type = value
		case "name":
			q.View.Name = value
		case "machine":
			q.View.Machine = value
		case "by":
			err = parseBy(&q, strings.Join(values, ","))
		default:
			err = fmt.Errorf("there is no parameter %.64q: choose from domain, from, to, type, name, machine and by", name)
		}
		if err != nil {
			return q, err
		}
	}
	if q.Domain == "" {
		return q, errors.New("domain is required: it is the application name that the CAT client was given")
	}
	return q, nil
}

func parseTime(name, value string) (time.Time, error) {
	if value == "" {
		return time.Time{}, nil
	}
	// The "+" of a zone offset arrives as a space unless it was escaped.
	t, err := time.Parse(time.RFC3339, strings.ToUpper(strings.ReplaceAll(value, " ", "+")))
	if err != nil {
		return t, fmt.Errorf("%s is %.64q, not an RFC 3339 time such as 2027-01-02T10:00:00Z", name, value)
	}
	if t.IsZero() { // which a Query would take for no time at all
		t = t.Add(time.Millisecond)
	}
	return t, nil
}

func parseBy(q *monitor.Query, list string) error {
	for by := range strings.SplitSeq(list, ",") {
		switch strings.ToLower(strings.TrimSpace(by)) {
		case "machine":
			q.View.ByMachine = true
		case "minute":
			q.View.ByMinute = true
		case "":
		default:
			return fmt.Errorf("by is %.64q, not machine or minute", by)
		}
	}
	return nil
}
