package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// consumersTimeout is well within the 3 s that clients wait for the list.
const consumersTimeout = time.Second

const callConsumers = peer.Call[string, []string]("cluster/consumers")

// Place is one group's part in a topic's route.
type Place struct {
	Group string
	// Address is where clients reach the group. Self is set for this one, which they have reached already.
	Address, QMQAddress string
	Self                bool
	// Away is set if clients should not dial the group for now. Its queues still count
	// when consumers share them out, so that an outage moves none.
	Away bool
	// All ReadQueues can be consumed. The first WriteQueues of them take sends, if Writable.
	ReadQueues, WriteQueues int
	Writable                bool
}

// Route returns, in order of name, the places of a topic that has this many queues here, or
// would have. It returns none for a group that is alone. It never blocks.
func (s *Service) Route(topic string, queues int) ([]Place, error) {
	t := s.role.Load().term
	if t == nil {
		return nil, errNoLeader
	}
	var d catalogue.Directory
	entry := catalogue.Topic{Name: topic, Queues: queues}
	t.broker.ReadCatalogue(func(c *catalogue.Catalogue) {
		if d = c.Directory(); len(d) > 0 {
			if found, ok := catalogue.Find(c, entry); ok && found.Queues > 0 {
				entry = found
			}
		}
	})
	if len(d) == 0 {
		return nil, nil
	}
	if self, _ := d.Find(t.id); self.State == catalogue.Joining {
		return nil, fmt.Errorf("group %s has yet to join cluster %s", self.Name, s.opts.Cluster)
	}
	places := t.places(d, entry)
	if len(places) == 0 {
		return nil, fmt.Errorf("cluster %s has no group left", s.opts.Cluster)
	}
	return places, nil
}

// listed returns the groups that take a topic or may hold its messages. If those have all been
// removed, the rest stand in: without a route, consumers would keep the last one and its offsets.
func listed(d catalogue.Directory, topic catalogue.Topic) catalogue.Directory {
	concerned := slices.DeleteFunc(d.Serving(), func(g catalogue.Group) bool {
		return !topic.Pin.Allows(g.Name) && !slices.Contains(topic.Holders, g.Name)
	})
	if len(concerned) == 0 {
		return d.Serving()
	}
	return concerned
}

func (t *term) places(d catalogue.Directory, topic catalogue.Topic) (places []Place) {
	pinned := len(topic.Pin.Groups) > 0
	for _, g := range listed(d, topic) {
		p := Place{
			Group: g.Name, Address: g.Address, QMQAddress: g.QMQAddress, Self: g.ID == t.id,
			ReadQueues: topic.Queues, WriteQueues: topic.Settings.Offered(topic.Queues), Writable: topic.Pin.Allows(g.Name) && g.State == catalogue.Active,
		}
		if pinned {
			p.WriteQueues = topic.Pin.Queues
		} else if reachable, _ := t.contact(g.ID); !reachable {
			p.Away = true
		}
		places = append(places, p)
	}
	// If no other takes sends, clients may have more luck with those that this group cannot reach.
	spare := slices.ContainsFunc(places, func(p Place) bool { return p.Writable && !p.Away })
	for i := range places {
		p := &places[i]
		p.Away = p.Away && spare
		p.Writable = p.Writable && !p.Away
	}
	return places
}

// ShareConsumers lets other groups ask, for the rest of this term, who is in a consumer group here.
func (s *Service) ShareConsumers(list func(group string) []string) {
	if t := s.role.Load().term; t != nil {
		t.consumers.Store(&list)
	}
}

func (t *term) localConsumers(_ context.Context, group string) ([]string, error) {
	list := t.consumers.Load()
	if list == nil {
		return nil, errors.New("the group does not serve clients yet")
	}
	return (*list)(group), nil
}

// Alone reports whether Consumers has nobody to ask. It never blocks.
func (s *Service) Alone() bool {
	t := s.role.Load().term
	if t == nil {
		return true
	}
	d, _ := t.directory()
	return len(d) < 2
}

// Consumers returns the members of a consumer group that the other groups know of, in no
// order and maybe repeated. Clients ask any one group for that list and trust it, and a
// group that has just joined or come back has yet to get their heartbeats.
func (s *Service) Consumers(group string) (clients []string) {
	t := s.role.Load().term
	if t == nil || !t.enter() {
		return nil
	}
	defer t.running.Done()
	ctx, cancel := context.WithTimeout(t.ctx, consumersTimeout)
	defer cancel()
	d, _ := t.directory()
	others := t.others(d)
	lists := make([][]string, len(others))
	var calls sync.WaitGroup
	for i, g := range others {
		calls.Go(func() { lists[i], _ = call(ctx, t, callConsumers, g.PeerAddress, group) }) // the rest must do
	}
	calls.Wait()
	return slices.Concat(lists...)
}
