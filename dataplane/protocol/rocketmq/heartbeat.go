package rocketmq

import (
	"cmp"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const maxClientIDBytes = 512

var starts = map[string]store.Start{
	"CONSUME_FROM_FIRST_OFFSET": store.StartEarliest,
	"CONSUME_FROM_LAST_OFFSET":  store.StartLatest,
}

func (s *Server) membership(p *peer, request *remoting.Command) error {
	if err := callerOf(p, request).Messaging(); err != nil {
		return err
	}
	p.State.agent.Store(&agent{request.Language, request.Version})
	if request.Code == wire.UnregisterClient {
		fields := request.Fields.Reader()
		name := store.Member{Group: fields.StringOr("consumerGroup", ""), Client: fields.StringOr("clientID", "")}
		if s.groups.leave(p, name.Group); callerOf(p, request).Group(name.Group) == nil {
			s.groups.release(name)
		}
		s.producers.leave(p, fields.StringOr("producerGroup", ""))
	} else if err := s.heartbeat(p, callerOf(p, request), request.Body); err != nil {
		return err
	}
	p.Reply(request.Ticket(), nil)
	return nil
}

// heartbeat enrols each consumer that it can. One client speaks for all of a
// process's groups, and a fault in one must not shut out the rest.
func (s *Server) heartbeat(p *peer, who caller, body []byte) (firstRefusal error) {
	beat, err := wire.DecodeHeartbeat(body)
	if err != nil {
		return remoting.Errorf(wire.InvalidParameter, "%v", err)
	}
	if err := checkClientID(beat.ClientID); err != nil {
		return err
	}
	_ = s.producers.identify(p, who, beat.ClientID) // which matters only to a request, and that is told why
	for _, producer := range beat.Producers {
		_ = s.producers.join(p, who, producer.Group) // which matters only to a transactional send, and that is told why
	}
	for _, consumer := range beat.Consumers {
		firstRefusal = cmp.Or(firstRefusal, s.enrol(p, who, beat.ClientID, consumer))
	}
	return firstRefusal
}

func (s *Server) enrol(p *peer, who caller, clientID string, consumer wire.ConsumerData) error {
	if err := cmp.Or(checkGroup(consumer.Group), who.Group(consumer.Group)); err != nil {
		return err
	}
	m := &member{Member: store.Member{Group: consumer.Group, Client: clientID}, peer: p, selectors: map[string]store.Selector{}, filters: map[string]store.Filter{}}
	m.manner = consumer
	m.manner.Subscriptions = nil
	var topics []store.CreateTopic
	if consumer.Broadcasts() {
		// No group's name has an "@".
		m.broadcastReader = consumer.Group + "@" + clientID
	} else {
		topics = append(topics, store.CreateTopic{Name: wire.RetryPrefix + consumer.Group, Spec: store.TopicSpec{Queues: 1}})
	}
	var subscriptions []store.Subscribe
	for _, sub := range consumer.Subscriptions {
		selector := store.Selector{Language: sub.ExpressionType, Expression: sub.Expression}
		filter, err := parseSelector(selector)
		if err := cmp.Or(checkName("topic", sub.Topic, wire.MaxTopicBytes), who.Read(sub.Topic), err); err != nil {
			return err
		}
		subscribe := store.Subscribe{
			Topic:    sub.Topic,
			Group:    cmp.Or(m.broadcastReader, m.Group),
			Selector: selector,
			Start:    starts[consumer.ConsumeFromWhere],
		}
		switch {
		case isRetryTopic(sub.Topic):
			subscribe.Start = store.StartEarliest
		case consumer.ConsumeType == "CONSUME_ACTIVELY" && subscribe.Start == store.StartLatest:
			// Java's pull consumers say so whatever their setting is.
			subscribe.Start = store.StartUnstated
		}
		subscriptions = append(subscriptions, subscribe)
		m.selectors[sub.Topic], m.filters[sub.Topic] = selector, filter
	}
	if browsing(consumer.Group) {
		subscriptions, topics = nil, nil
	}
	door := s.groups.door(m.Group)
	door.Lock()
	defer door.Unlock()
	// Subscribing comes first, because joining makes the members ask for their offsets.
	err := s.broker.Subscribe(subscriptions, topics)
	if err == nil && consumer.Broadcasts() {
		m.unbegun, err = s.broker.Unbegun(subscriptions)
	} else if err == nil {
		err = s.attend(m, subscriptions)
	}
	return refusal(cmp.Or(s.groups.join(m), err))
}

func (s *Server) consumerList(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	group := fields.String("consumerGroup")
	if err := cmp.Or(fields.Err(), checkGroup(group), callerOf(p, request).Group(group)); err != nil {
		return err
	}
	return s.gatherConsumers(p, request.Ticket(), group)
}
