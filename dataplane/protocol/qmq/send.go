package qmq

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	"github.com/millrace/millrace/dataplane/protocol/roster"
)

// maxKeyBytes leaves room for the suffix of a part, in the key of a value that needs parts.
const maxKeyBytes = wire.MaxTextBytes - 16

// newTopic has one queue, so that a subject keeps its order as it does in QMQ. Leases need no more.
var newTopic = store.TopicSpec{Queues: 1}

// sender is the memory in which a request becomes records, which the broker copies. Neighbours
// that go to the same place at the same time make one record.
type sender struct {
	*session
	receipt *receipt
	message wire.Message
	// run is the record that is being gathered, and runBytes the size of its bodies.
	run         store.Send
	runBytes    int
	topic, tags []byte
}

var senders = sync.Pool{New: func() any { return new(sender) }}

// send runs on the event loop, so that a connection's messages keep their order.
func (c *session) send(request wire.Header, body []byte) error {
	s, _ := senders.Get().(*sender)
	defer senders.Put(s)
	s.session, s.receipt, s.tags = c, c.receipts.open(request), s.tags[:0]
	c.submitted = true
	for count := 0; len(body) > 0; count++ {
		var err error
		body, err = s.message.DecodeSent(body, request.Version)
		if errors.Is(err, wire.ErrMalformed) || count == maxBatchMessages {
			c.server.metrics.refuse(c, "send", errUnreadable)
			c.receipts.fail(s.receipt)
			break
		}
		if err == nil {
			err = s.take()
		}
		if err != nil {
			c.receipts.settle(c.receipts.expect(s.receipt, store.Message{ID: s.message.ID}), err)
		}
	}
	s.submit()
	c.receipts.seal(s.receipt)
	return nil
}

// maxBatchMessages bounds the reply, whose remarks may be much longer than what they refuse.
const maxBatchMessages = 10_000

var errUnreadable = fmt.Errorf("%w: the send is malformed, or has over %d messages", broker.ErrIllegal, maxBatchMessages)

// take deals with the message that has just been decoded.
func (s *sender) take() error {
	sent := &s.message
	m := store.Message{ID: sent.ID, Body: sent.Pairs, Paired: true, BornAt: sent.CreatedAt, BornHost: s.visit.RemoteAddr()}
	handedBack, err := checkMessage(sent)
	if err != nil {
		return err
	}
	start := len(s.tags)
	for _, tag := range sent.Tags {
		s.tags = store.Tags(s.tags).Append(tag)
	}
	if m.Tags = s.tags[start:]; len(m.Body) == 0 {
		m.Body = emptyBody
	}
	if len(sent.Subject) > 0 && sent.Subject[0] == '%' || handedBack {
		return s.takeCopy(m)
	}

	s.topic = names.AppendCanonical(s.topic[:0], sent.Subject)
	var dueAt int64
	if sent.Delayed {
		dueAt = max(sent.DueAt, 0)
	}
	if len(s.run.Messages) == 0 || string(s.topic) != string(s.run.Topic) || dueAt != s.run.DueAt || s.runBytes+len(m.Body) > broker.MaxBodyBytes {
		s.submit()
		if err := s.allowSend(); err != nil {
			return err
		}
		s.run = store.Send{Topic: append(s.run.Topic[:0], s.topic...), AnyQueue: true, Create: newTopic, DueAt: dueAt, Messages: s.run.Messages}
		s.run.Producer = store.Pairs(sent.Pairs).Get(wire.KeyAppCode)
		s.visitor.Note(roster.Use{Producer: true, Group: string(s.run.Producer[:min(len(s.run.Producer), maxNameBytes)]), Topic: string(s.topic)})
	}
	s.run.Messages, s.runBytes = append(s.run.Messages, m), s.runBytes+len(m.Body)
	return nil
}

// emptyBody stands in for no pairs, since the broker takes no empty body. Delivery writes this key afresh.
var emptyBody = store.AppendPair(nil, wire.KeyCreateTime, "")

func (s *sender) allowSend() error {
	return cmp.Or(subjectRule.check(s.message.Subject), s.server.checkReserved(s.topic), denial(s.who.SendBytes(s.topic)))
}

func (s *sender) submit() {
	if len(s.run.Messages) == 0 {
		return
	}
	ticket := s.receipts.expect(s.receipt, s.run.Messages...)
	if err := s.broker.Send(&s.run, &s.receipts, ticket); err != nil {
		s.receipts.settle(ticket, err)
	}
	s.run.Messages, s.runBytes = s.run.Messages[:0], 0
}

var errPairs = fmt.Errorf("%w: its keys and values cannot be read; use setLargeString for a value of over %d bytes", broker.ErrIllegal, wire.MaxTextBytes)

// checkMessage also reports whether a consumer has handed the message back for a time of its own choosing.
func checkMessage(m *wire.Message) (handedBack bool, err error) {
	if len(m.ID) > maxIDBytes || len(m.Tags) > wire.MaxTags {
		return false, fmt.Errorf("%w: it has an id of over %d bytes, or over %d tags", broker.ErrIllegal, maxIDBytes, wire.MaxTags)
	}
	var grouped, scheduled, repeated bool
	for rest := store.Pairs(m.Pairs); len(rest) > 0; {
		// Java writes a value of any size. Up to 64 KiB its length can still be read, and delivery cuts it into parts.
		key, value, next, ok := rest.Cut()
		if !ok || len(key) > wire.MaxTextBytes || len(key) > maxKeyBytes && len(value) > wire.MaxTextBytes {
			return false, errPairs
		}
		switch rest = next; string(key) {
		case wire.KeyGroup:
			grouped = len(value) > 0
		case wire.KeyScheduleTime:
			scheduled = true
		case wire.KeyTimes:
			repeated = timesOf(value) > 1
		}
	}
	return grouped && scheduled && repeated, nil
}

// timesOf reads the number of a delivery.
func timesOf(value []byte) int32 {
	times, _ := strconv.ParseInt(string(value), 10, 31) // 0 if it is no number, and the nearest if out of range
	return cmp.Or(int32(max(times, 0)), 1)
}
