package broker

import (
	"container/list"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/way"
)

// MaxHold bounds a timed lease, and so a back-off.
const MaxHold = 24 * time.Hour

// LeaseReceiver takes the answer to a Lease.
type LeaseReceiver interface {
	// Congested reports that earlier answers have yet to be sent, so this one must wait.
	Congested() bool
	// Gone reports that no answer would arrive, so no message is wasted on one.
	Gone() bool
	// Receive is called once and must not block. delivery is valid during the call, and may be empty.
	Receive(delivery *store.Delivery, err error)
}

// Lease asks for any messages of a topic that no other member of the group has.
type Lease struct {
	store.Want
	// Wait is how long the answer may be held until there is a message.
	Wait time.Duration
	// OnlySubscribe fixes where the group and its filter begin, and takes no message.
	OnlySubscribe bool
	// Bury, if set, is asked about each message that has come back from a timed lease. If it
	// returns a Retry, that is made in the consumer's stead, and the message is acked.
	Bury     func(*store.Leased) (Retry, bool)
	Receiver LeaseReceiver
}

// Lease starts a pull by lease and never blocks. Unless it returns an error, the receiver gets one
// answer, once its leases are durable. The topic need not exist yet.
func (b *Broker) Lease(l Lease) (err error) {
	way.Claim()
	if l.MaxMessages = min(max(l.MaxMessages, 1), MaxPullMessages); l.OnlySubscribe {
		l.MaxMessages, l.Wait = 0, 0
	}
	l.HoldMillis = clampHold(l.HoldMillis)
	a := b.actors
	j := &leasing{Lease: l, actors: a, lane: string(l.Filter.Encode(nil))}
	j.task, j.awaits = j, store.QueueName{Topic: l.Topic, Queue: -1}
	a.mu.Lock()
	defer a.mu.Unlock()
	if j.actor, err = a.admit(store.Reading{Topic: l.Topic, Group: l.Group}); err != nil {
		return err
	}
	j.MaxBytes = a.pullBytes(l.Group, l.MaxBytes)
	d := a.dealerOf(j.actor)
	if l.Wait > 0 {
		j.deadline = a.after(min(l.Wait, MaxPullWait), func() { d.expired = append(d.expired, j); d.stir() })
	}
	d.arrived = append(d.arrived, j)
	d.stir()
	return nil
}

func clampHold(millis int64) int64 { return min(max(millis, 0), MaxHold.Milliseconds()) }

// leasing is a Lease under way. It stands in its dealer's line until it has a grant, and is then a task.
type leasing struct {
	job
	Lease
	actors *actors
	lane   string

	// These belong to the actor's turns, and between them to the commit of its record.
	spot    *list.Element
	overdue bool
	// dry is set once it has been found that there is nothing for it, and rounds counts the looks.
	dry    bool
	rounds int
	// turn is the dealer's last that considered it.
	turn       int
	committing bool
	grant      *store.Grant
	refusal    error
}

func (j *leasing) answer(delivery *store.Delivery, err error) {
	j.Receiver.Receive(delivery, err)
	j.actors.finish(&j.job)
}

// run delivers the grant, even while stopping: the messages are this consumer's already.
func (j *leasing) run(w *worker) {
	a := j.actors
	if j.Receiver.Congested() && !j.Receiver.Gone() && a.backOff(&j.job) {
		return
	}
	d := &w.delivery
	if err := a.seat.Suspect(a.store.Deliver(&j.Want, j.grant, &w.page, d)); err != nil && len(d.Messages) == 0 {
		j.answer(nil, err)
		return
	}
	if n := len(d.Messages); n > 0 {
		w.read = reading{bytes: int64(w.page.ReadBytes()), storedAt: d.Messages[n-1].StoredAt}
	}
	if j.Bury != nil {
		d.Messages = slices.DeleteFunc(d.Messages, func(m store.Leased) bool { return m.Lapsed && j.bury(m) })
	}
	a.countDelivery(&j.Want, d)
	j.answer(d, nil)
}

// Ack confirms messages of timed leases, like Send stores a message.
func (b *Broker) Ack(acks store.Acks, confirmer Confirmer, ticket uint64) error {
	return b.intake.add(acks, waiter{confirmer, ticket}, maxPendingBytes)
}

// Extend changes when a timed lease ends, like Send stores a message.
func (b *Broker) Extend(extend store.Extend, confirmer Confirmer, ticket uint64) error {
	extend.HoldMillis = clampHold(extend.HoldMillis)
	return b.intake.add(extend, waiter{confirmer, ticket}, maxPendingBytes)
}

// AckRange confirms a named consumer's messages, like Send stores a message. Any range is safe.
func (b *Broker) AckRange(ack store.AckRange, confirmer Confirmer, ticket uint64) error {
	return b.intake.add(ack, waiter{confirmer, ticket}, maxPendingBytes)
}

// Renew says that a named consumer is alive. It causes no sync of its own.
func (b *Broker) Renew(topic, group, consumer string) {
	if b.store.Hear(topic, group, consumer, b.nowMillis()) < b.staleBefore() {
		_ = b.note(store.AckRange{Topic: topic, Group: group, Consumer: consumer, First: -1, Last: -1}) // the next one brings it again
	}
}

// Consumers lists a group's named consumers of a topic.
func (b *Broker) Consumers(topic, group string) []store.Consumer {
	return b.store.Consumers(topic, group)
}
