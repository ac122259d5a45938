package store

import (
	"fmt"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/wal"
)

// Origin says where a send comes from, which decides whether a group of a cluster takes it.
type Origin uint8

// The origins. A consumer sends retries, and a draining group parcels.
const (
	FromProducer Origin = iota
	FromConsumer
	FromGroup
)

// Send puts messages, all or none, at the end of one queue.
type Send struct {
	Origin Origin
	Topic  []byte
	Queue  int
	// AnyQueue lets the store choose the queue.
	AnyQueue bool
	// Create is the topic to make if there is none. Without queues, such a send is refused.
	Create TopicSpec
	// DueAt, in Unix milliseconds, holds the messages back until then.
	DueAt    int64
	Messages []Message
	// Producer names the sender in the broker's flows. It is not stored.
	Producer []byte
}

func (s *Send) kind() recordKind {
	return [...]recordKind{FromProducer: kindSend, FromConsumer: kindRetry, FromGroup: kindParcel}[s.Origin]
}

func (s *Send) encode(w codec.Writer) codec.Writer {
	w = sendHead{topic: s.Topic, queue: s.Queue, anyQueue: s.AnyQueue, create: s.Create, dueAt: s.DueAt}.encode(w)
	for i := range s.Messages {
		w = appendMessage(w, &s.Messages[i])
	}
	return w
}

// sendHead is the part of a send record that comes before its messages.
type sendHead struct {
	topic    []byte
	queue    int
	anyQueue bool
	create   TopicSpec
	dueAt    int64
	// fires, with dueAt, names the timer whose messages these are.
	fires Position
}

func (h sendHead) encode(w codec.Writer) codec.Writer {
	w = w.Bytes(h.topic).Int(int64(h.queue)).Bool(h.anyQueue)
	return h.create.encode(w).Int(h.dueAt).Uint(uint64(h.fires))
}

func decodeSend(fields []byte) (h sendHead, messages []byte, err error) {
	r := codec.NewReader(fields)
	h = sendHead{topic: r.Bytes(), queue: int(r.Int()), anyQueue: r.Bool(), create: decodeTopicSpec(&r), dueAt: r.Int(), fires: Position(r.Uint())}
	return h, r.Rest(), r.Err()
}

func (s *Store) applySend(origin Origin, fields []byte, in applying, outcome *Outcome) error {
	head, messages, err := decodeSend(fields)
	if err != nil {
		return err
	}
	return s.applyMessages(origin, head, messages, in, outcome)
}

// applyMessages takes messages that end where in does.
func (s *Store) applyMessages(origin Origin, head sendHead, messages []byte, in applying, outcome *Outcome) error {
	q, refusal := s.destination(origin, head)
	if refusal != nil {
		outcome.Refusal = refusal
		return nil
	}
	*outcome = Outcome{Queue: int(q.index), Offset: q.next, Position: s.nextPosition}
	delayed := head.fires == 0 && head.dueAt > in.stamp
	for rest := messages; len(rest) > 0; outcome.Count++ {
		at := in.end - wal.Address(len(rest))
		var encoded []byte
		if encoded, rest = cutMessage(rest); encoded == nil {
			return codec.ErrMalformed
		}
		id, tags := peekMessage(encoded)
		if outcome.Count == 0 {
			outcome.FirstID = id
		}
		if !delayed {
			s.enqueue(q, ref{position: s.nextPosition, at: at, size: uint32(len(encoded)), tags: maskOf(tags)})
			s.indexKeys(q.topic.id, encoded, in.end)
		}
		s.nextPosition++
	}
	if delayed {
		s.addTimer(q, head.dueAt, outcome.Position, messages)
		s.positions.add(outcome.Position, run{count: outcome.Count}, in.end)
		return nil
	}
	s.positions.add(outcome.Position, run{topic: q.topic.id, queue: q.index, offset: outcome.Offset, count: outcome.Count}, in.end)
	if !q.topic.holding {
		s.shareTopic(q.topic)
	}
	if q.grownAt != s.applied.Index {
		q.grownAt = s.applied.Index
		in.effects.Grown = append(in.effects.Grown, q.name())
	}
	return nil
}

func (s *Store) destination(origin Origin, head sendHead) (*queue, error) {
	if s.shared.enrolled() {
		if err := s.admit(origin, head); err != nil {
			return nil, err
		}
	}
	t, err := s.ensureTopic(head.topic, head.create)
	if err != nil {
		return nil, err
	}
	if t.settings.NoSend && origin == FromProducer && head.fires == 0 {
		return nil, fmt.Errorf("%w: topic %s is closed to sends", ErrForbidden, t.name)
	}
	if head.anyQueue {
		// Fibonacci hashing, because batches of one size would keep to one residue.
		head.queue = int((uint64(s.nextPosition) * 0x9e3779b97f4a7c15 >> 32) * uint64(t.settings.Offered(len(t.queues))) >> 32)
	}
	return t.queue(head.queue)
}

func (s *Store) enqueue(q *queue, r ref) {
	if q.next == q.topic.floor && q.min == q.next {
		q.bornAtBytes = s.enqueuedBytes
	}
	r.offset, r.storedAt, r.bytesBefore = q.next, s.clock, q.bytes
	q.recent.add(&r)
	q.next++
	q.bytes += int64(r.size)
	s.enqueuedBytes += int64(r.size)
	s.unsaved.refs++
	s.unsaved.touch(q)
}
