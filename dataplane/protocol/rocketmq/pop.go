package rocketmq

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/protocol/roster"
)

// maxBatchAcks bounds the messages that one request acks.
const maxBatchAcks = 65_536

func (s *Server) registerPop() {
	e := s.endpoint
	e.HandleInline(s.pop, wire.PopMessage)
	e.HandleInline(s.endPops, wire.EndPops)
	e.HandleInline(s.ack, wire.AckMessage)
	e.HandleInline(s.ackBatch, wire.BatchAckMessage)
	e.HandleInline(s.extend, wire.ChangeInvisibleTime)
	e.Handle(remoting.Executor{Workers: 2}, s.assign, wire.QueryAssignment)
	e.Handle(remoting.Executor{}, s.setMode, wire.SetMessageRequestMode)
}

// allowLease checks the names of a topic and a group, and the right to consume with them.
func allowLease(who caller, topic, group string) error {
	return cmp.Or(who.Consume(topic, group), checkName("topic", topic, wire.MaxTopicBytes), checkGroup(group))
}

// pop takes messages from any queue, whichever the request names.
func (s *Server) pop(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	lease := broker.Lease{
		Want: store.Want{
			Topic: fields.String("topic"), Group: fields.String("consumerGroup"), Start: store.StartLatest,
			MaxMessages: int(fields.Int32("maxMsgNums")), MaxBytes: broker.MaxPullBytes, HoldMillis: fields.Int64("invisibleTime"),
		},
		Wait: time.Duration(min(fields.Int64Or("pollTime", 0), math.MaxInt32)) * time.Millisecond,
	}
	switch fields.Int32Or("initMode", wire.PopFromEnd) {
	case wire.PopFromStart:
		lease.Start = store.StartEarliest
	case wire.PopFromVeryEnd:
		lease.Start = store.StartEnd
	}
	selector := store.Selector{Language: fields.StringOr("expType", wire.ExpressionTag), Expression: fields.StringOr("exp", "")}
	maxFailures, ordered := fields.Int32Or("maxReconsumeTimes", -1), fields.BoolOr("order", false)
	who := callerOf(p, request)
	err := cmp.Or(who.Messaging(), fields.Err(), allowLease(who, lease.Topic, lease.Group))
	switch {
	case err != nil:
		return err
	case ordered:
		return remoting.Errorf(wire.InvalidParameter, "POP keeps no order: an ordered consumer must pull")
	case lease.HoldMillis < 1 || lease.HoldMillis > broker.MaxHold.Milliseconds():
		return remoting.Errorf(wire.InvalidParameter, "invisibleTime is %d ms, and must be from 1 ms to %s", lease.HoldMillis, broker.MaxHold)
	}
	if lease.Filter, err = parseSelector(selector); err != nil {
		return err
	}
	lease.OnlySubscribe = lease.MaxMessages == 0
	r := &popReceiver{peer: p, who: who, ticket: request.Ticket(), topic: lease.Topic, group: lease.Group, holdMillis: lease.HoldMillis, maxFailures: maxFailures, wanted: lease.Filter}
	lease.Receiver, lease.Bury = r, r.bury
	p.State.visitor.Note(roster.Use{Group: lease.Group, Topic: lease.Topic})
	p.State.pops.add(r)
	if err = s.broker.Lease(lease); err != nil {
		p.State.pops.take(r)
	}
	if errors.Is(err, broker.ErrTooManyPulls) {
		return remoting.Errorf(wire.PollingFull, "%v", err)
	}
	return refusal(err)
}

// popReceiver answers one pop.
type popReceiver struct {
	*peer
	wanted       store.Filter
	who          caller
	ticket       remoting.Ticket
	topic, group string
	holdMillis   int64
	// maxFailures is negative if the request names no limit.
	maxFailures int32
}

func (r *popReceiver) Gone() bool {
	select {
	case <-r.Done():
		return true
	default:
		return !r.State.pops.has(r)
	}
}

func (r *popReceiver) bury(m *store.Leased) (broker.Retry, bool) {
	return Bury(r.State.server.broker, store.Reading{Topic: r.topic, Group: r.group}, r.maxFailures, r.State.storeHost, m)
}

// Bury is a broker.Lease's, for a group that keeps its dead letters as RocketMQ's do. A negative limit is the group's own.
func Bury(b *broker.Broker, r store.Reading, limit int32, host netip.AddrPort, m *store.Leased) (broker.Retry, bool) {
	if limit < 0 {
		// One less than for a pull: Java acks a message, and so drops it, if it fails on it at the limit.
		limit = cmp.Or(b.GroupSettings(r.Group).MaxFailures, defaultMaxFailures) - 1
	}
	stored := m.Stored
	if !strings.HasPrefix(r.Topic, "%") {
		// Its producer may have copied another message's. Sent again, it would then reach no consumer.
		stored.Properties = without(m.Properties, func(name string) bool { return name == wire.PropertyRetryTopic })
	}
	if m.Failures <= b.RetryLimit(cmp.Or(string(stored.Properties.Get(wire.PropertyRetryTopic)), r.Topic), limit) {
		return broker.Retry{}, false
	}
	dead := withOrigin(&stored, r.Topic, host)
	dead.Failures-- // Retry counts the last one
	return newRetry(r.Group, dead, -1, 0), true
}

