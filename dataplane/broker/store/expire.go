package store

import (
	"maps"
	"slices"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/wal"
)

// Expire raises the min offsets of queues, and forgets long-silent subscriptions.
// Apply holds each queue back for whoever needs it then, so a plan that has gone
// stale deletes nothing that it should not.
type Expire struct {
	// liveSince and forgetBefore are compared with when a subscription was seen.
	liveSince, forgetBefore int64
	mins                    []newMin
}

type newMin struct {
	topic  topicID
	queue  uint16
	offset Offset
}

func (Expire) kind() recordKind { return kindExpire }

func (e Expire) encode(w codec.Writer) codec.Writer {
	w = w.Int(e.liveSince).Int(e.forgetBefore)
	for _, m := range e.mins {
		w = w.Uint(uint64(m.topic)).Uint(uint64(m.queue)).Int(int64(m.offset))
	}
	return w
}

func decodeExpire(r *codec.Reader) Expire {
	e := Expire{liveSince: r.Int(), forgetBefore: r.Int()}
	for r.More() {
		e.mins = append(e.mins, newMin{topic: topicID(r.Uint()), queue: uint16(r.Uint()), offset: Offset(r.Int())})
	}
	return e
}

func (s *Store) applyExpire(e Expire) {
	for _, m := range e.mins {
		if q, err := s.queueByID(m.topic, int(m.queue)); err == nil {
			s.raiseMin(q, min(m.offset, s.holdOn(q, e.liveSince).from))
		}
	}
	for _, sub := range s.forgettable(e.liveSince, e.forgetBefore) {
		s.removeSubscription(sub)
	}
	s.forgetDeparted(e.liveSince)
}

func (s *Store) forgettable(liveSince, forgetBefore int64) (silent []*subscription) {
	for _, byGroup := range s.subscriptions {
		for _, sub := range byGroup {
			if sub.seenAt < forgetBefore || sub.Broadcast && sub.seenAt < liveSince {
				silent = append(silent, sub)
			}
		}
	}
	return silent
}

// hold is the part of a queue that must not be deleted, however old.
type hold struct {
	from Offset
	// group is the live group that is furthest behind, if there is any live group.
	group string
}

func (s *Store) holdOn(q *queue, liveSince int64) hold {
	if q.topic.spec.DeadLetters {
		return hold{from: q.min}
	}
	h := hold{from: q.next}
	for _, sub := range s.subscriptions[q.topic.name] {
		if offset := max(min(sub.heldFrom(int(q.index)), s.owedFrom(sub, int(q.index), liveSince)), q.min); sub.seenAt >= liveSince && offset <= h.from {
			h = hold{from: offset, group: sub.Group}
		}
	}
	return h
}

// Horizon says what may expire. Times are in Unix milliseconds.
type Horizon struct {
	// StoredBefore ends the retention time.
	StoredBefore int64
	// ConsumedBefore, if set, lets messages before it go early once every live
	// group has consumed them. A topic with no live group has not been consumed.
	ConsumedBefore wal.Address
	// A subscription is live if it was seen since LiveSince, and is forgotten if
	// it was last seen before ForgetBefore.
	LiveSince, ForgetBefore int64
}

// Plan is the result of PlanExpiry.
type Plan struct {
	// Expire is nil if nothing is to be done.
	Expire *Expire
	// Messages is how many will go, Early of them before their retention time is over.
	Messages, Early int64
	// Frontier is the address before which, after Expire, only held messages remain.
	Frontier wal.Address
	// blocked are the parts of queues that would go if no group held them.
	blocked []span
	// OldestStoredAt is of the oldest message before Expire, and 0 if there is none.
	OldestStoredAt int64
}

