package store

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/millrace/millrace/dataplane/codec"
)

// Limits on leases.
const (
	// MaxLeases is how many messages of a topic one group may have without an ack.
	// Beyond it the group gets only those, until it acks some.
	MaxLeases = 250_000
	// maxAllLeases bounds the memory of all groups together. Each still gets minLeases.
	maxAllLeases, minLeases = 1_000_000, 1000
	// MaxLanes is how many different filters one group may use on a topic.
	MaxLanes = 64
)

// ErrTooManyFilters refuses one more.
var ErrTooManyFilters = fmt.Errorf("the group has reached its limit of %d different filters on the topic", MaxLanes)

// Place is where a message is within its topic.
type Place struct {
	Queue  int
	Offset Offset
}

func (p Place) compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Queue, other.Queue), cmp.Compare(p.Offset, other.Offset))
}

// book is what a subscription has handed out by lease. The subscription's cursors follow
// it, at the first message that is not acked.
type book struct {
	sub *subscription
	// A Lease that was planned on another version takes nothing.
	version   version
	lanes     []*lane
	consumers map[string]*consumer
	leases    leaseTable
	// loose has the leases that no consumer holds, by when they are free.
	loose  leasesByFreeAt
	queues []queueLeases

	unsavedConsumers []*consumer
}

// version counts the changes to a book's lanes. Each record of a Round expects one more sweep than
// the last, so no other change may count as a sweep: a record would pass over the messages of a stale one.
type version struct{ upsets, sweeps uint64 }

func (v version) encode(w codec.Writer) codec.Writer { return w.Uint(v.upsets).Uint(v.sweeps) }

func decodeVersion(r *codec.Reader) version { return version{upsets: r.Uint(), sweeps: r.Uint()} }

type queueLeases struct {
	// logged has those whose message is still read from the queue, by offset.
	logged  leasesByOffset
	shelved int
}

// lease is a message that has been handed out and not acked. A named consumer holds it
// until that falls silent. Otherwise it is free for any consumer from freeAt on.
type lease struct {
	Place
	holder           *consumer
	sequence         Sequence
	leasedAt, freeAt int64
	// failures counts the timed leases on it that ran out.
	failures int32
	// shelved is set once the message has a copy that outlives its queue's.
	shelved bool

	ended     bool
	block     *leaseBlock
	looseSlot int32
	// unwanted has a bit for each lane whose filter is known to reject it. It only saves reads.
	unwanted atomic.Uint64
}

// lane is how far the members with one filter have got. A message goes to the first lane
// that reaches and wants it, so members with different filters neither lose nor repeat any.
type lane struct {
	filter Filter
	seenAt int64
	// next has the first offset that the lane has not examined in each queue, or notBegun.
	next []Offset
	// covered is set if another lane wants all that this one does, so it need not be waited for.
	covered bool
}

const notBegun Offset = -1

func (l *lane) nextIn(queue int) Offset {
	if queue < len(l.next) {
		return l.next[queue]
	}
	return notBegun
}

func (l *lane) setNext(queue int, next Offset) {
	for len(l.next) <= queue {
		l.next = append(l.next, notBegun)
	}
	l.next[queue] = next
}

func (s *Store) openBook(sub *subscription) *book {
	if sub.book == nil {
		sub.book = &book{sub: sub, consumers: map[string]*consumer{}, leases: leaseTable{blocks: map[Place]*leaseBlock{}}}
		// Above any version of an earlier book of that name, since an entry makes fewer upsets than this.
		sub.book.version.upsets = s.applied.Index << 20
		s.books[sub.book] = struct{}{}
	}
	return sub.book
}

// book returns nil unless the group has leased from the topic.
func (s *Store) book(topic, group string) *book {
	if sub := s.subscriptions[topic][group]; sub != nil {
		return sub.book
	}
	return nil
}

func (b *book) queue(index int) *queueLeases {
	for len(b.queues) <= index {
		b.queues = append(b.queues, queueLeases{})
	}
	return &b.queues[index]
}

func (b *book) laneOf(filter Filter) int {
	return slices.IndexFunc(b.lanes, func(l *lane) bool { return l.filter.Equal(filter) })
}

