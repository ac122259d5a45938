package rocketmq

import (
	"maps"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/jonboulle/clockwork"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	// memberTimeout ends the membership of a client that has stopped sending heartbeats.
	memberTimeout = 120 * time.Second
	// rejoinGrace is how long members keep their queues when a server or a term has ended: one heartbeat interval, and slack.
	rejoinGrace   = 35 * time.Second
	sweepInterval = time.Second
	// A group of more than smallGroup is told of changes once in noticeInterval at most. Otherwise
	// the notices of a deployment would grow with the square of its size, and each brings a request.
	smallGroup     = 16
	noticeInterval = 250 * time.Millisecond
)

// member is a client's part in a group, as of its last heartbeat. It is not changed once it has joined.
type member struct {
	store.Member
	// peer is nil for a member that has yet to come back.
	peer      *peer
	expires   time.Time
	selectors map[string]store.Selector // by topic
	filters   map[string]store.Filter   // the selectors, parsed
	// manner is the heartbeat's entry for the group, without its subscriptions.
	manner wire.ConsumerData
	cohort store.CohortID
	// broadcastReader is the name under which the broker holds messages for a broadcast member.
	broadcastReader string
	// unbegun is for a broadcast member. Unlike the rest it changes, under the lock of groups.
	unbegun map[store.QueueName]store.Offset
}

// groups knows who is in each consumer group, for one term. Clients share out the queues
// themselves, from this list, and are told when it changes.
type groups struct {
	clock  clockwork.Clock
	broker *broker.Broker
	doors  [256]sync.Mutex

	mu      sync.RWMutex
	members map[string]map[string]*member // by group and client id
	count   int
	census  census
	// hushed has the groups that were told of a change just now, and whether there has been another.
	hushed map[string]bool
}

func newGroups(clock clockwork.Clock, b *broker.Broker) *groups {
	g := &groups{clock: clock, broker: b, members: map[string]map[string]*member{}, census: census{}, hushed: map[string]bool{}}
	for _, m := range b.Members() {
		g.await(m)
	}
	return g
}

// door lets a group's members in one at a time, so that each sees the cohorts of all before it.
func (g *groups) door(group string) *sync.Mutex {
	return &g.doors[xxhash.Sum64String(group)%uint64(len(g.doors))]
}

func (g *groups) put(m *member) {
	if g.members[m.Group] == nil {
		g.members[m.Group] = map[string]*member{}
	}
	if g.members[m.Group][m.Client] == nil {
		g.count++
	}
	g.census.count(g.members[m.Group][m.Client], -1)
	g.census.count(m, 1)
	g.members[m.Group][m.Client] = m
}

func (g *groups) join(m *member) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	state, before := &m.peer.State, g.members[m.Group][m.Client]
	switch {
	case state.closed:
		return nil
	case before == nil && g.count >= store.MaxMembers:
		return store.ErrTooManyMembers
	case before == nil:
		g.broker.NoteMembership(store.Membership{Member: m.Member, Joined: true})
	}
	if other := state.members[m.Group]; other != nil && other.Client != m.Client {
		g.remove(other)
	}
	if state.members == nil {
		state.members = map[string]*member{}
	}
	m.expires = g.clock.Now().Add(memberTimeout)
	state.members[m.Group] = m
	g.put(m)
	if before == nil || !maps.Equal(before.selectors, m.selectors) {
		g.notify(m.Group)
	}
	return nil
}

func (g *groups) leave(p *peer, group string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if m := p.State.members[group]; m != nil {
		g.remove(m)
	}
}

// release ends the place that is kept for a member. One that has reconnected may leave before its next heartbeat.
func (g *groups) release(name store.Member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if m := g.members[name.Group][name.Client]; m != nil && m.peer == nil {
		g.remove(m)
	}
}

// disconnect ends a connection's memberships, unless its client has only been moved.
func (g *groups) disconnect(p *peer, moved bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	p.State.closed = true
	for _, m := range p.State.members {
		if !moved {
			g.remove(m)
		} else if g.members[m.Group][m.Client] == m {
			g.await(m.Member)
		}
	}
}

// await keeps the place of a member that has no connection.
func (g *groups) await(m store.Member) {
	g.put(&member{Member: m, expires: g.clock.Now().Add(rejoinGrace)})
}

func (g *groups) remove(m *member) {
	if m.peer != nil {
		delete(m.peer.State.members, m.Group)
	}
	// The client may have come back on another connection.
	if g.members[m.Group][m.Client] != m {
		return
	}
	if delete(g.members[m.Group], m.Client); len(g.members[m.Group]) == 0 {
		delete(g.members, m.Group)
	}
	g.count--
	g.census.count(m, -1)
	g.broker.NoteMembership(store.Membership{Member: m.Member})
	g.notify(m.Group)
}

func (g *groups) notify(group string) {
	if _, hushed := g.hushed[group]; hushed {
		g.hushed[group] = true
		return
	}
	if len(g.members[group]) > smallGroup {
		g.hushed[group] = false
		g.clock.AfterFunc(noticeInterval, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			changed := g.hushed[group]
			if delete(g.hushed, group); changed {
				g.notify(group)
			}
		})
	}
	notice := &remoting.Command{Code: wire.NotifyConsumerIDsChanged, Fields: remoting.Fields{remoting.String("consumerGroup", group)}}
	for _, m := range g.members[group] {
		if m.peer != nil {
			_ = m.peer.CallOneWay(notice) // clients also rebalance every 20 s
		}
	}
}

func (g *groups) sweepUntil(stop <-chan struct{}) {
	ticker := g.clock.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.Chan():
			g.sweep(g.clock.Now())
		}
	}
}

func (g *groups) sweep(now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, group := range g.members {
		for _, m := range group {
			if now.After(m.expires) {
				g.remove(m)
			}
		}
	}
}

// interest is what one connection's heartbeat said about a topic.
type interest struct {
	selector        store.Selector
	filter          store.Filter
	broadcastReader string
	cohort          store.CohortID
}

// interest is by connection and not by group, so that members whose subscriptions
// differ, as during a rolling deployment, each get their own.
func (g *groups) interest(p *peer, group, topic string) (interest, bool) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	m := p.State.members[group]
	if m == nil {
		return interest{}, false
	}
	selector, ok := m.selectors[topic]
	return interest{selector: selector, filter: m.filters[topic], broadcastReader: m.broadcastReader, cohort: m.cohort}, ok
}

// broadcastOffset returns where a broadcast member's pull reads. Such a client starts at the
// end of a queue that is new to it, so its first pull on a group that has joined is taken back.
func (g *groups) broadcastOffset(p *peer, pull *broker.Pull) store.Offset {
	g.mu.Lock()
	defer g.mu.Unlock()
	if m := p.State.members[pull.Group]; m != nil {
		if start, first := m.unbegun[pull.From]; first {
			delete(m.unbegun, pull.From)
			return min(start, pull.Offset)
		}
	}
	return pull.Offset
}
