package store

import (
	"cmp"
	"errors"
	"slices"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
)

// maxCountedTimers bounds the time that Remains takes.
const maxCountedTimers = 1_000_000

// ErrNotEmpty refuses a Leave.
var ErrNotEmpty = errors.New("a message has arrived since the group was found empty")

// Remains is what the store holds that somebody may still need.
type Remains struct {
	Unconsumed, DeadLetters int64
	// Timers stops counting at a million.
	Timers int64
	// Undecided transactions stay with the group that their producers know them by.
	Undecided int64
	// Holds are the parts of Unconsumed, the largest first. They overlap.
	Holds []Hold
	// AsOf is the position that the next message will get.
	AsOf Position
}

// Hold is what one live group has yet to consume of a topic, or all of it if Group is empty.
type Hold struct {
	Topic, Group string
	Messages     int64
}

// Remains takes time in proportion to the number of queues, subscriptions and timers.
func (s *Store) Remains(liveSince int64) (Remains, error) {
	s.mu.Lock()
	r := Remains{AsOf: s.nextPosition, Undecided: int64(len(s.transactions.open))}
	for _, t := range s.topics {
		s.countTopic(&r, t, liveSince)
	}
	err := s.save()
	snapshot := s.db.NewSnapshot()
	s.mu.Unlock()

	slices.SortFunc(r.Holds, func(a, b Hold) int {
		return cmp.Or(cmp.Compare(b.Messages, a.Messages), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Group, b.Group))
	})
	scanErr := kv.Scan(snapshot, []byte{keyTimer}, []byte{keyTimer + 1}, func(_, _ []byte) error {
		if r.Timers++; r.Timers == maxCountedTimers {
			return kv.ErrStop
		}
		return nil
	})
	return r, errors.Join(err, scanErr, snapshot.Close())
}

// Lag returns the largest hold of a live group.
func (s *Store) Lag(liveSince int64) (lag int64) {
	var r Remains
	s.mu.Lock()
	for _, t := range s.topics {
		s.countTopic(&r, t, liveSince)
	}
	s.mu.Unlock()
	for _, h := range r.Holds {
		if h.Group != "" {
			lag = max(lag, h.Messages)
		}
	}
	return lag
}

func (s *Store) countTopic(r *Remains, t *topic, liveSince int64) {
	var stored, held int64
	consumed := false
	for _, q := range t.queues {
		h := s.holdOn(q, liveSince)
		stored, held, consumed = stored+q.count(q.min, q.next)-int64(len(q.revived)), held+q.count(h.from, q.next), consumed || h.group != ""
	}
	for _, sub := range s.subscriptions[t.name] {
		if sub.seenAt >= liveSince {
			stored, held = stored+sub.shelved(), held+sub.shelved()
		}
	}
	switch {
	case stored == 0:
		return
	case t.spec.DeadLetters:
		r.DeadLetters += stored
		return
	case !consumed:
		r.Unconsumed, r.Holds = r.Unconsumed+stored, append(r.Holds, Hold{Topic: t.name, Messages: stored})
		return
	}
	r.Unconsumed += held
	for _, sub := range s.subscriptions[t.name] {
		h := Hold{Topic: t.name, Group: sub.Group}
		for i, q := range t.queues {
			leases := sub.leases(i)
			h.Messages += q.count(max(min(leases.Next, s.owedFrom(sub, i, liveSince)), q.min), q.next) + int64(leases.Unacked)
		}
		if h.Messages > 0 && sub.seenAt >= liveSince {
			r.Holds = append(r.Holds, h)
		}
	}
}

// Leave makes the group's own entry a tombstone, unless a message has been stored since Remains.
type Leave struct{ AsOf Position }

func (Leave) kind() recordKind                     { return kindLeave }
func (l Leave) encode(w codec.Writer) codec.Writer { return w.Uint(uint64(l.AsOf)) }

func (s *Store) applyLeave(asOf Position) error {
	if asOf != s.nextPosition {
		return ErrNotEmpty
	}
	if s.shared.enrolled() {
		s.absorbGroup(s.shared.self.Tombstone(s.clock))
	}
	return nil
}