func (b *book) setLanes(lanes []*lane) {
	b.lanes = lanes
	b.version.upsets++
	for i, l := range lanes {
		l.covered = false
		for j, other := range lanes {
			l.covered = l.covered || i != j && other.filter.Covers(l.filter) && (j < i || !l.filter.Covers(other.filter))
		}
	}
	for l := range b.leases.all() {
		l.unwanted.Store(0)
	}
}

// dropAbandoned forgets the lanes that have stood still while another went on. Without
// this, not even a reset would free a group of a filter that it has given up.
func (b *book) dropAbandoned() {
	b.setLanes(slices.DeleteFunc(slices.Clone(b.lanes), func(l *lane) bool {
		return slices.ContainsFunc(b.lanes, func(other *lane) bool {
			return other.seenAt-l.seenAt > absenceMillis && slices.Compare(other.next, l.next) > 0
		})
	}))
}

// swept returns the offset before which every lane has examined a queue, or notBegun.
func (b *book) swept(queue int) Offset {
	low, found := notBegun, false
	for _, l := range b.lanes {
		if next := l.nextIn(queue); !l.covered && (!found || next < low) {
			low, found = next, true
		}
	}
	return low
}

// heldFrom returns the first offset of a queue that the group still needs.
func (sub *subscription) heldFrom(queue int) Offset {
	from := sub.cursor(queue).Offset
	if b := sub.book; b != nil && queue < len(b.queues) && b.queues[queue].logged.Len() > 0 {
		from = min(from, b.queues[queue].logged.first().Offset)
	}
	return from
}

// advance moves the subscription's cursor up to the first message that is not acked.
func (s *Store) advance(b *book, queue int) {
	done := b.swept(queue)
	if logged := &b.queue(queue).logged; logged.Len() > 0 {
		done = min(done, logged.first().Offset)
	}
	if done >= b.sub.cursor(queue).Offset {
		b.sub.setCursor(queue, done)
	}
	s.unsaved.subscriptions[b.sub] = struct{}{}
}

func (s *Store) addLease(b *book, l *lease) {
	b.leases.put(l)
	if in := b.queue(l.Queue); l.shelved {
		in.shelved++
	} else {
		in.logged.add(l)
	}
	s.leaseCount++
}

// endLease is for one that is no longer in a pull log. The caller advances its queue.
func (s *Store) endLease(b *book, l *lease) {
	if l.holder == nil {
		b.loose.remove(l)
	}
	if in := b.queue(l.Queue); l.shelved {
		in.shelved--
		s.unsaved.delete(b.placeKey(keyShelf, l.Place))
	} else {
		in.logged.remove(l)
	}
	b.leases.remove(l)
	s.leaseCount--
	l.ended = true
	s.touchLease(b, l)
}

// dropLease ends a lease that was not acked. A pull log has no holes, so its holder loses all it has.
func (s *Store) dropLease(b *book, l *lease) {
	if l.holder != nil {
		s.takeBack(b, l.holder, len(l.holder.log))
	}
	s.endLease(b, l)
}

// passLeases ends the leases on the messages that the group has consumed by offset instead.
func (s *Store) passLeases(b *book, queue int, before Offset, effects *Effects) {
	for logged := &b.queue(queue).logged; logged.Len() > 0 && logged.first().Offset < before; {
		if logged.first().holder != nil {
			effects.free(b)
		}
		s.dropLease(b, logged.first())
	}
}

// resetLeases makes the group begin a queue afresh, at the subscription's cursor.
func (s *Store) resetLeases(sub *subscription, queue int) {
	b := sub.book
	if b == nil {
		return
	}
	for l := range b.leases.all() {
		if l.Queue == queue {
			s.dropLease(b, l)
		}
	}
	for _, l := range b.lanes {
		l.setNext(queue, notBegun)
	}
	b.version.upsets++
	s.unsaved.subscriptions[sub] = struct{}{}
}

// Leases is how far a group that consumes by lease has got in a queue.
type Leases struct {
	// Next is the first offset that has not been handed out. Unacked messages lie before it.
	Next    Offset
	Unacked int
}

func (sub *subscription) leases(queue int) Leases {
	l := Leases{Next: sub.cursor(queue).Offset}
	if b := sub.book; b != nil && queue >= 0 {
		l.Next = max(l.Next, b.swept(queue))
		if queue < len(b.queues) {
			l.Unacked = b.queues[queue].logged.Len() + b.queues[queue].shelved
		}
	}
	return l
}
