package store

import (
	"fmt"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/wal"
)

// Outcome is what became of one record.
type Outcome struct {
	// Refusal, if set, says why the record changed nothing.
	Refusal error

	// The rest describes a send. Its messages have consecutive offsets and
	// positions; a delayed one has no offset yet.
	Queue    int
	Offset   Offset
	Position Position
	Count    int
	// FirstID is a view of the entry's data.
	FirstID []byte

	// Grant is what a Lease has handed out, if anything. It is the caller's to keep.
	Grant *Grant
}

// Effects is what an entry did. Apply reuses its memory.
type Effects struct {
	// Outcomes has one element for each record.
	Outcomes []Outcome
	// Grown lists, once each, the queues that gained messages, or whose consumers an administrator's change concerns.
	Grown []QueueName
	// Freed lists the subscriptions that may have something to lease sooner than they had.
	Freed []Reading
	// Acked lists what groups have finished with.
	Acked []Acked
}

// Reading names a group's subscription to a topic.
type Reading struct{ Topic, Group string }

func (e *Effects) free(b *book) { e.Freed = append(e.Freed, Reading{b.sub.Topic, b.sub.Group}) }

// Apply changes the state by one committed entry. An error means that the entry
// is unreadable or the disk has failed, and the store cannot be used further.
func (s *Store) Apply(entry replica.Entry, effects *Effects) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	effects.Outcomes, effects.Grown, effects.Freed = effects.Outcomes[:0], effects.Grown[:0], effects.Freed[:0]
	effects.Acked = effects.Acked[:0]
	s.applied = entry.Applied
	if len(entry.Data) == 0 {
		return nil
	}
	if err := s.applyBatch(entry, effects); err != nil {
		s.unsaved.failure = fmt.Errorf("applying entry %d: %w", entry.Index, err)
		return s.unsaved.failure
	}
	if s.unsaved.large() {
		return s.save()
	}
	return nil
}

// applying is what a record may know of the entry around it.
type applying struct {
	stamp int64
	// end is the address that follows the record.
	end     wal.Address
	effects *Effects
}

// upTo is for a part of the record, which rest follows.
func (in applying) upTo(rest []byte) applying {
	in.end -= wal.Address(len(rest))
	return in
}

func (s *Store) applyBatch(entry replica.Entry, effects *Effects) error {
	stamp, records, err := openBatch(entry.Data)
	if err != nil {
		return err
	}
	s.clock = max(s.clock, stamp)
	for coldBytes := len(records); len(records) > 0; {
		if len(records) == coldBytes {
			coldBytes = s.warmQueues(records)
		}
		kind, fields, rest, err := cutRecord(records)
		if err != nil {
			return err
		}
		records = rest
		effects.Outcomes = append(effects.Outcomes, Outcome{})
		in := applying{stamp: stamp, end: entry.DataAt + wal.Address(len(entry.Data)-len(rest)), effects: effects}
		if err := s.applyRecord(kind, fields, in, &effects.Outcomes[len(effects.Outcomes)-1]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) applyRecord(kind recordKind, fields []byte, in applying, outcome *Outcome) error {
	r := codec.NewReader(fields)
	switch kind {
	case kindSend:
		return s.applySend(FromProducer, fields, in, outcome)
	case kindRetry:
		return s.applySend(FromConsumer, fields, in, outcome)
	case kindParcel:
		return s.applySend(FromGroup, fields, in, outcome)
	case kindEnrol:
		return s.applyEnrol(fields)
	case kindMerge:
		return s.applyMerge(fields, outcome, in.effects)
	case kindReceipt:
		s.applyReceipt(decodeReceipt(&r))
	case kindLeave:
		outcome.Refusal = s.applyLeave(Position(r.Uint()))
	case kindPutTopic, kindDeleteTopic, kindTimersSwept, kindPutGroup, kindDeleteGroup, kindReset, kindResetTaken, kindNote:
		outcome.Refusal = s.applyAdmin(kind, &r, in.effects)
	case kindPrepare:
		return s.applyPrepare(fields, in, outcome)
	case kindDecide:
		return s.applyDecide(fields, in, outcome)
	case kindCheck:
		s.applyCheck(&r)
	case kindLock:
		outcome.Refusal = s.applyLock(&r, in.stamp)
	case kindSweepLocks:
		s.applySweepLocks(in.stamp)
	case kindFiring:
		return s.applyFiring(&r, in, outcome)
	case kindRecall:
		outcome.Refusal = s.applyRecall(decodeRecalling(&r), in.stamp)
	case kindAttend:
		outcome.Refusal = s.applyAttend(decodeAttend(&r), in.stamp)
	case kindBarrier:
	case kindCreateTopic:
		_, outcome.Refusal = s.ensureTopic(r.Bytes(), decodeTopicSpec(&r))
	case kindSubscribe:
		outcome.Refusal = s.applySubscribe(decodeSubscribe(&r), in.stamp)
	case kindCommit:
		outcome.Refusal = s.applyCommit(decodeCommit(&r), in)
	case kindMember:
		outcome.Refusal = s.applyMembership(decodeMembership(&r))
	case kindExpire:
		s.applyExpire(decodeExpire(&r))
	case kindLease:
		outcome.Grant, outcome.Refusal = s.applyLease(decodeLease(&r), in)
	case kindAck:
		for r.More() {
			s.applyAck(Ack{Topic: r.Text(), Group: r.Text(), Places: decodePlaces(&r)}, in)
		}
	case kindAckRange:
		s.applyAckRange(decodeAckRange(&r), in)
	case kindExtend:
		outcome.Refusal = s.applyExtend(decodeExtend(&r), in)
	case kindEvict:
		s.applyEvict(decodeEvict(&r), in)
	case kindShelve:
		s.applyShelve(decodeShelve(&r))
	case kindPurge:
		outcome.Refusal = s.applyPurge(Purge{Topic: r.Text(), Offset: Offset(r.Int()), AndOlder: r.Bool()})
	case kindRevive:
		return s.applyRevive(&r, in, outcome)
	default:
		return fmt.Errorf("record kind %d is unknown to this release", kind)
	}
	return r.Err()
}
