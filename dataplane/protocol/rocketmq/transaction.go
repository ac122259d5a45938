package rocketmq

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/bridge"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// checkTick is how often transactions are looked at for checks that are due.
const checkTick = 250 * time.Millisecond

// prepare takes a send whose message is held back until its producer commits it.
func (s *Server) prepare(p *peer, request *remoting.Command, send *store.Send) error {
	properties := send.Messages[0].Properties
	group := string(properties.Get(wire.PropertyProducerGroup))
	if group == "" {
		return remoting.Errorf(wire.MessageIllegal, "a transactional message needs the property %s", wire.PropertyProducerGroup)
	}
	checkAfter := s.opts.TransactionCheck.After
	if seconds, err := strconv.ParseInt(string(properties.Get(wire.PropertyCheckAfterSeconds)), 10, 32); err == nil && seconds > 0 {
		checkAfter = time.Duration(seconds) * time.Second
	}
	if err := s.producers.join(p, callerOf(p, request), group); err != nil {
		return err
	}
	if request.Signer != "" {
		group += "@" + request.Signer // no group's name has an "@"
	}
	return sendConfirmer{p}.refusal(s.broker.Prepare(send, group, checkAfter, sendConfirmer{p}, packTicket(request.Ticket())))
}

// producerGroup returns the group that prepare has noted.
func producerGroup(t store.Transaction) string {
	group, _, _ := strings.Cut(t.Producers, "@")
	return group
}

// mayDecide asks for more than the producer group, which any caller can claim.
func (c caller) mayDecide(t store.Transaction) bool {
	_, owner, _ := strings.Cut(t.Producers, "@")
	return c.rights.Decide(t.Topic, owner) == nil
}

// endTransaction succeeds, and does nothing, for a transaction that has ended already.
func (s *Server) endTransaction(p *peer, request *remoting.Command) error {
	fields, who := request.Fields.Reader(), callerOf(p, request)
	group, position := fields.String("producerGroup"), store.Position(fields.Int64("commitLogOffset"))
	decision, asked := wire.SysFlag(fields.Int32("commitOrRollback")), fields.BoolOr("fromTransactionCheck", false)
	if err := cmp.Or(who.Messaging(), fields.Err()); err != nil {
		return err
	}
	t, undecided := s.broker.Transaction(position)
	if undecided && (producerGroup(t) != group || !who.mayDecide(t)) {
		return remoting.Errorf(wire.NoPermission, "the transaction is another user's or producer group's, or the caller may not send to its topic")
	}
	verdict := store.Committed
	if decision == wire.TransactionRollback {
		verdict = store.RolledBack
	} else if asked {
		verdict = store.CommittedWhenAsked
	}
	if undecided && (decision == wire.TransactionCommit || decision == wire.TransactionRollback) {
		defer s.broker.Flush()
		if err := s.broker.Decide(position, verdict, plainConfirmer{p}, packTicket(request.Ticket())); !errors.Is(err, store.ErrNoMessage) {
			return refusal(err)
		}
	}
	p.Reply(request.Ticket(), nil)
	return nil
}

func (s *Server) checkBackUntil(stop <-chan struct{}) {
	check := broker.CheckBack{
		Find: s.findProducer, Interval: s.opts.TransactionCheck.Interval, Pause: s.opts.TransactionCheck.After,
		DeadTopic: wire.AbandonedTopic, TopicProperty: wire.PropertyRealTopic,
	}
	ticker := s.env.Clock.NewTicker(checkTick)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-stop:
			return
		case <-ticker.Chan():
		}
		err := s.broker.CheckBack(check)
		if err != nil && !failing && !deposed(err) {
			s.env.Log.Error(err, "Could not check undecided transactions; trying again")
		}
		failing = err != nil
	}
}

func (s *Server) findProducer(t store.Transaction) func(*store.Send) bool {
	p := s.producers.pick(t)
	if p == nil {
		return nil
	}
	return func(send *store.Send) bool {
		m := store.Stored{Message: send.Messages[0], Position: t.Position, StoredAt: t.PreparedAt}
		m.Properties = slices.Clone(m.Properties).
			Append([]byte(wire.PropertyTransaction), []byte("true")).
			Append([]byte(wire.PropertyChecks), strconv.AppendInt(nil, int64(t.Checks+1), 10))
		record, err := new(exporter).export([]store.Stored{m}, store.QueueName{Topic: t.Topic, Queue: send.Queue}, p.State.storeHost, s.opts.Cluster)
		id := string(bridge.AppendID(nil, &m))
		return err == nil && p.CallOneWay(&remoting.Command{Code: wire.CheckTransactionState, Body: record, Fields: remoting.Fields{
			remoting.Int("commitLogOffset", int64(t.Position)), remoting.Int("tranStateTableOffset", 0),
			remoting.String("msgId", id), remoting.String("transactionId", id),
			remoting.String("offsetMsgId", string(wire.AppendOffsetID(nil, p.State.storeHost, int64(t.Position)))),
			remoting.String("topic", t.Topic), remoting.String("bname", s.opts.BrokerName),
		}}) == nil
	}
}
