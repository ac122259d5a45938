package store

import (
	"fmt"
	"sync/atomic"

	"github.com/millrace/millrace/dataplane/codec"
)

// MaxSubscriptions counts pairs of a topic and a group.
const MaxSubscriptions = 500_000

// ErrTooManySubscriptions refuses one more.
var ErrTooManySubscriptions = fmt.Errorf("the broker has reached its limit of %d subscriptions", MaxSubscriptions)

// youngBytes is how much the broker may take after a queue's first message before
// new groups that ask for the latest messages stop getting the whole queue.
// Applications count on that when their producer starts before their consumer.
const youngBytes = 4 << 30

// Start is where a new subscription begins.
type Start uint8

// The places to begin.
const (
	// StartChosen leaves it to the consumer, for example to seek by time.
	StartChosen Start = iota
	StartEarliest
	// StartLatest is the end of each queue when the group subscribed, or the start of a young queue.
	StartLatest
	// StartUnstated is for a consumer that has not said, as if it had not subscribed:
	// it begins at the start of a young queue, and chooses in an old one.
	StartUnstated
	// StartEnd is the end of each queue when the group subscribed, however young that is.
	StartEnd
)

// byTime reports whether the start depends on when the group subscribed.
func (s Start) byTime() bool { return s == StartLatest || s == StartEnd }

// Selector is a filter as the consumer wrote it. The store only remembers it.
type Selector struct {
	Language, Expression string
}

// Subscribe says that a group consumes a topic, and has been seen now.
type Subscribe struct {
	Topic, Group string
	Selector     Selector
	// Start counts only the first time.
	Start Start
	// Broadcast marks a group that is one process. It is forgotten as soon as it is not live.
	Broadcast bool
}

func (Subscribe) kind() recordKind { return kindSubscribe }

func (c Subscribe) encode(w codec.Writer) codec.Writer {
	return w.Text(c.Topic).Text(c.Group).Text(c.Selector.Language).Text(c.Selector.Expression).Uint(uint64(c.Start)).Bool(c.Broadcast)
}

func decodeSubscribe(r *codec.Reader) Subscribe {
	return Subscribe{Topic: r.Text(), Group: r.Text(), Selector: Selector{Language: r.Text(), Expression: r.Text()}, Start: Start(r.Uint()), Broadcast: r.Bool()}
}

// Commit sets the next offset that a group will consume, and subscribes the group
// if need be. The offset may move backwards.
type Commit struct {
	Group  string
	Queue  QueueName
	Offset Offset
	// Cohort is the committer's, if it has one.
	Cohort CohortID
}

func (Commit) kind() recordKind { return kindCommit }

func (c Commit) encode(w codec.Writer) codec.Writer {
	return w.Text(c.Group).Text(c.Queue.Topic).Int(int64(c.Queue.Queue)).Int(int64(c.Offset)).Uint(uint64(c.Cohort))
}

func decodeCommit(r *codec.Reader) Commit {
	return Commit{Group: r.Text(), Queue: QueueName{Topic: r.Text(), Queue: int(r.Int())}, Offset: Offset(r.Int()), Cohort: CohortID(r.Uint())}
}

// Cursor is a group's place in one queue.
type Cursor struct {
	Offset Offset
	// Committed is false while Offset is only where the subscription began.
	Committed bool
	// Reset is set from an administrator's Reset until a consumer has gone there.
	Reset bool
}

type subscription struct {
	Subscribe
	seenAt int64
	// retired is set from the deletion of its group until it is seen again.
	retired bool
	// cursors may be shorter than the topic's queues; the rest are at offset 0.
	cursors []Cursor
	tracks  []*track
	// book is nil until the group takes a lease.
	book *book
	// waiting only saves reads, and is not replicated.
	waiting atomic.Pointer[waitMark]
}

func (sub *subscription) setCursor(queue int, offset Offset) {
	sub.cursors = append(sub.cursors, make([]Cursor, max(queue+1-len(sub.cursors), 0))...)
	sub.cursors[queue] = Cursor{Offset: offset, Committed: true}
}

func (sub *subscription) cursor(queue int) Cursor {
	if queue < 0 || queue >= len(sub.cursors) {
		return Cursor{}
	}
	return sub.cursors[queue]
}

func (sub *subscription) key() []byte {
	return codec.Writer{keySubscription}.Text(sub.Topic).Text(sub.Group)
}

func (sub *subscription) encodeState() []byte {
	w := sub.encode(nil).Int(sub.seenAt).Bool(sub.retired)
	w = sub.encodeTracks(w)
	for _, c := range sub.cursors {
		w = w.Int(int64(c.Offset)).Bool(c.Committed).Bool(c.Reset)
	}
	return w
}

func (s *Store) loadSubscription(r *codec.Reader) {
	sub := &subscription{Subscribe: decodeSubscribe(r), seenAt: r.Int(), retired: r.Bool()}
	sub.tracks = decodeTracks(r)
	for r.More() {
		sub.cursors = append(sub.cursors, Cursor{Offset: Offset(r.Int()), Committed: r.Bool(), Reset: r.Bool()})
	}
	s.addSubscription(sub)
}

