package store

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
)

const (
	// LockMillis is how long a lock lasts unless it is renewed. Clients trust one for half of
	// that, and the other half covers the difference between two leaders' clocks.
	LockMillis = 60_000
	// MaxLocks counts pairs of a group and a queue.
	MaxLocks = 500_000
)

// ErrTooManyLocks refuses one more.
var ErrTooManyLocks = fmt.Errorf("the broker has reached its limit of %d queue locks", MaxLocks)

// Lock takes or renews, for one client of a group, each of the queues that no other client holds.
// Two hold one queue only if their cohorts have no tag in common, and so no message.
type Lock struct {
	Member
	// Cohort is 0 if it is not known.
	Cohort CohortID
	Queues []QueueName
	// Release gives the queues up instead.
	Release bool
}

func (Lock) kind() recordKind { return kindLock }

func (l Lock) encode(w codec.Writer) codec.Writer {
	w = w.Text(l.Group).Text(l.Client).Uint(uint64(l.Cohort)).Bool(l.Release)
	for _, q := range l.Queues {
		w = w.Text(q.Topic).Int(int64(q.Queue))
	}
	return w
}

// SweepLocks forgets the locks that have lapsed.
type SweepLocks struct{}

func (SweepLocks) kind() recordKind                   { return kindSweepLocks }
func (SweepLocks) encode(w codec.Writer) codec.Writer { return w }

type lockKey struct {
	group string
	QueueName
}

type holder struct {
	client    string
	cohort    CohortID
	renewedAt int64
}

// lapsed also ends a lock that a clock far ahead has stamped.
func (h holder) lapsed(now int64) bool { return max(now-h.renewedAt, h.renewedAt-now) > LockMillis }

func (s *Store) applyLock(r *codec.Reader, stamp int64) (refusal error) {
	group, asker, release := r.Text(), holder{client: r.Text(), cohort: CohortID(r.Uint()), renewedAt: stamp}, r.Bool()
	for r.More() {
		key := lockKey{group, QueueName{Topic: r.Text(), Queue: int(r.Int())}}
		if _, err := s.queue(key.QueueName); err != nil && s.locks[key] == nil {
			continue
		}
		if s.locks[key] == nil && len(s.locks) >= MaxLocks {
			refusal = ErrTooManyLocks
			continue
		}
		taker := asker
		holders := slices.DeleteFunc(s.locks[key], func(h holder) bool {
			if h.client == taker.client {
				taker.cohort = cmp.Or(taker.cohort, h.cohort)
			}
			return h.client == taker.client || h.lapsed(stamp)
		})
		sub := s.subscriptions[key.Topic][group]
		if !release && !slices.ContainsFunc(holders, func(h holder) bool { return !sub.apart(h.cohort, taker.cohort) }) {
			holders = append(holders, taker)
		}
		s.setHolders(key, holders)
	}
	return refusal
}

func (s *Store) applySweepLocks(stamp int64) {
	for key, holders := range s.locks {
		if !anyLive(holders, stamp) {
			s.setHolders(key, nil)
		}
	}
}

func anyLive(holders []holder, now int64) bool {
	return slices.ContainsFunc(holders, func(h holder) bool { return !h.lapsed(now) })
}

func (s *Store) setHolders(key lockKey, holders []holder) {
	saved := codec.Writer{keyLock}.Text(key.group).Text(key.Topic).Int(int64(key.Queue))
	if len(holders) == 0 {
		delete(s.locks, key)
		s.unsaved.delete(saved)
		return
	}
	var w codec.Writer
	for _, h := range holders {
		w = w.Text(h.client).Uint(uint64(h.cohort)).Int(h.renewedAt)
	}
	s.locks[key] = holders
	s.unsaved.set(saved, w)
}

func (s *Store) loadLocks() error {
	s.locks = map[lockKey][]holder{}
	return kv.Scan(s.db, []byte{keyLock}, []byte{keyLock + 1}, func(saved, value []byte) error {
		k, r := codec.NewReader(saved[1:]), codec.NewReader(value)
		key := lockKey{k.Text(), QueueName{Topic: k.Text(), Queue: int(k.Int())}}
		for r.More() {
			s.locks[key] = append(s.locks[key], holder{client: r.Text(), cohort: CohortID(r.Uint()), renewedAt: r.Int()})
		}
		return cmp.Or(k.Err(), r.Err())
	})
}

// Held returns the queues that a lock, which has just been applied, has got.
func (s *Store) Held(l Lock) []QueueName {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.DeleteFunc(slices.Clone(l.Queues), func(q QueueName) bool {
		return !slices.ContainsFunc(s.locks[lockKey{l.Group, q}], func(h holder) bool { return h.client == l.Client })
	})
}

// Ordered reports whether a group holds a lock on any queue of a topic.
func (s *Store) Ordered(group, topic string, nowMillis int64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	t := s.topics[topic]
	return t != nil && slices.ContainsFunc(t.queues, func(q *queue) bool { return anyLive(s.locks[lockKey{group, q.name()}], nowMillis) })
}

// HasLapsedLocks reports whether SweepLocks would do anything.
func (s *Store) HasLapsedLocks(nowMillis int64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, holders := range s.locks {
		if !anyLive(holders, nowMillis) {
			return true
		}
	}
	return false
}
