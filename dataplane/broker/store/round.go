package store

import (
	"errors"
	"math"
	"math/bits"
	"slices"
)

// These bound the work of one Round, so that other groups get their turns.
const (
	maxRoundAgain = 4096
	// examineBytes is what it counts as to look at an entry of the consumer log, and lease it.
	examineBytes = 256
)

// Round chooses messages for some of the consumers of one group, away from the commit loop.
// Each choice builds on the one before, so its records must be submitted in order, and
// applied before the group's next Round begins. One goroutine may use it.
type Round struct {
	store        *Store
	topic, group string
	// now and staleBefore are in Unix milliseconds. A sighting from before staleBefore is logged again.
	now, staleBefore int64

	book    *book
	version version
	// room is how many more leases the group may have, and work how many bytes the round has read.
	room, work, maxBytes int
	queues               []span
	cursors              []Offset
	lanes                []*laneView
	// taken are the free leases that have been chosen, and served the named consumers that have a record.
	taken  map[*lease]struct{}
	served map[string]struct{}
}

// laneView is a lane as it will be once the round's records are applied.
type laneView struct {
	lane
	bit uint64
	// free are the leases that it has yet to consider, and begun the queues whose start is to be recorded.
	free          []*lease
	begun         []int
	prepared, dry bool
}

