package manage

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// maxQueuesShown is for one group on one broker group.
const maxQueuesShown = 10_000

var groupOrder = order[api.Group]{"name", map[string]comparison[api.Group]{
	"name":        by(func(g *api.Group) string { return g.Name }),
	"topics":      by(func(g *api.Group) int { return g.Topics }),
	"clients":     by(func(g *api.Group) int { return g.Clients }),
	"lag":         by(func(g *api.Group) int64 { return g.Lag }),
	"lagSeconds":  by(func(g *api.Group) float64 { return g.LagSeconds }),
	"leased":      by(func(g *api.Group) int64 { return g.Leased }),
	"deliverRate": by(func(g *api.Group) float64 { return g.DeliverRate }),
	"deadLetters": by(func(g *api.Group) int64 { return g.DeadLetters }),
}}

func checkSeesGroup(who access.Caller, group string) error {
	if who.SeesGroup(group) {
		return nil
	}
	return api.Deny(who.Group(group))
}

func noGroup(group string) error {
	return notFound("there is no consumer group %.130q: `millrace groups` lists them", group)
}

// Groups lists the consumer groups that the caller may consume as or administer.
func (s *Service) Groups(ctx context.Context, who access.Caller, q api.ListQuery) (api.Page[api.Group], error) {
	if err := cmp.Or(api.Deny(who.AnyBroker()), groupOrder.check(&q)); err != nil {
		return api.Page[api.Group]{}, err
	}
	parts, reach, err := s.listGroups.read(ctx, q.Search)
	rows := join(parts, func(g *api.Group) string { return g.Name }, addGroup)
	return groupOrder.page(slices.DeleteFunc(rows, func(g api.Group) bool { return !who.SeesGroup(g.Name) }), q, reach), err
}

func addBacklog(sum *api.Backlog, b api.Backlog) {
	*sum = api.Backlog{Lag: sum.Lag + b.Lag, LagSeconds: max(sum.LagSeconds, b.LagSeconds), Leased: sum.Leased + b.Leased}
}

// addGroup takes the most clients that any broker group has, since each connects to all.
func addGroup(sum, g *api.Group) {
	addBacklog(&sum.Backlog, g.Backlog)
	sum.Topics, sum.Clients, sum.Paused = max(sum.Topics, g.Topics), max(sum.Clients, g.Clients), sum.Paused || g.Paused
	sum.DeliverRate, sum.DeadLetters = sum.DeliverRate+g.DeliverRate, sum.DeadLetters+g.DeadLetters
}

func backlogOf(a store.Arrears, nowMillis int64) api.Backlog {
	b := api.Backlog{Lag: a.Lag, Leased: a.Leased}
	if a.WaitingSince > 0 {
		b.LagSeconds = float64(max(nowMillis-a.WaitingSince, 0)) / 1000
	}
	return b
}

func (s *Service) groupsHere(_ context.Context, site cluster.Site, search string) ([]api.Group, error) {
	groups, err := s.countGroups(site, "")
	found := searching(search)
	return slices.DeleteFunc(groups, func(g api.Group) bool { return !found(g.Name) }), err
}

// countGroups describes one group, or with no name all.
func (s *Service) countGroups(site cluster.Site, only string) (groups []api.Group, err error) {
	standings, err := site.Standings(store.Survey{Group: only})
	index, other := make(map[string]int, len(standings)), new(api.Group)
	known := func(name string) *api.Group {
		if i, ok := index[name]; ok {
			return &groups[i]
		}
		return other
	}
	enter := func(name string) *api.Group {
		if _, ok := index[name]; !ok && (only == "" || name == only) {
			index[name], groups = len(groups), append(groups, api.Group{Name: name})
		}
		return known(name)
	}
	now, shared := s.env.Clock.Now().UnixMilli(), map[store.Reading]bool{}
	for i := range standings {
		st := &standings[i]
		g := enter(store.GroupOf(st.Group))
		addBacklog(&g.Backlog, backlogOf(st.Arrears, now))
		if reading := (store.Reading{Topic: st.Topic, Group: g.Name}); !internal(st.Topic) && !shared[reading] {
			if g.Topics++; st.Broadcast {
				shared[reading] = true
			}
		}
	}
	for name, paused := range site.Configured() {
		enter(name).Paused = paused
	}
	site.DeliveryRates(func(f broker.Flow, rate float64) { known(store.GroupOf(f.Group)).DeliverRate += rate })
	for _, c := range joinClients(s.opts.Clients()) {
		if c.Role == api.RoleConsumer {
			known(c.Group).Clients++
		}
	}
	for _, t := range letterTopics(site, only, "") {
		group, _ := ownerOf(t.Name)
		known(group).DeadLetters += t.Messages
	}
	return groups, err
}

// Group describes one consumer group.
func (s *Service) Group(ctx context.Context, who access.Caller, name api.GroupName) (api.GroupDetail, error) {
	group := names.Canonical(name.Group)
	if err := checkSeesGroup(who, group); err != nil {
		return api.GroupDetail{}, err
	}
	parts, reach, err := s.readGroup.read(ctx, group)
	if err != nil {
		return api.GroupDetail{}, err
	}
	d, administers := api.GroupDetail{Group: api.Group{Name: group}, Reach: reach}, who.AdministerGroup(group) == nil
	for i := range parts {
		addGroup(&d.Group, &parts[i].Group)
		if d.Subscriptions = append(d.Subscriptions, parts[i].Subscriptions...); administers {
			d.Members = append(d.Members, parts[i].Members...)
		}
	}
	d.Subscriptions = joinSubscriptions(slices.DeleteFunc(d.Subscriptions, func(sub api.Subscription) bool { return !administers && !seesTopic(who, sub.Topic) }))
	d.Members = listed(joinClients(d.Members))
	slices.SortFunc(d.Members, func(a, b api.Client) int { return strings.Compare(a.ID, b.ID) })
	return d, nil
}

