package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/web/api"
)

const offlinePath = "/api/v1/qmq/offline"

// Consumers takes QMQ's consumers offline and back.
type Consumers struct {
	// Parse checks the names, and returns them as they are stored.
	Parse func(subject, group, client string) (catalogue.Standing, error)
	Set   func(context.Context, catalogue.Standing) error
	List  func(context.Context) ([]catalogue.Standing, error)
	// Record logs a change.
	Record func(context.Context, access.Caller, api.Change)
}

func (c *Consumers) serveList(w http.ResponseWriter, r *http.Request) {
	if refused(w, r, callerOf(r).Administer()) {
		return
	}
	standings, err := c.List(r.Context())
	if err != nil {
		writeError(w, http.StatusServiceUnavailable, err)
		return
	}
	list := api.Offline{Consumers: []api.OfflineConsumer{}}
	for _, s := range standings {
		list.Consumers = append(list.Consumers, api.OfflineConsumer{Topic: s.Topic, Group: s.Group, Client: s.Client})
	}
	writeJSON(w, http.StatusOK, list)
}

// serveChange takes PUT and DELETE, which a page from another site cannot make a browser send.
func (c *Consumers) serveChange(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	standing, err := c.Parse(query.Get("subject"), query.Get("group"), query.Get("client"))
	for name := range query {
		if name != "subject" && name != "group" && name != "client" {
			// A misspelt client would stop the whole group.
			err = errors.New("the parameters are subject, group and, for one consumer alone, client")
		}
	}
	if err = cmp.Or(err, checkFilled(query)); err != nil {
		writeError(w, http.StatusBadRequest, err)
		return
	}
	if refused(w, r, callerOf(r).AdministerGroup(standing.Group)) {
		return
	}
	standing.Offline = r.Method == http.MethodPut
	if err := c.Set(r.Context(), standing); err != nil {
		writeError(w, http.StatusServiceUnavailable, err)
		return
	}
	change := api.Change{Action: "bring consumers online", Topic: standing.Topic, Group: standing.Group, Detail: standing.Client}
	if standing.Offline {
		change.Action = "take consumers offline"
	}
	c.Record(r.Context(), callerOf(r), change)
	w.WriteHeader(http.StatusNoContent)
}
