package broker

import (
	"errors"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
)

const lockSweepInterval = time.Minute

// Lock submits a lock, in the order of the calls. Unless it returns an error, done is called
// once with the queues that the client holds, when that is durable. done must not block.
func (b *Broker) Lock(lock store.Lock, done func(held []store.QueueName, err error)) error {
	defer b.Flush()
	return b.intake.add(lock, waiter{confirmer: &locking{b.store, lock, done}}, maxPendingBytes)
}

type locking struct {
	store *store.Store
	lock  store.Lock
	done  func([]store.QueueName, error)
}

func (*locking) Flush() {}

func (l *locking) Confirm(_ uint64, outcome *store.Outcome) {
	// At the limit a client must still hear that its old locks are renewed.
	if outcome.Refusal != nil && !errors.Is(outcome.Refusal, store.ErrTooManyLocks) {
		l.done(nil, outcome.Refusal)
		return
	}
	l.done(l.store.Held(l.lock), nil)
}

// Ordered reports whether a group holds a lock on any queue of a topic.
func (b *Broker) Ordered(group, topic string) bool {
	return b.store.Ordered(group, topic, b.nowMillis())
}

func (b *Broker) sweepLocks() error {
	if !b.leading() || !b.store.HasLapsedLocks(b.nowMillis()) {
		return nil
	}
	return b.write(store.SweepLocks{})
}
