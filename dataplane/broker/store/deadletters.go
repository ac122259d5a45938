package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/dataplane/codec"
)

// maxRevived bounds the gaps in a queue of dead letters.
const maxRevived = 100_000

// Refusals that concern dead letters.
var (
	ErrNoDeadLetter   = errors.New("there is no such dead letter")
	errTooManyRevived = fmt.Errorf("%d dead letters have been sent again ahead of older ones: send the oldest first", maxRevived)
)

// Revive takes a dead letter off its topic and makes Send, both or neither.
type Revive struct {
	Topic  string
	Offset Offset
	Send   *Send
}

func (Revive) kind() recordKind { return kindRevive }

func (r Revive) encode(w codec.Writer) codec.Writer {
	return r.Send.encode(w.Text(r.Topic).Int(int64(r.Offset)))
}

func (s *Store) applyRevive(r *codec.Reader, in applying, outcome *Outcome) error {
	topic, offset := r.Text(), Offset(r.Int())
	if r.Err() != nil {
		return r.Err()
	}
	var q *queue
	if q, outcome.Refusal = s.findLetter(topic, offset); outcome.Refusal != nil {
		return nil
	}
	if err := s.applySend(FromConsumer, r.Rest(), in, outcome); err != nil || outcome.Refusal != nil {
		return err
	}
	s.dropLetter(q, offset)
	return nil
}

// Purge deletes a dead letter, and with AndOlder whatever is left up to its offset.
type Purge struct {
	Topic    string
	Offset   Offset
	AndOlder bool
}

func (Purge) kind() recordKind { return kindPurge }

func (p Purge) encode(w codec.Writer) codec.Writer {
	return w.Text(p.Topic).Int(int64(p.Offset)).Bool(p.AndOlder)
}

func (s *Store) applyPurge(p Purge) error {
	if !p.AndOlder {
		q, refusal := s.findLetter(p.Topic, p.Offset)
		if refusal == nil {
			s.dropLetter(q, p.Offset)
		}
		return refusal
	}
	q, err := s.queue(QueueName{Topic: p.Topic})
	if err != nil || !q.topic.spec.DeadLetters || p.Offset >= q.next {
		return ErrNoDeadLetter
	}
	s.raiseMin(q, p.Offset+1)
	return nil
}

// findLetter returns the queue of a dead letter that may be dropped.
func (s *Store) findLetter(topic string, offset Offset) (*queue, error) {
	switch q, err := s.queue(QueueName{Topic: topic}); {
	case err != nil || !q.topic.spec.DeadLetters || offset < q.min || offset >= q.next || q.pastGap(offset) != offset || q.isRevived(offset):
		return nil, ErrNoDeadLetter
	case offset > q.min && len(q.revived) >= maxRevived:
		return nil, errTooManyRevived
	default:
		return q, nil
	}
}

func (s *Store) dropLetter(q *queue, offset Offset) {
	i, _ := slices.BinarySearch(q.revived, offset)
	q.revived = slices.Insert(q.revived, i, offset)
	s.raiseMin(q, q.min)
}

// Letters returns the bounds of a topic of dead letters, and how many it holds.
func (s *Store) Letters(topic string) (Bounds, int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	q, err := s.queue(QueueName{Topic: topic})
	if err != nil {
		return Bounds{}, 0
	}
	return q.bounds(), q.held(q.min, q.next)
}

func (q *queue) isRevived(offset Offset) bool {
	_, found := slices.BinarySearch(q.revived, offset)
	return found
}

// raiseMin deletes all of a queue before an offset, and the revived dead letters that follow it.
func (s *Store) raiseMin(q *queue, offset Offset) {
	q.min = q.pastGap(max(q.min, offset))
	for ; len(q.revived) > 0 && q.revived[0] <= q.min; q.revived = q.revived[1:] {
		q.min = q.pastGap(max(q.min, q.revived[0]+1))
	}
	s.unsaved.touch(q)
}

// ReadDeadLetters is Read without those that have been sent again. It starts at the
// first that is left from the query's offset on, so an empty page is the last.
func (s *Store) ReadDeadLetters(query Query, page *Page) error {
	for {
		q, bounds, err := s.find(query.From)
		if err != nil {
			return err
		}
		query.Offset = min(max(query.Offset, bounds.Min), bounds.Next)
		if err := s.Read(query, page); err != nil {
			return err
		}
		s.mu.RLock()
		dead := q.topic.spec.DeadLetters
		page.Messages = slices.DeleteFunc(page.Messages, func(m Stored) bool { return q.isRevived(m.Offset) })
		s.mu.RUnlock()
		if !dead {
			return fmt.Errorf("%w: topic %q holds none", ErrNoDeadLetter, query.From.Topic)
		}
		if query.Offset = page.Next; len(page.Messages) > 0 || page.Next >= page.Bounds.Next {
			return nil
		}
	}
}