// PlanExpiry works out, away from the commit loop, what has expired.
func (s *Store) PlanExpiry(h Horizon) (Plan, error) {
	plan := Plan{Frontier: s.Applied().Record}
	expire := Expire{liveSince: h.LiveSince, forgetBefore: h.ForgetBefore}
	for _, q := range s.allQueues() {
		s.mu.RLock()
		bounds, held := q.bounds(), s.holdOn(q, h.LiveSince)
		s.mu.RUnlock()
		fresh, err := s.firstReaching(q, bounds, func(r ref) bool { return r.storedAt >= h.StoredBefore })
		if err != nil {
			return Plan{}, err
		}
		if bounds.Min < bounds.Next && (plan.OldestStoredAt == 0 || q.oldest.storedAt < plan.OldestStoredAt) {
			plan.OldestStoredAt = q.oldest.storedAt
		}
		if fresh.offset < bounds.Next {
			plan.Frontier = min(plan.Frontier, fresh.at)
		}
		kept := fresh
		if h.ConsumedBefore > 0 && held.group != "" {
			kept, err = s.firstReaching(q, bounds, func(r ref) bool { return r.offset >= fresh.offset && r.at >= h.ConsumedBefore })
			if err != nil {
				return Plan{}, err
			}
		}
		if held.group != "" && held.from < kept.offset {
			plan.blocked = append(plan.blocked, span{queue: q, Bounds: Bounds{Min: held.from, Next: kept.offset}})
		}
		if offset := min(kept.offset, held.from); offset > bounds.Min {
			expire.mins = append(expire.mins, newMin{topic: q.topic.id, queue: q.index, offset: offset})
			plan.Messages += q.count(bounds.Min, offset)
			plan.Early += q.count(fresh.offset, offset)
		}
	}
	plan.Frontier = max(plan.Frontier, h.ConsumedBefore, s.Vacated())
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(expire.mins) > 0 || len(s.forgettable(h.LiveSince, h.ForgetBefore)) > 0 || s.anyDeparted(h.LiveSince) {
		plan.Expire = &expire
	}
	return plan, nil
}

// allQueues lists the queues in the order of their keys.
func (s *Store) allQueues() (queues []*queue) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, id := range slices.Sorted(maps.Keys(s.topicsByID)) {
		queues = append(queues, s.topicsByID[id].queues...)
	}
	return queues
}

// firstReaching is search for the goroutine that expires: it reads nothing when
// the oldest message has reached the point, as is usual. If no message has, the
// result has only an offset, bounds.Next.
func (s *Store) firstReaching(q *queue, bounds Bounds, reached func(ref) bool) (found ref, err error) {
	if bounds.Min == bounds.Next {
		return ref{offset: bounds.Next}, nil
	}
	if q.oldest.position == 0 || q.oldest.offset != bounds.Min {
		if q.oldest, err = s.readRef(q, bounds.Min); err != nil {
			return ref{}, err
		}
	}
	if reached(q.oldest) {
		return q.oldest, nil
	}
	offset, err := s.search(q, bounds, reached)
	if err != nil || offset == bounds.Next {
		return ref{offset: offset}, err
	}
	return s.readRef(q, offset)
}

// bytesBetween returns the size of the messages in [from, to).
func (s *Store) bytesBetween(q *queue, from, to Offset) (int64, error) {
	if from >= to {
		return 0, nil
	}
	first, err := s.readRef(q, from)
	if err != nil {
		return 0, err
	}
	last, err := s.readRef(q, to-1)
	return last.bytesBefore + int64(last.size) - first.bytesBefore, err
}

// Backlog is what a topic keeps on the disk because it has not been consumed.
type Backlog struct {
	Topic string
	Bytes int64
	// Group is the live group that is furthest behind, if there is one.
	Group string
}

// Backlogs lists the topics that have one.
func (s *Store) Backlogs(liveSince int64) (backlogs []Backlog, err error) {
	var largest int64
	for _, q := range s.allQueues() {
		s.mu.RLock()
		bounds, held := q.bounds(), s.holdOn(q, liveSince)
		s.mu.RUnlock()
		if held.group == "" {
			held.from = bounds.Min
		}
		size, err := s.bytesBetween(q, held.from, bounds.Next)
		if err != nil {
			return nil, err
		}
		if size == 0 {
			continue
		}
		if n := len(backlogs); n == 0 || backlogs[n-1].Topic != q.topic.name {
			backlogs, largest = append(backlogs, Backlog{Topic: q.topic.name}), 0
		}
		b := &backlogs[len(backlogs)-1]
		if b.Bytes += size; size > largest {
			b.Group, largest = held.group, size
		}
	}
	return backlogs, nil
}
