package qmq

import (
	"cmp"
	"math"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
)

// retryDelay is QMQ's own. Clients add none.
const retryDelay = 5 * time.Second

// takeCopy takes a message that a consumer has failed on. The client has counted the failure,
// and chosen between the retry and the dead subject.
func (s *sender) takeCopy(m store.Message) error {
	sent := &s.message
	t, err := parseSubject(sent.Subject)
	delay := retryDelay
	if t.lane == ordinary && err == nil {
		// A retry at a chosen time comes to the subject itself, and only QMQ's other groups would know to skip it.
		group := m.Pairs().Get(wire.KeyGroup)
		t.lane, t.owner, delay, err = retries, names.Canonical(string(group)), 0, groupRule.check(group)
	}
	if err = cmp.Or(err, s.allow(t, t.owner)); err != nil {
		return err
	}
	if now := s.server.env.Clock.Now(); sent.Delayed {
		dueAt := min(max(sent.DueAt, 0), now.Add(broker.MaxDelay).UnixMilli())
		delay = time.Duration(max(dueAt-now.UnixMilli(), 0)) * time.Millisecond
	}
	// The broker counts this failure again.
	m.Failures = max(timesOf(m.Pairs().Get(wire.KeyTimes))-2, 0)
	_, subscribed := s.broker.Selector(t.owner, t.base)
	retry := broker.Retry{Message: m, Topic: t.in(retries).topic(), DeadTopic: t.in(deadLetters).topic(), Delay: delay, Origin: t.base, Unproven: !subscribed}
	if t.lane == retries {
		retry.MaxFailures = math.MaxInt32
	}
	ticket := s.receipts.expect(s.receipt, m)
	if err := s.broker.Retry(retry, &s.receipts, ticket); err != nil {
		s.receipts.settle(ticket, err)
	} else {
		s.broker.CountMessages(broker.Flow{Kind: broker.Returned, Topic: t.base, Group: t.owner}, store.Stored{Message: m})
	}
	return nil
}
