package rocketmq

import (
	"sync"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// maxProducerGroups is for one connection.
const maxProducerGroups = 1024

// producers knows, for one term, the connections that the broker may have to call: with a question
// about a transaction, or with the reply to a request. It learns them from sends as well as from
// heartbeats, because a call can be due before the first of those.
type producers struct {
	mu       sync.RWMutex
	byGroup  map[string]map[*peer]caller
	byClient map[string]*peer
}

// presence is one connection's part in producers, and is guarded by its lock.
type presence struct {
	clientID string
	// key is that of the user who has named the id.
	key    string
	groups map[string]struct{}
	closed bool
}

func newProducers() *producers {
	return &producers{byGroup: map[string]map[*peer]caller{}, byClient: map[string]*peer{}}
}

func checkClientID(id string) error {
	if len(id) == 0 || len(id) > maxClientIDBytes {
		return remoting.Errorf(wire.InvalidParameter, "a client id must have 1 to %d bytes", maxClientIDBytes)
	}
	return nil
}

// checkProducerGroup allows longer names than checkGroup, since a producer has no retry topic.
func checkProducerGroup(group string) error { return checkName("producer group", group, 255) }

// identify takes an id that has been checked. Replies go by it, so it stays with its user for as long as that is connected.
func (ps *producers) identify(p *peer, who caller, clientID string) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if holder := ps.byClient[clientID]; holder != nil && holder != p && holder.State.presence.key != who.rights.Key() {
		return remoting.Errorf(wire.NoPermission, "another user is connected as client %.200q: give this client an instance name of its own", clientID)
	}
	if own := &p.State.presence; !own.closed {
		ps.forgetID(p)
		own.clientID, own.key, ps.byClient[clientID] = clientID, who.rights.Key(), p
	}
	return nil
}

// forgetID leaves alone a client that has come back on another connection.
func (ps *producers) forgetID(p *peer) {
	if id := p.State.presence.clientID; ps.byClient[id] == p {
		delete(ps.byClient, id)
	}
}

func (ps *producers) join(p *peer, who caller, group string) error {
	if err := checkProducerGroup(group); err != nil {
		return err
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	own := &p.State.presence
	switch _, known := own.groups[group]; {
	case own.closed:
		return nil
	case !known && len(own.groups) >= maxProducerGroups:
		return remoting.Errorf(wire.InvalidParameter, "a connection has at most %d producer groups", maxProducerGroups)
	case own.groups == nil:
		own.groups = map[string]struct{}{}
	}
	if ps.byGroup[group] == nil {
		ps.byGroup[group] = map[*peer]caller{}
	}
	own.groups[group], ps.byGroup[group][p] = struct{}{}, who
	return nil
}

func (ps *producers) leave(p *peer, group string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.remove(p, group)
}

func (ps *producers) remove(p *peer, group string) {
	delete(p.State.presence.groups, group)
	if delete(ps.byGroup[group], p); len(ps.byGroup[group]) == 0 {
		delete(ps.byGroup, group)
	}
}

func (ps *producers) disconnect(p *peer) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.State.presence.closed = true
	ps.forgetID(p)
	for group := range p.State.presence.groups {
		ps.remove(p, group)
	}
}

// pick returns a random producer that may be asked about a transaction, or nil.
func (ps *producers) pick(t store.Transaction) *peer {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	for p, who := range ps.byGroup[producerGroup(t)] {
		if !p.Congested() && who.mayDecide(t) {
			return p
		}
	}
	return nil
}

func (ps *producers) client(id string) *peer {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	return ps.byClient[id]
}
