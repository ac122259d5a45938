package broker

import (
	"errors"

	"github.com/millrace/millrace/dataplane/broker/store"
)

// Topic returns the spec of a topic, if it exists.
func (b *Broker) Topic(name string) (store.TopicSpec, bool) { return b.store.Topic(name) }

// confirmLead returns once all that was submitted before it is applied, and a majority has
// shown that no later leader has written anything, so that the state is not stale.
func (b *Broker) confirmLead() error {
	err := b.write(store.Barrier{})
	// On a full disk the barrier is refused. A lone voter has by then applied all before it, and has no rival.
	if errors.Is(err, ErrDiskFull) && len(b.view.Load().Members.Voters()) == 1 {
		return nil
	}
	return err
}

// CurrentBounds is Bounds for an answer that must not be stale. It waits for a commit.
func (b *Broker) CurrentBounds(queue store.QueueName) (store.Bounds, error) {
	if err := b.confirmLead(); err != nil {
		return store.Bounds{}, err
	}
	return b.store.Bounds(queue)
}

// Bounds returns the offsets that a queue holds, as far as this member knows.
func (b *Broker) Bounds(queue store.QueueName) (store.Bounds, error) { return b.store.Bounds(queue) }

// OffsetAt returns the first offset stored at or after a time in Unix milliseconds,
// or else the queue's next. It waits for a commit, and reads the disk.
func (b *Broker) OffsetAt(queue store.QueueName, millis int64) (store.Offset, error) {
	if err := b.confirmLead(); err != nil {
		return 0, err
	}
	offset, err := b.store.OffsetAt(queue, millis)
	return offset, b.seat.Suspect(err)
}

// Lookup returns the message at a position, and its queue. It reads the disk.
func (b *Broker) Lookup(position store.Position) (store.QueueName, store.Stored, error) {
	queue, m, err := b.store.Lookup(position)
	return queue, m, b.seat.Suspect(err)
}

// Subscribe says that groups are alive and what they consume, and makes the topics
// that they need. It returns when that is durable, at once if nothing is new.
func (b *Broker) Subscribe(subscriptions []store.Subscribe, topics []store.CreateTopic) error {
	var records []store.Record
	for _, t := range topics {
		if _, exists := b.store.Topic(t.Name); !exists {
			records = append(records, t)
		}
	}
	for _, s := range subscriptions {
		if known, ok := b.store.Subscription(s.Group, store.QueueName{Topic: s.Topic}); !ok || known.Selector != s.Selector || b.stale(known) {
			records = append(records, s)
		}
	}
	return b.write(records...)
}

func (b *Broker) stale(s store.Subscription) bool { return s.SeenAt < b.staleBefore() }

// TopicsOf returns the topics to which a group subscribes. The caller must not change the list.
func (b *Broker) TopicsOf(group string) []string { return b.store.TopicsOf(group) }

// Selector returns the filter that a group last subscribed to a topic with.
func (b *Broker) Selector(group, topic string) (store.Selector, bool) {
	s, ok := b.store.Subscription(group, store.QueueName{Topic: topic})
	return s.Selector, ok
}

// Commit stores a group's offset like Send stores a message.
func (b *Broker) Commit(commit store.Commit, confirmer Confirmer, ticket uint64) error {
	return b.intake.add(commit, waiter{confirmer, ticket}, maxPendingBytes)
}

// NoteProgress is Commit for an offset that comes with every pull and that nobody
// waits for. It causes no sync of its own. If it is lost, messages are repeated.
func (b *Broker) NoteProgress(commit store.Commit) {
	if _, err := b.store.Bounds(commit.Queue); err != nil {
		return
	}
	known, ok := b.store.Subscription(commit.Group, commit.Queue)
	if !ok || known.Cursor != (store.Cursor{Offset: commit.Offset, Committed: true}) || b.stale(known) {
		_ = b.note(commit) // the next pull brings it again
	}
}

// Resume returns where a group goes on in a queue, after every commit submitted so
// far. If known is false, the consumer chooses.
func (b *Broker) Resume(group string, queue store.QueueName) (cursor store.Cursor, known bool, err error) {
	if err := b.confirmLead(); err != nil {
		return store.Cursor{}, false, err
	}
	return b.store.Resume(group, queue)
}

// Members lists the members that were in their groups when they were last recorded.
func (b *Broker) Members() []store.Member { return b.store.Members() }

// NoteMembership records that a member has joined or left, without waiting. If that
// is lost, a restart brings a rebalance.
func (b *Broker) NoteMembership(m store.Membership) {
	if b.note(m) == nil {
		b.Flush()
	}
}