func (s *Service) groupHere(ctx context.Context, site cluster.Site, group string) (d api.GroupDetail, err error) {
	groups, err := s.countGroups(site, group)
	if err != nil || len(groups) == 0 || group == "" {
		return d, cmp.Or(err, noGroup(group))
	}
	clients, _ := s.clientsHere(ctx, site, group)
	d.Group, d.Members = groups[0], slices.DeleteFunc(clients, func(c api.Client) bool { return c.Role != api.RoleConsumer })
	d.Subscriptions, err = s.subscriptions(site, store.Survey{Group: group, Queues: maxQueuesShown})
	return d, err
}

func (s *Service) subscriptions(site cluster.Site, survey store.Survey) ([]api.Subscription, error) {
	standings, err := site.Standings(survey)
	rates := map[store.Reading]float64{}
	site.DeliveryRates(func(f broker.Flow, rate float64) {
		rates[store.Reading{Topic: f.Topic, Group: store.GroupOf(f.Group)}] += rate
	})
	subs, now := make([]api.Subscription, len(standings)), s.env.Clock.Now().UnixMilli()
	for i, st := range standings {
		reading := store.Reading{Topic: st.Topic, Group: store.GroupOf(st.Group)}
		sub := api.Subscription{
			Topic: st.Topic, Group: reading.Group, Filter: st.Filter, Mode: "offset", Paused: st.Paused, SeenAt: timeOf(st.SeenAt),
			Backlog: backlogOf(st.Arrears, now), DeliverRate: rates[reading],
		}
		delete(rates, reading) // the members of a broadcast group share it
		if st.Broadcast {
			sub.Mode = "broadcast"
		} else if st.Leasing {
			sub.Mode = "lease"
		}
		for queue, q := range st.Queues {
			sub.Queues = append(sub.Queues, api.QueueProgress{Broker: site.Name, Queue: queue, Offset: int64(q.Offset), NextOffset: int64(q.Next), Backlog: backlogOf(q.Arrears, now)})
		}
		subs[i] = sub
	}
	return subs, err
}

func joinSubscriptions(subs []api.Subscription) []api.Subscription {
	subs = fold(subs, func(s *api.Subscription) [2]string { return [2]string{s.Topic, s.Group} }, func(sum, s *api.Subscription) {
		addBacklog(&sum.Backlog, s.Backlog)
		sum.DeliverRate, sum.Queues = sum.DeliverRate+s.DeliverRate, append(sum.Queues, s.Queues...)
		slices.SortStableFunc(sum.Queues, func(a, b api.QueueProgress) int { return strings.Compare(a.Broker, b.Broker) })
		if s.SeenAt.After(sum.SeenAt) {
			sum.SeenAt, sum.Filter, sum.Mode = s.SeenAt, s.Filter, s.Mode
		}
	})
	slices.SortFunc(subs, func(a, b api.Subscription) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Group, b.Group))
	})
	return listed(subs)
}

// groupEdit deletes a group, or else sets whether it is paused.
type groupEdit struct {
	Group                       string
	Paused, Delete, KeepOffsets bool
}

// Pause stops a group's messages, which it goes on holding.
func (s *Service) Pause(ctx context.Context, who access.Caller, name api.GroupName) (api.Done, error) {
	return s.changeGroup(ctx, who, "pause group", groupEdit{Group: name.Group, Paused: true})
}

// Resume ends a pause.
func (s *Service) Resume(ctx context.Context, who access.Caller, name api.GroupName) (api.Done, error) {
	return s.changeGroup(ctx, who, "resume group", groupEdit{Group: name.Group})
}

// DeleteGroup drops a group. One whose consumers still run comes back.
func (s *Service) DeleteGroup(ctx context.Context, who access.Caller, d api.DeleteGroup) (api.Done, error) {
	return s.changeGroup(ctx, who, "delete group", groupEdit{Group: d.Group, Delete: true, KeepOffsets: d.KeepOffsets})
}

func (s *Service) changeGroup(ctx context.Context, who access.Caller, action string, edit groupEdit) (api.Done, error) {
	edit.Group = names.Canonical(edit.Group)
	if err := who.AdministerGroup(edit.Group); err != nil {
		return api.Done{}, api.Deny(err)
	}
	_, reach, err := s.editGroup.home(ctx, edit)
	if err == nil {
		s.Record(ctx, who, api.Change{Action: action, Group: edit.Group})
	}
	return api.Done{Reach: reach}, err
}

func (s *Service) editGroupHere(_ context.Context, site cluster.Site, edit groupEdit) (none peer.None, err error) {
	s.editing.Lock()
	defer s.editing.Unlock()
	switch settings := site.GroupSettings(edit.Group); {
	case !slices.Contains(site.Groups(), edit.Group):
		return none, noGroup(edit.Group)
	case edit.Delete:
		err = site.DeleteGroup(edit.Group, !edit.KeepOffsets)
	default:
		settings.Paused = edit.Paused
		err = site.PutGroups(store.PutGroup{Name: edit.Group, Settings: settings})
	}
	if err == nil {
		cluster.Announce(site, catalogue.ConsumerGroup{Name: edit.Group})
	}
	return none, err
}
