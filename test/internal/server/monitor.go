package server

import (
	"net/url"
	"time"
)

// Trace is the part of /api/v1/traces/{id} that tests read.
type Trace struct {
	Trees, Related []struct {
		Domain, Shard string
		Caller        *struct{ Tree, Node int }
		Nodes         []struct{ Type, Name, Data string }
	}
}

// Alerts is the part of /api/v1/alerts that tests read.
type Alerts struct {
	Evaluator     string
	MissingShards []string
	Alerts        []struct{ State string }
}

// FailedSamples returns the ids that the transaction report gives for a name's failures.
func (a API) FailedSamples(domain, name string, since time.Time) (ids []string, err error) {
	query := url.Values{"domain": {domain}, "name": {name}, "from": {since.UTC().Format(time.RFC3339)}}
	var report struct {
		Rows []struct{ Samples struct{ Failed []string } }
	}
	err = a.getJSON("/api/v1/reports/transaction?"+query.Encode(), &report)
	for _, row := range report.Rows {
		ids = append(ids, row.Samples.Failed...)
	}
	return ids, err
}

// Trace follows CAT's link to the trees with an id.
func (a API) Trace(id string) (trace Trace, err error) {
	err = a.getJSON("/cat/r/m/"+url.PathEscape(id), &trace)
	return trace, err
}

// Alerts reads /api/v1/alerts.
func (a API) Alerts() (alerts Alerts, err error) {
	err = a.getJSON("/api/v1/alerts", &alerts)
	return alerts, err
}
