package manage

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// Brokers describes the broker groups and their replicas.
func (s *Service) Brokers(ctx context.Context, who access.Caller, _ struct{}) (api.Brokers, error) {
	if err := who.AnyBroker(); err != nil {
		return api.Brokers{}, api.Deny(err)
	}
	stops, err := s.stops(ctx)
	if err != nil {
		return api.Brokers{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	groups, reach, err := s.describe.each(ctx, stops, peer.None{})
	for i, stop := range stops {
		g := &groups[i]
		g.Name, g.State, g.Address, g.Members = stop.Name, stop.State.String(), stop.Address, listed(g.Members)
		for j := range g.Members {
			if m := &g.Members[j]; m.Lag == nil && m.State != "unknown" {
				m.Lag = new(uint64) // a gob loses a pointer to zero
			}
		}
	}
	slices.SortStableFunc(groups, func(a, b api.BrokerGroup) int { return strings.Compare(a.Name, b.Name) })
	return api.Brokers{Cluster: s.opts.ClusterName, Groups: groups, Reach: reach}, err
}

func (s *Service) describeHere(_ context.Context, site cluster.Site, _ peer.None) (api.BrokerGroup, error) {
	g := s.opts.Describe()
	g.Reachable, g.SendRate, g.DeliverRate = true, rate(site, broker.Flow{}), rate(site, broker.Flow{Kind: broker.Delivered})
	return g, nil
}

func rate(site cluster.Site, flow broker.Flow) float64 {
	w := site.Traffic(flow, time.Minute)[0]
	return w.PerSecond(w.Messages)
}

var clientOrder = order[api.Client]{"id", map[string]comparison[api.Client]{
	"id": func(a, b *api.Client) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Role, b.Role))
	},
	"protocol": by(func(c *api.Client) string { return c.Protocol }),
	"role":     by(func(c *api.Client) string { return c.Role }),
	"group":    by(func(c *api.Client) string { return c.Group }),
	"address":  by(func(c *api.Client) string { return c.Address }),
	"language": by(func(c *api.Client) string { return c.Language }),
}}

// Clients lists the connected clients of the groups that the caller may administer.
func (s *Service) Clients(ctx context.Context, who access.Caller, q api.ClientsQuery) (api.Page[api.Client], error) {
	if err := cmp.Or(api.Deny(who.AnyBroker()), clientOrder.check(&q.ListQuery)); err != nil {
		return api.Page[api.Client]{}, err
	}
	parts, reach, err := s.listClients.read(ctx, names.Canonical(q.Group))
	found := searching(q.Search)
	rows := slices.DeleteFunc(joinClients(slices.Concat(parts...)), func(c api.Client) bool {
		return !found(c.ID, c.Group, c.Address, c.Protocol, c.Role, c.Language) && !found(c.Topics...) || who.AdministerGroup(c.Group) != nil
	})
	return clientOrder.page(rows, q.ListQuery, reach), err
}

func joinClients(clients []api.Client) []api.Client {
	clients = fold(clients, func(c *api.Client) [4]string { return [4]string{c.Protocol, c.Role, c.Group, c.ID} }, func(sum, c *api.Client) {
		sum.Topics, sum.Brokers = append(sum.Topics, c.Topics...), append(sum.Brokers, c.Brokers...)
	})
	for i := range clients {
		c := &clients[i]
		slices.Sort(c.Topics)
		slices.Sort(c.Brokers)
		c.Topics, c.Brokers = slices.DeleteFunc(slices.Compact(c.Topics), internal), slices.Compact(c.Brokers)
	}
	return clients
}

func (s *Service) clientsHere(_ context.Context, site cluster.Site, group string) ([]api.Client, error) {
	clients := slices.DeleteFunc(s.opts.Clients(), func(c api.Client) bool { return group != "" && c.Group != group })
	for i := range clients {
		clients[i].Brokers = []string{site.Name}
	}
	return joinClients(clients), nil
}

// The last keptChanges are a ring of the broker's notes, each as JSON. changeCount says how many there have been.
const (
	keptChanges = 1000
	changeCount = "changes"
)

func changeKey(n int) string { return changeCount + "/" + strconv.Itoa(n%keptChanges) }

var changeOrder = order[api.Change]{"-time", map[string]comparison[api.Change]{
	"time":    byTime(func(c *api.Change) time.Time { return c.Time }),
	"user":    by(func(c *api.Change) string { return c.User }),
	"address": by(func(c *api.Change) string { return c.Address }),
	"action":  by(func(c *api.Change) string { return c.Action }),
	"topic":   by(func(c *api.Change) string { return c.Topic }),
	"group":   by(func(c *api.Change) string { return c.Group }),
}}

// Changes lists the changes to what the caller may administer.
func (s *Service) Changes(ctx context.Context, who access.Caller, q api.ListQuery) (api.Page[api.Change], error) {
	if err := cmp.Or(api.Deny(who.AnyBroker()), changeOrder.check(&q)); err != nil {
		return api.Page[api.Change]{}, err
	}
	parts, reach, err := s.listChanges.read(ctx, peer.None{})
	found := searching(q.Search)
	rows := slices.DeleteFunc(slices.Concat(parts...), func(c api.Change) bool {
		right := who.Administer()
		if c.Group != "" {
			right = who.AdministerGroup(c.Group)
		} else if c.Topic != "" {
			right = who.AdministerTopic(c.Topic)
		}
		return right != nil || !found(c.User, c.Address, c.Action, c.Topic, c.Group, c.Detail)
	})
	return changeOrder.page(rows, q, reach), err
}

func changesHere(_ context.Context, site cluster.Site, _ peer.None) (changes []api.Change, _ error) {
	for n := range keptChanges {
		var c api.Change
		if json.Unmarshal([]byte(site.Note(changeKey(n))), &c) == nil { // which fails for a place that is still free
			changes = append(changes, c)
		}
	}
	return changes, nil
}

// Record logs a change that has been made, even if its caller has gone.
func (s *Service) Record(ctx context.Context, who access.Caller, c api.Change) {
	s.log(who, c, func(c api.Change) error {
		_, _, err := s.keepChange.home(context.WithoutCancel(ctx), c)
		return err
	})
}

// RecordAt is Record for a change that has come to the leader b by another port. It never waits for a new leader.
func (s *Service) RecordAt(b *broker.Broker, who access.Caller, c api.Change) {
	s.log(who, c, func(c api.Change) error { return s.keep(b, c) })
}

func (s *Service) log(who access.Caller, c api.Change, keep func(api.Change) error) {
	if c.Time, c.User = s.env.Clock.Now().UTC(), who.Key(); who.Address().IsValid() {
		c.Address = who.Address().Unmap().String()
	}
	s.env.Log.Info("An administrator has made a change", "action", c.Action, "user", c.User, "from", c.Address, "topic", c.Topic, "group", c.Group, "detail", c.Detail)
	if err := keep(c); err != nil {
		s.env.Log.Error(err, "Could not add to the list of changes", "action", c.Action)
	}
}

func (s *Service) keepChangeHere(_ context.Context, site cluster.Site, c api.Change) (none peer.None, err error) {
	return none, s.keep(site.Broker, c)
}

func (s *Service) keep(b *broker.Broker, c api.Change) error {
	s.logging.Lock()
	defer s.logging.Unlock()
	n, _ := strconv.Atoi(b.Note(changeCount)) // 0 before the first
	encoded, err := json.Marshal(c)
	if err == nil {
		err = b.PutNote(changeCount, strconv.Itoa(n+1))
	}
	if err == nil {
		err = b.PutNote(changeKey(n), string(encoded))
	}
	return err
}
