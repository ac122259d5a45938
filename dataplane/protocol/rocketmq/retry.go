package rocketmq

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/bridge"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	defaultMaxFailures = 16
	// firstRetryLevel is the delay level of a first failure, 10 s. Each later one waits a level longer.
	firstRetryLevel = 3
)

// newRetry takes a delay level as consumers give it: 0 backs off, and a negative one gives up.
func newRetry(group string, m store.Message, level int, maxFailures int32) broker.Retry {
	switch {
	case level < 0:
		maxFailures = m.Failures
	case level == 0:
		level = firstRetryLevel + int(m.Failures)
	}
	// The first delivery's timer must not be taken for the copy's, if the consumer sends it on.
	m.Properties = without(m.Properties, isTimerProperty)
	return broker.Retry{
		Message: m, Delay: wire.Delay(level), MaxFailures: maxFailures, Origin: string(m.Properties.Get(wire.PropertyRetryTopic)),
		Topic: wire.RetryPrefix + group, DeadTopic: wire.DeadLetterPrefix + group,
	}
}

func without(properties store.Properties, unwanted func(name string) bool) (kept store.Properties) {
	for name, value := range properties.All() {
		if !unwanted(string(name)) {
			kept = kept.Append(name, value)
		}
	}
	return kept
}

// withOrigin returns a copy of a message that says where it was first stored.
func withOrigin(stored *store.Stored, topic string, host netip.AddrPort) store.Message {
	m := stored.Message
	m.ID = bridge.AppendID(nil, stored)
	if m.Properties.Get(wire.PropertyRetryTopic) != nil && !isRetryTopic(topic) && !strings.HasPrefix(topic, wire.DeadLetterPrefix) {
		// Its producer has set that, and would choose the topic under which consumers present the copy.
		m.Properties = without(m.Properties, func(name string) bool { return name == wire.PropertyRetryTopic })
	}
	if m.Properties.Get(wire.PropertyRetryTopic) == nil {
		m.Properties = m.Properties.Append([]byte(wire.PropertyRetryTopic), []byte(topic))
	}
	if m.Properties.Get(wire.PropertyOriginMessageID) == nil {
		m.Properties = m.Properties.Append([]byte(wire.PropertyOriginMessageID), wire.AppendOffsetID(nil, host, int64(stored.Position)))
	}
	return m
}

// sendBack takes back a message that a consumer has failed on.
func (s *Server) sendBack(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	group, position := fields.String("group"), store.Position(fields.Int64("offset"))
	level, maxFailures := fields.Int32("delayLevel"), s.maxFailures(group, fields.Int32Or("maxReconsumeTimes", -1))
	who := callerOf(p, request)
	if err := cmp.Or(fields.Err(), checkGroup(group), who.Group(group)); err != nil {
		return err
	}
	from, stored, err := s.broker.Lookup(position)
	if err != nil {
		return refusal(err)
	}
	m := withOrigin(&stored, from.Topic, p.State.storeHost)
	// The copy goes where the caller can read it, so the caller must be allowed to read the original.
	if err := cmp.Or(who.Message(from.Topic, &stored.Message), who.Copy(&m)); err != nil {
		return err
	}
	s.broker.CountMessages(broker.Flow{Kind: broker.Returned, Topic: string(m.Properties.Get(wire.PropertyRetryTopic)), Group: group}, stored)
	defer s.broker.Flush()
	return refusal(s.broker.Retry(newRetry(group, m, int(level), maxFailures), plainConfirmer{p}, packTicket(request.Ticket())))
}

// sendRetry takes the copy that a consumer sends itself when sendBack has failed.
func (s *Server) sendRetry(p *peer, request *remoting.Command, names *sendFieldNames, group string, messages []store.Message, todo *directives) error {
	fields := request.Fields.Reader()
	maxFailures := s.maxFailures(group, fields.Int32Or(names.maxFailures, -1))
	if err := cmp.Or(fields.Err(), checkGroup(group)); err != nil {
		return err
	}
	if len(messages) != 1 {
		return remoting.Errorf(wire.MessageIllegal, "a retry topic takes no batches")
	}
	m := messages[0]
	if err := callerOf(p, request).Copy(&m); err != nil {
		return err
	}
	// The client has counted this failure, and the broker will. Go sends 0 for both
	// the count and the limit, which is then still within it.
	m.Failures = max(m.Failures, 0) - 1
	level, _ := strconv.Atoi(string(todo.delayLevel))
	origin := string(m.Properties.Get(wire.PropertyRetryTopic))
	// An ordered consumer has made its retries itself, and a late one would be out of order.
	if level = max(level, 0); s.broker.Ordered(group, origin) {
		level = -1
	}
	retry := newRetry(group, m, level, maxFailures)
	// The room that is kept for consuming is not for a producer that has only named the topic.
	_, consumes := s.groups.interest(p, group, origin)
	retry.Unproven = !consumes
	return sendConfirmer{p}.refusal(s.broker.Retry(retry, sendConfirmer{p}, packTicket(request.Ticket())))
}
