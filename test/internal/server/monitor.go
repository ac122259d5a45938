package server

import "net/url"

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
