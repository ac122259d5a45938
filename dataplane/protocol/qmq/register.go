package qmq

import (
	"slices"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	"github.com/millrace/millrace/dataplane/replica/relay"
)

// Clients ignore a route's online state if they have seen a higher stamp. No clock of any member or group
// could promise never to go back, so all give the same, which is beyond any time that another server gave.
const (
	currentStamp = 1 << 47
	staleStamp   = -2
)

// register gives anybody a route, whatever the names: a client whose first request
// fails never asks again. Its sends and pulls are checked when they come.
func (c *session) register(request wire.Header, body []byte) error {
	reg, err := wire.DecodeRegister(body)
	if err != nil {
		return err
	}
	who, err := c.admit(reg.Consumer)
	if reg.Role != wire.RoleConsumer || err != nil {
		c.sendRoute(request, reg, who.target, false)
		return nil
	}
	if err := c.server.beginWait(); err != nil {
		return err
	}
	c.server.subscribing.Go(func() {
		defer c.server.endWait()
		// After any other error, the first pull subscribes.
		if !c.moved(c.subscribe(who, reg.Group == reg.ID)) {
			c.sendRoute(request, reg, who.target, c.offline(who))
			c.visit.Flush()
		}
	})
	return nil
}

// subscribe fixes where a new group starts, and keeps the messages of one that is offline.
func (c *session) subscribe(who consumer, broadcast bool) error {
	subscription := store.Subscribe{Topic: who.topic(), Group: who.group, Start: who.start(), Broadcast: broadcast}
	// The group may have members of RocketMQ's.
	subscription.Selector, _ = c.broker.Selector(subscription.Group, subscription.Topic)
	return c.broker.Subscribe([]store.Subscribe{subscription}, nil)
}

func (c *session) offline(who consumer) bool {
	return c.server.opts.Groups.Offline(who.base, who.group, who.id)
}

func (c *session) sendRoute(request wire.Header, reg wire.Register, t target, offline bool) {
	origin, outside := c.visit.Origin, c.server.opts.Outside
	places, err := c.server.opts.Groups.Route(t.topic(), newTopic.Queues)
	for i, p := range places {
		places[i].QMQAddress = outside.Address(origin, p.Group, p.QMQAddress)
	}
	route := wire.Route{Stamp: currentStamp, Offline: offline, Brokers: brokersOf(places, c.server.selfFor(origin))}
	c.visit.Queue(routeReply(request, reg, route, err == nil))
}

// selfFor is this group, at the address that the client can dial.
func (s *Server) selfFor(client relay.Origin) wire.Broker {
	return wire.Broker{Name: s.opts.BrokerName, Address: s.opts.Outside.Address(client, "", joinAddress(client.Host, client.Port)), Access: wire.ReadWrite}
}

// brokersOf lists a group that is away too, since consumers have acks for it and try it in a loop of its own.
func brokersOf(places []cluster.Place, self wire.Broker) (brokers []wire.Broker) {
	// A producer that has nowhere to send blocks for a minute, and learns no reason.
	closed := !slices.ContainsFunc(places, func(p cluster.Place) bool { return p.Writable })
	for _, p := range places {
		b := wire.Broker{Name: p.Group, Address: p.QMQAddress, Access: wire.ReadOnly}
		if p.Self {
			b.Address = self.Address
		}
		if p.Writable || closed {
			b.Access = wire.ReadWrite
		}
		brokers = append(brokers, b)
	}
	if len(brokers) == 0 {
		return []wire.Broker{self}
	}
	return brokers
}

// routeReply lets a client that has a route keep it, unless this one is known to be whole.
// Even a failure has the body, by which the relay knows its request.
func routeReply(request wire.Header, reg wire.Register, route wire.Route, whole bool) []byte {
	status := wire.Success
	if !whole && reg.Refresh {
		status = wire.Failure
	}
	route.Subject, route.Group, route.Role = reg.Subject, reg.Group, reg.Role
	return wire.End(route.Append(request.Answer(status).Begin(nil), request.Version))
}
