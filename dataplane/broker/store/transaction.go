package store

import (
	"container/heap"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace/millrace/dataplane/codec"
)

// Limits on undecided transactions.
const (
	MaxTransactions = 1_000_000
	maxTwins        = 64
)

// ErrTooManyTransactions refuses one more.
var ErrTooManyTransactions = fmt.Errorf("too many transactions are undecided: the limits are %d, and %d with one id and body", MaxTransactions, maxTwins)

// Prepare holds a send of one message back until its producer decides. The outcome's
// position names the transaction; the message gets another when it is published.
type Prepare struct {
	// Producers is the group that can be asked for the decision, first at CheckAt, in Unix milliseconds.
	Producers string
	CheckAt   int64
	Send      *Send
}

func (Prepare) kind() recordKind { return kindPrepare }

func (p Prepare) encode(w codec.Writer) codec.Writer {
	return p.Send.encode(w.Text(p.Producers).Int(p.CheckAt))
}

// Verdict is how a transaction ends.
type Verdict uint8

// The verdicts.
const (
	RolledBack Verdict = iota
	// Committed comes from the producer's call that prepared it.
	Committed
	// CommittedWhenAsked answers a check. A producer can tell only by the message, so it speaks for all twins.
	CommittedWhenAsked
	// Abandoned is the broker's, when the checks have run out.
	Abandoned
)

// Decide ends a transaction, and does nothing to one that has ended.
type Decide struct {
	Position Position
	Verdict  Verdict
	// Send brings the message back into the log. A rollback has none.
	Send *Send
}

func (Decide) kind() recordKind { return kindDecide }

func (d Decide) encode(w codec.Writer) codec.Writer {
	if w = w.Uint(uint64(d.Position)).Uint(uint64(d.Verdict)); d.Send != nil {
		w = d.Send.encode(w)
	}
	return w
}

// Check sets the time of a transaction's next check, and counts this one if a producer was asked.
type Check struct {
	Position Position
	NextAt   int64
	Asked    bool
}

func (Check) kind() recordKind { return kindCheck }

func (c Check) encode(w codec.Writer) codec.Writer {
	return w.Uint(uint64(c.Position)).Int(c.NextAt).Bool(c.Asked)
}

func (s *Store) applyPrepare(fields []byte, in applying, outcome *Outcome) error {
	r := codec.NewReader(fields)
	t := &transaction{Transaction: Transaction{Position: s.nextPosition, PreparedAt: s.clock, Producers: r.Text(), CheckAt: r.Int()}}
	head, encoded, err := decodeSend(r.Rest())
	var m Message
	if err != nil || !decodeMessage(encoded, &m) {
		return codec.ErrMalformed
	}
	t.Topic = string(head.topic)
	if len(m.ID) > 0 {
		t.likeness = xxhash.Sum64(codec.Writer{}.Text(t.Producers).Text(t.Topic).Bytes(m.ID).Uint(xxhash.Sum64(m.Body)))
	}
	if len(s.transactions.open) >= MaxTransactions || len(s.transactions.twins[t.likeness]) >= maxTwins {
		outcome.Refusal = ErrTooManyTransactions
		return nil
	}
	q, refusal := s.destination(FromProducer, head)
	if refusal != nil {
		outcome.Refusal = refusal
		return nil
	}
	t.contents = append(sendHead{topic: head.topic, queue: int(q.index), dueAt: head.dueAt}.encode(nil), encoded...)
	s.transactions.add(t)
	s.transactions.unsaved[t] = struct{}{}
	s.unsaved.heldBytes += len(t.contents)
	s.positions.add(t.Position, run{count: 1}, in.end)
	s.nextPosition++
	*outcome = Outcome{Queue: int(q.index), Offset: q.next, Position: t.Position, Count: 1, FirstID: m.ID}
	return nil
}

// applyDecide publishes one of any twins, which come of a send that was tried again: its
// producer knows of only one, and would commit the others when it is asked about them.
func (s *Store) applyDecide(fields []byte, in applying, outcome *Outcome) error {
	r := codec.NewReader(fields)
	t, verdict := s.transactions.open[Position(r.Uint())], Verdict(r.Uint())
	if t == nil {
		return r.Err()
	}
	if (verdict == Committed || verdict != RolledBack && !t.twinPublished) && !s.orphaned([]byte(t.Topic), t.Position) {
		// It was admitted when it was prepared, so a draining group takes it as it takes a retry.
		if err := s.applySend(FromConsumer, r.Rest(), in, outcome); err != nil || outcome.Refusal != nil {
			return err
		}
	}
	s.endTransaction(t)
	for _, twin := range slices.Clone(s.transactions.twins[t.likeness]) {
		switch verdict {
		case Committed: // an application may send one message in two transactions, and commit each
			twin.twinPublished = true
			s.transactions.unsaved[twin] = struct{}{}
		case CommittedWhenAsked:
			s.endTransaction(twin)
		}
	}
	return r.Err()
}

func (s *Store) applyCheck(r *codec.Reader) {
	t, nextAt, asked := s.transactions.open[Position(r.Uint())], r.Int(), r.Bool()
	if t == nil {
		return
	}
	if s.orphaned([]byte(t.Topic), t.Position) {
		s.endTransaction(t)
		return
	}
	if t.CheckAt = nextAt; asked {
		t.Checks++
	}
	heap.Fix(&s.transactions.byCheck, t.heapIndex)
	s.transactions.unsaved[t] = struct{}{}
}

// Prepared returns the send that would publish an undecided transaction, or ErrNoMessage.
// Its bytes must not be changed. It may read the disk.
func (s *Store) Prepared(position Position) (*Send, error) {
	contents, err := s.preparedContents(position)
	if err != nil {
		return nil, err
	}
	return OpenParcel(contents)
}
