// Package catreport gives the transaction, event and problem reports the URL parameters
// and the XML and JSON shapes that CAT has under forceDownload.
package catreport

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
)

// allMachines is CAT's name for every machine together.
const allMachines = "All"

// thresholdParameters hide, from a problem report's statistics, the steps below them.
var thresholdParameters = map[string]string{
	"long-url": "urlThreshold", "long-sql": "sqlThreshold", "long-service": "serviceThreshold",
	"long-call": "callThreshold", "long-cache": "cacheThreshold",
}

// Request is a download that has been asked for.
type Request struct {
	query      monitor.Query
	now        time.Time
	asJSON     bool
	hourly     bool
	thresholds map[string]int // by kind of problem
}

// Parse reads a page's parameters. Dates are in the zone of now. Like CAT it ignores
// parameters that it does not know, since scripts copy whole URLs from its pages.
func Parse(analyzerName string, params url.Values, now time.Time) (*Request, error) {
	r := &Request{now: now, thresholds: map[string]int{}, query: monitor.Query{
		Analyzer: analyzerName, Domain: cmp.Or(params.Get("domain"), "cat"),
		View: analyzer.View{Type: params.Get("type"), Name: params.Get("name")},
	}}
	switch format := strings.ToLower(params.Get("forceDownload")); format {
	case "xml", "json":
		r.asJSON = format == "json"
	default:
		return nil, fmt.Errorf("add forceDownload=xml or forceDownload=json, or use /api/v1/reports/%s", analyzerName)
	}
	if ip := params.Get("ip"); !strings.EqualFold(ip, allMachines) {
		r.query.View.Machine = ip
	}
	p := parser{params: params, zone: now.Location()}
	if analyzerName == analyzer.Problem.Name {
		r.query.View.Name = params.Get("status")
		for kind, name := range thresholdParameters {
			r.thresholds[kind] = p.number(name)
		}
	}
	switch op := params.Get("op"); op {
	case "", "view", "graphs", "hourlyGraph", "detail":
		at := p.date("date", now).Add(time.Duration(p.number("step")) * time.Hour)
		// Unlike Truncate, this suits a zone that is half an hour off UTC.
		r.query.From = at.Truncate(time.Minute).Add(-time.Duration(at.Minute()) * time.Minute)
		r.query.To, r.hourly = r.query.From.Add(time.Hour), true
	case "history", "historyGraph":
		// CAT's history is yesterday's unless a date is given, and its weeks start on Saturday.
		from, to, err := monitor.Calendar(cmp.Or(params.Get("reportType"), "day"), p.date("date", now.AddDate(0, 0, -1)), p.number("step"), time.Saturday)
		if err != nil {
			return nil, fmt.Errorf("reportType: %w", err)
		}
		r.query.From, r.query.To = p.date("startDate", from), p.date("endDate", to)
	default:
		return nil, fmt.Errorf("op is %.64q: choose view or history", op)
	}
	return r, p.err
}

// parser gathers what is wrong with the parameters that it reads.
type parser struct {
	params url.Values
	zone   *time.Location
	err    error
}

func (p *parser) number(name string) int {
	n, err := strconv.ParseInt(cmp.Or(p.params.Get(name), "0"), 10, 22) // of hours, that still fits a Duration
	if err != nil {
		p.err = errors.Join(p.err, fmt.Errorf("%s is %.64q, not a whole number within two million", name, p.params.Get(name)))
	}
	return int(n)
}

func (p *parser) date(name string, otherwise time.Time) time.Time {
	text := p.params.Get(name)
	if text == "" {
		return otherwise
	}
	if day, err := time.Parse("20060102", text); err == nil {
		return monitor.Midnight(day.Year(), day.Month(), day.Day(), p.zone)
	}
	hour, err := time.ParseInLocation("2006010215", text, p.zone)
	if err != nil {
		p.err = errors.Join(p.err, fmt.Errorf("%s is %.64q, not yyyyMMddHH or yyyyMMdd", name, text))
	}
	return hour
}
