package web

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
)

func (s *Server) parseReportQuery(r *http.Request) (monitor.Query, error) {
	q := monitor.Query{Analyzer: strings.ToLower(r.PathValue("analyzer"))}
	var by string
	v := &q.View
	err := s.parseQuery(r, &q, map[string]*string{
		"domain": &q.Domain, "type": &v.Type, "name": &v.Name, "peer": &v.Peer, "detail": &v.Detail, "machine": &v.Machine, "by": &by,
	})
	if a := analyzer.Named(q.Analyzer); err == nil && a != nil && !a.Global && q.Domain == "" {
		err = errors.New("domain is required: it is the application name that the CAT client was given")
	}
	return q, cmp.Or(err, parseBy(v, by))
}

// parseQuery reads a range into q, and other parameters into their places. It refuses what it
// does not know, because a mistyped parameter would give a plausible answer to another question.
func (s *Server) parseQuery(r *http.Request, q *monitor.Query, others map[string]*string) error {
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return fmt.Errorf("the query is not URL-encoded: %w", err)
	}
	var from, to, unit, date string
	places := map[string]*string{"from": &from, "to": &to, "range": &unit, "date": &date}
	maps.Copy(places, others)
	for name, values := range params {
		switch place := places[name]; {
		case place == nil:
			return fmt.Errorf("there is no parameter %.64q: choose from %s", name, strings.Join(slices.Sorted(maps.Keys(places)), ", "))
		case len(values) > 1 && name != "by":
			return fmt.Errorf("%.64q is given more than once", name)
		default:
			*place = strings.Join(values, ",")
		}
	}
	if unit == "" && date == "" {
		var toErr error
		q.From, err = parseTime("from", from)
		q.To, toErr = parseTime("to", to)
		return cmp.Or(err, toErr)
	}
	if from != "" || to != "" {
		return errors.New("give either from and to, or range and date")
	}
	at := s.now()
	if date != "" {
		// Noon, unlike midnight, exists on every day.
		if at, err = time.ParseInLocation(time.DateTime, date+" 12:00:00", at.Location()); err != nil {
			return fmt.Errorf("date is %.64q, not a date such as 2027-01-02", date)
		}
	}
	if q.From, q.To, err = monitor.Calendar(cmp.Or(strings.ToLower(unit), "day"), at, 0, time.Monday); err != nil {
		return fmt.Errorf("range: %w", err)
	}
	return nil
}

// now returns the time in the policy's zone.
func (s *Server) now() time.Time { return s.clock.Now().In(s.opts.Monitor.Location()) }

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

func parseBy(v *analyzer.View, list string) error {
	for by := range strings.SplitSeq(list, ",") {
		switch strings.ToLower(strings.TrimSpace(by)) {
		case "machine":
			v.ByMachine = true
		case "minute":
			v.ByMinute = true
		case "detail", "tags":
			v.ByDetail = true
		case "duration":
			v.ByDuration = true
		case "type":
			v.TypesOnly = true
		case "":
		default:
			return fmt.Errorf("by is %.64q, not type, detail, duration, machine or minute", by)
		}
	}
	return nil
}