func (r *popReceiver) Receive(delivery *store.Delivery, err error) {
	gone := r.Gone()
	if !r.State.pops.take(r) || gone {
		r.giveBack(delivery)
		return
	}
	if denied := r.who.Consume(r.topic, r.group); denied != nil { // the right may have gone while the pop waited
		r.giveBack(delivery)
		r.Fail(r.ticket, denied)
		return
	}
	if errors.Is(err, store.ErrForbidden) {
		reply := remoting.BeginReply(nil, r.ticket, wire.NoPermission, err.Error())
		reply.Int(wire.PausedField, 1)
		r.Queue(reply.End(nil))
		r.Flush()
		return
	}
	if err = refusal(err); err == nil {
		err = r.reply(delivery)
	}
	if err != nil {
		r.Fail(r.ticket, err)
	}
}

func (r *popReceiver) reply(delivery *store.Delivery) error {
	x, _ := exporters.Get().(*exporter)
	defer exporters.Put(x)
	messages := delivery.Messages
	if isRetryTopic(r.topic) {
		// The lease on one that is left out runs out, and a member that may read it gets it.
		messages = slices.DeleteFunc(messages, func(m store.Leased) bool { return r.who.Copy(&m.Message) != nil })
	}
	result := remoting.Success
	if len(messages) == 0 {
		result = wire.PollingTimeout
	}
	reply := remoting.BeginReply(x.records[:0], r.ticket, result, "")
	reply.Int("popTime", delivery.LeasedAt)
	reply.Int("invisibleTime", r.holdMillis)
	reply.Int("reviveQid", 0)
	reply.Int("restNum", 0)
	x.records, x.wanted = reply.BeginBody(), r.wanted
	topic := []byte(r.topic)
	for i := range messages {
		if err := x.add(&messages[i].Stored, topic, messages[i].Queue, r.State.storeHost, r.State.server.opts.Cluster); err != nil {
			return err
		}
	}
	r.Queue(reply.EndBody(x.records))
	r.Flush()
	return nil
}

// readLeased reads the fields that name a popped message, and checks the right to it.
func readLeased(who caller, fields *remoting.FieldReader) (topic, group string, place store.Place, err error) {
	topic, group = fields.String("topic"), fields.String("consumerGroup")
	place = store.Place{Queue: int(fields.Int32("queueId")), Offset: store.Offset(fields.Int64("offset"))}
	return topic, group, place, cmp.Or(who.Messaging(), fields.Err(), allowLease(who, topic, group))
}

func (s *Server) ack(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	topic, group, place, err := readLeased(callerOf(p, request), &fields)
	if err != nil {
		return err
	}
	p.State.submitted = true
	return refusal(s.broker.Ack(store.Acks{{Topic: topic, Group: group, Places: []store.Place{place}}}, plainConfirmer{p}, packTicket(request.Ticket())))
}

func (s *Server) ackBatch(p *peer, request *remoting.Command) error {
	who := callerOf(p, request)
	if err := who.Messaging(); err != nil {
		return err
	}
	var batch wire.BatchAcks
	if err := json.Unmarshal(request.Body, &batch); err != nil || len(batch.Acks) == 0 {
		return remoting.Errorf(wire.InvalidParameter, "the body is not a list of acks: %v", cmp.Or(err, errors.New("it has none")))
	}
	var acks store.Acks
	total := 0
	for _, a := range batch.Acks {
		if n := len(acks); n == 0 || acks[n-1].Topic != a.Topic || acks[n-1].Group != a.Group {
			if err := allowLease(who, a.Topic, a.Group); err != nil {
				return err
			}
			acks = append(acks, store.Ack{Topic: a.Topic, Group: a.Group})
		}
		last := &acks[len(acks)-1]
		for offset := range a.Offsets() {
			if total++; total > maxBatchAcks {
				return remoting.Errorf(wire.InvalidParameter, "a request may ack %d messages at most", maxBatchAcks)
			}
			last.Places = append(last.Places, store.Place{Queue: a.Queue, Offset: store.Offset(offset)})
		}
	}
	p.State.submitted = true
	return refusal(s.broker.Ack(acks, plainConfirmer{p}, packTicket(request.Ticket())))
}

func (s *Server) extend(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	receipt, holdMillis := wire.PopReceipt(fields.String("extraInfo")), fields.Int64("invisibleTime")
	topic, group, place, err := readLeased(callerOf(p, request), &fields)
	if err != nil {
		return err
	}
	extend := store.Extend{Topic: topic, Group: group, Place: place, HoldMillis: holdMillis}
	if extend.LeasedAt, err = receipt.PopTime(); err != nil {
		return remoting.Errorf(wire.InvalidParameter, "%v", err)
	}
	p.State.submitted = true
	return refusal(s.broker.Extend(extend, &extendConfirmer{p, extend}, packTicket(request.Ticket())))
}

// extendConfirmer keeps popTime, since it names the lease, and counts invisibleTime from it.
type extendConfirmer struct {
	*peer
	extend store.Extend
}

func (c *extendConfirmer) Confirm(ticket uint64, outcome *store.Outcome) {
	s := c.State.server
	result, remark := remoting.Success, ""
	switch {
	case errors.Is(outcome.Refusal, store.ErrLeaseLost):
		result, remark = wire.NoMessage, outcome.Refusal.Error()
	case outcome.Refusal != nil:
		c.Fail(unpackTicket(ticket), refusal(outcome.Refusal))
		return
	}
	reply := remoting.BeginReply(s.confirmation.frame[:0], unpackTicket(ticket), result, remark)
	reply.Int("popTime", c.extend.LeasedAt)
	reply.Int("invisibleTime", s.env.Clock.Now().UnixMilli()+c.extend.HoldMillis-c.extend.LeasedAt)
	reply.Int("reviveQid", 0)
	s.confirmation.frame = reply.End(nil)
	c.Queue(s.confirmation.frame)
}