// NewRound reads no disk. The round stops once it has done about as much work as reading maxBytes.
func (s *Store) NewRound(of Reading, nowMillis, staleBefore int64, maxBytes int) *Round {
	topic, group := of.Topic, of.Group
	r := &Round{
		store: s, topic: topic, group: group, now: nowMillis, staleBefore: staleBefore, maxBytes: maxBytes,
		taken: map[*lease]struct{}{}, served: map[string]struct{}{},
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if r.book = s.book(topic, group); r.book == nil {
		return r
	}
	r.version, r.room = r.book.version, s.leaseRoom(r.book)
	if t := s.topics[topic]; t != nil {
		for i, q := range t.queues {
			r.queues, r.cursors = append(r.queues, span{queue: q, Bounds: q.bounds()}), append(r.cursors, r.book.sub.cursor(i).Offset)
		}
	}
	for i, l := range r.book.lanes {
		r.lanes = append(r.lanes, &laneView{lane: lane{filter: l.filter, seenAt: l.seenAt, next: slices.Clone(l.next)}, bit: 1 << i})
	}
	return r
}

// Spent reports whether the round has done its share of work.
func (r *Round) Spent() bool { return r.work >= r.maxBytes }

// Choice is a Round's answer to one Want.
type Choice struct {
	// Record is nil if there is nothing to write.
	Record *Lease
	// Dry is set if there is nothing for the consumer now, and nothing more to examine.
	Dry bool
}

// Choose reads the disk, using page's memory. After an error the round must be dropped.
func (r *Round) Choose(w *Want, page *Page) (Choice, error) {
	if _, served := r.served[w.Consumer]; served {
		return Choice{}, nil
	}
	record := &Lease{Want: *w, version: r.version}
	i := slices.IndexFunc(r.lanes, func(l *laneView) bool { return l.filter.Equal(w.Filter) })
	if i < 0 {
		return Choice{Record: record}, nil
	}
	lane := r.lanes[i]
	owed, stale := r.standing(w)
	if !owed && !lane.dry {
		if err := r.fill(lane, record, page); err != nil {
			return Choice{}, err
		}
	}
	gives := owed || len(record.again)+len(record.fresh) > 0
	choice := Choice{Dry: lane.dry && !gives}
	if gives || len(record.swept)+len(record.orphans) > 0 || stale || lane.seenAt < r.staleBefore {
		choice.Record, lane.seenAt = record, r.now
	}
	if gives && w.Consumer != "" {
		r.served[w.Consumer] = struct{}{}
	}
	return choice, nil
}

// Sight is Choose for a consumer that may take nothing now. It returns the record, if one is
// needed, that subscribes its group and keeps it live.
func (r *Round) Sight(w Want) *Lease {
	if slices.ContainsFunc(r.lanes, func(l *laneView) bool { return l.filter.Equal(w.Filter) && l.seenAt >= r.staleBefore }) {
		return nil
	}
	w.MaxMessages = 0
	return &Lease{Want: w}
}

// standing reports whether a named consumer is owed a resend, and whether it needs a record anyway.
func (r *Round) standing(w *Want) (owed, stale bool) {
	if w.Consumer == "" {
		return false, false
	}
	r.store.mu.RLock()
	defer r.store.mu.RUnlock()
	c := r.book.consumers[w.Consumer]
	if c == nil {
		return false, true
	}
	c.heardAt.Store(r.now)
	return len(c.unreceived(w.Last)) > 0, c.seenAt < r.staleBefore || min(w.Last, maxSequence) > c.pulled
}

// budget is what a consumer can still take.
type budget struct{ messages, bytes int }

func (b budget) spent() bool { return b.messages <= 0 || b.bytes <= 0 }

func (r *Round) fill(lane *laneView, record *Lease, page *Page) error {
	if err := r.prepare(lane); err != nil {
		return err
	}
	left := budget{record.MaxMessages, max(record.MaxBytes, 1)}
	if err := r.takeFree(lane, record, &left, page); err != nil {
		return err
	}
	lane.dry = len(lane.free) == 0
	for n := range r.queues {
		// The version moves with each record, so the queues take turns to be first.
		queue := (n + int(r.version.sweeps%uint64(len(r.queues)))) % len(r.queues)
		from := lane.next[queue]
		for r.room > 0 && !left.spent() && !r.Spent() && lane.next[queue] < r.queues[queue].Next {
			if err := r.sweep(lane, queue, record, &left, page); err != nil {
				return err
			}
		}
		if lane.next[queue] > from {
			record.swept = append(record.swept, Place{Queue: queue, Offset: lane.next[queue]})
		}
		lane.dry = lane.dry && (r.room <= 0 || lane.next[queue] >= r.queues[queue].Next)
	}
	for _, queue := range lane.begun {
		record.swept = append(record.swept, Place{Queue: queue, Offset: lane.next[queue]})
	}
	if lane.begun = nil; len(record.swept) > 0 {
		r.version.sweeps++
	}
	return nil
}

// prepare finds where a lane goes on in each queue, and the free leases that it may want.
func (r *Round) prepare(lane *laneView) error {
	if lane.prepared {
		return nil
	}
	lane.prepared = true
	for i, q := range r.queues {
		next := lane.nextIn(i)
		if next == notBegun {
			cursor, known, err := r.store.Resume(r.group, QueueName{Topic: r.topic, Queue: i})
			if err != nil {
				return err
			}
			if next = cursor.Offset; !known {
				next = q.Next
			}
			lane.begun = append(lane.begun, i)
		}
		lane.setNext(i, max(next, r.cursors[i], q.Min))
	}
	r.store.mu.RLock()
	r.book.loose.walk(0, func(l *lease) bool {
		if l.freeAt > r.now || len(lane.free) == maxRoundAgain {
			return false
		}
		if l.unwanted.Load()&lane.bit == 0 {
			lane.free = append(lane.free, l)
		}
		return true
	})
	r.store.mu.RUnlock()
	slices.SortFunc(lane.free, func(a, b *lease) int { return a.compare(b.Place) })
	return nil
}

// takeFree chooses among the messages that have come back. They may have been another lane's.
func (r *Round) takeFree(lane *laneView, record *Lease, left *budget, page *Page) error {
	for ; len(lane.free) > 0 && !left.spent() && !r.Spent(); lane.free = lane.free[1:] {
		l := lane.free[0]
		if _, taken := r.taken[l]; taken {
			continue
		}
		page.buf = page.buf[:0]
		switch err := r.store.readLeased(r.book, []granted{{Place: l.Place}}, page); {
		case errors.Is(err, ErrExpired):
			record.again = append(record.again, l.Place) // so that there is a record, which ends the lease
		case err != nil:
			return err
		case lane.filter.Matches(&page.Messages[0].Message):
			record.again, r.taken[l] = append(record.again, l.Place), struct{}{}
			left.messages, left.bytes = left.messages-1, left.bytes-page.Messages[0].Size()
		case r.reject(lane, l):
			record.orphans = append(record.orphans, l.Place)
		}
		r.work += len(page.buf) + 8*examineBytes
	}
	return nil
}

// reject notes that a lane does not want a message, and reports whether none does.
func (r *Round) reject(lane *laneView, l *lease) bool {
	r.store.mu.RLock()
	defer r.store.mu.RUnlock()
	return r.book.version.upsets == r.version.upsets && bits.OnesCount64(l.unwanted.Or(lane.bit)|lane.bit) == len(r.lanes)
}

// sweep chooses new messages from one queue. It reads no bodies unless a filter needs them.
func (r *Round) sweep(lane *laneView, queue int, record *Lease, left *budget, page *Page) error {
	q := r.queues[queue]
	query := Query{From: q.queue.name(), Offset: lane.next[queue], Filter: lane.filter, MaxMessages: min(left.messages, r.room), MaxBytes: left.bytes}
	page.empty()
	page.Bounds, page.Next = q.Bounds, query.Offset
	if err := r.store.choose(q.queue, query, page); err != nil {
		return err
	}
	take := func(offset Offset, size int) {
		record.fresh = append(record.fresh, Place{Queue: queue, Offset: offset})
		r.room, left.messages, left.bytes = r.room-1, left.messages-1, left.bytes-size
	}
	ahead := slices.ContainsFunc(r.lanes, func(other *laneView) bool { return other.nextIn(queue) > query.Offset })
	record.fresh = slices.Grow(record.fresh, len(page.chosen))
	if !ahead && lane.filter.Equal(Filter{}) {
		for _, chosen := range page.chosen {
			take(chosen.offset, int(chosen.size))
		}
	} else if err := r.store.fetch(q.queue, lane.filter, page); err != nil && len(page.Messages) == 0 {
		return err
	}
	for i := range page.Messages {
		m := &page.Messages[i]
		if !slices.ContainsFunc(r.lanes, func(other *laneView) bool { return other.nextIn(queue) > m.Offset && other.filter.Matches(&m.Message) }) {
			take(m.Offset, m.Size())
		}
	}
	lane.next[queue] = page.Next
	r.work += page.ReadBytes() + examineBytes*int(q.queue.count(query.Offset, page.Next))
	return nil
}

// NextFree returns when the next timed lease ends, in Unix milliseconds, if one will.
func (r *Round) NextFree() (int64, bool) {
	next := int64(math.MaxInt64)
	if r.book != nil {
		r.store.mu.RLock()
		defer r.store.mu.RUnlock()
		r.book.loose.walk(0, func(l *lease) bool {
			if l.freeAt > r.now {
				next = min(next, l.freeAt)
			}
			return l.freeAt <= r.now
		})
	}
	return next, next < math.MaxInt64
}