func (s *Store) addSubscription(sub *subscription) {
	if s.subscriptions[sub.Topic] == nil {
		s.subscriptions[sub.Topic] = map[string]*subscription{}
	}
	s.subscriptions[sub.Topic][sub.Group] = sub
	s.subscriptionCount++
	s.topicsByGroup.add(sub)
}

func (s *Store) removeSubscription(sub *subscription) {
	if delete(s.subscriptions[sub.Topic], sub.Group); len(s.subscriptions[sub.Topic]) == 0 {
		delete(s.subscriptions, sub.Topic)
	}
	s.subscriptionCount--
	s.topicsByGroup.remove(sub)
	delete(s.unsaved.subscriptions, sub)
	s.unsaved.delete(sub.key())
	s.forgetShared(sub)
	if sub.book != nil {
		s.removeBook(sub.book)
	}
}

// see returns the subscription that c names, made if need be, and marks it as seen.
func (s *Store) see(c Subscribe, stamp int64) (*subscription, error) {
	sub := s.subscriptions[c.Topic][c.Group]
	if sub == nil {
		if s.subscriptionCount >= MaxSubscriptions {
			return nil, ErrTooManySubscriptions
		}
		sub = &subscription{Subscribe: c}
		// In a cluster another group may have seen it earlier, so resumeShared finds the start.
		if t := s.topics[c.Topic]; t != nil && c.Start.byTime() && !s.shared.enrolled() {
			for _, q := range t.queues {
				start := q.next
				if c.Start == StartLatest {
					start = s.latest(q)
				}
				sub.cursors = append(sub.cursors, Cursor{Offset: start})
			}
		}
		s.addSubscription(sub)
	}
	sub.retired, sub.seenAt, sub.Broadcast = false, max(sub.seenAt, stamp), sub.Broadcast || c.Broadcast
	s.unsaved.subscriptions[sub] = struct{}{}
	s.shareSighting(sub)
	return sub, nil
}

func (s *Store) latest(q *queue) Offset {
	// A restore raises the floor above the messages that are there.
	if (q.min == q.topic.floor || q.min == 0) && s.enqueuedBytes-q.bornAtBytes < youngBytes {
		return 0
	}
	return q.next
}

func (s *Store) applySubscribe(c Subscribe, stamp int64) error {
	sub, err := s.see(c, stamp)
	if err == nil {
		sub.Selector = c.Selector
	}
	return err
}

func (s *Store) applyCommit(c Commit, in applying) error {
	q, err := s.queue(c.Queue)
	if err != nil {
		return err
	}
	sub, err := s.see(Subscribe{Topic: c.Queue.Topic, Group: c.Group, Start: StartUnstated}, in.stamp)
	if err != nil || sub.cursorOf(c.Cohort, int(q.index)).Reset {
		return err
	}
	before := sub.cursor(int(q.index)).Offset
	sub.commit(c.Cohort, int(q.index), min(max(c.Offset, 0), q.next), in.stamp)
	after := sub.cursor(int(q.index)).Offset
	in.effects.ack(sub, int(q.index), max(before, q.min), after)
	if sub.book != nil && after > before {
		s.passLeases(sub.book, int(q.index), after, in.effects)
	}
	return nil
}

// Subscription is a group's standing with one topic.
type Subscription struct {
	Selector Selector
	// SeenAt is when the group last subscribed or committed, in Unix milliseconds.
	SeenAt int64
	// Retired is set while it only keeps the offsets of a deleted group.
	Retired bool
	// Cursor and Leases are for the queue that was asked about.
	Cursor Cursor
	Leases Leases
}

// Subscription returns a group's standing, if it is subscribed.
func (s *Store) Subscription(group string, name QueueName) (Subscription, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	sub := s.subscriptions[name.Topic][group]
	if sub == nil {
		return Subscription{}, false
	}
	return Subscription{Selector: sub.Selector, SeenAt: sub.seenAt, Retired: sub.retired, Cursor: sub.cursor(name.Queue), Leases: sub.leases(name.Queue)}, true
}

// Resume returns where a group goes on in a queue. If known is false, the consumer chooses.
func (s *Store) Resume(group string, name QueueName) (cursor Cursor, known bool, err error) {
	if cursor, known, err = s.resumeShared(group, name); known || err != nil {
		return cursor, known, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	q, err := s.queue(name)
	if err != nil {
		return Cursor{}, false, err
	}
	sub := s.subscriptions[name.Topic][group]
	if sub == nil || sub.Start == StartUnstated && !sub.cursor(name.Queue).Committed {
		return Cursor{Offset: min(q.topic.floor, q.min)}, s.latest(q) == 0, nil
	}
	cursor = sub.cursor(name.Queue)
	cursor.Offset = max(cursor.Offset, q.min)
	return cursor, cursor.Committed || sub.Start != StartChosen, nil
}
