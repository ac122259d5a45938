package broker

import (
	"errors"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/millrace/millrace/dataplane/broker/store"
)

// Limits on one pull. A pull that asks for more gets this much.
const (
	MaxPullMessages = 4096
	MaxPullBytes    = 1 << 20
	MaxPullWait     = time.Minute
)

// How soon a pull whose connection is congested looks again.
const (
	firstBackoff = time.Millisecond
	maxBackoff   = time.Second
)

var errUnread = errors.New("the connection has yet to read its earlier answers")

// Receiver takes the answer to a pull.
type Receiver interface {
	// Congested reports that earlier answers have yet to be sent, so this one must wait.
	Congested() bool
	// Receive is called once and must not block. page is valid during the call.
	Receive(page *store.Page, err error)
}

// Pull asks for messages by offset.
type Pull struct {
	Group string
	store.Query
	// Wait is how long the answer may be held until there is a message.
	Wait     time.Duration
	Receiver Receiver
	// Broadcast is for a consumer that keeps its own offsets, and so is not moved with its group.
	Broadcast bool
}

// Pull starts a pull and never blocks. Unless it returns an error, the receiver gets one answer.
func (b *Broker) Pull(p Pull) error {
	p.MaxMessages = min(max(p.MaxMessages, 1), MaxPullMessages)
	p.MaxBytes = min(p.MaxBytes, MaxPullBytes)
	p.Wait = min(p.Wait, MaxPullWait)
	return b.actors.post(&job{Pull: p, overdue: p.Wait <= 0})
}

// job is a pull in its actor's care. It is in a mailbox, running, parked, or behind a barrier.
type job struct {
	Pull
	actor *actor
	// leadConfirmed is set once it has passed a barrier.
	leadConfirmed bool

	// Guarded by actors.mu.
	deadline   clockwork.Timer // set when it first waits for a message
	parked     bool
	overdue    bool
	backoff    time.Duration
	backingOff bool
}

// serve runs a job once: it answers it, or arranges for it to run again.
func (a *actors) serve(j *job, page *store.Page) {
	if j.Receiver.Congested() {
		if !a.backOff(j) {
			a.answer(j, nil, errUnread)
		}
		return
	}
	if a.divert(j, page) {
		return
	}
	if err := a.store.Read(j.Query, page); err != nil {
		a.answer(j, nil, a.seat.Suspect(err))
		return
	}
	if j.Offset > page.Bounds.Next && !j.leadConfirmed {
		// The consumer may know a later leader, and must not be sent back by a deposed one.
		j.leadConfirmed = true
		if err := a.intake.add(store.Barrier{}, waiter{confirmer: behindBarrier{a, j}}, maxPendingBytes); err != nil {
			a.answer(j, nil, err)
		}
		a.Flush()
		return
	}
	inRange := page.Bounds.Min <= j.Offset && j.Offset <= page.Bounds.Next
	// A consumer that is catching up hears at once how far the filter got. One that
	// is already waiting is not woken for messages that it does not want.
	idle := page.Next == j.Offset || j.deadline != nil
	if inRange && len(page.Messages) == 0 && idle && a.await(j, page.Next) {
		return
	}
	a.metrics.pulled.Add(float64(len(page.Messages)))
	a.CountMessages(Flow{Kind: Delivered, Topic: j.From.Topic, Group: j.Group}, page.Messages...)
	a.answer(j, page, nil)
}

// behindBarrier runs a job again once its barrier is applied.
type behindBarrier struct {
	actors *actors
	job    *job
}

func (b behindBarrier) Flush() {}

func (b behindBarrier) Confirm(_ uint64, outcome *store.Outcome) {
	if outcome.Refusal != nil {
		b.actors.answer(b.job, nil, outcome.Refusal)
		return
	}
	b.actors.mu.Lock()
	defer b.actors.mu.Unlock()
	b.actors.enqueue(b.job)
}

// await holds j until its queue grows past next or its time is up. It reports false
// if its time is up already.
func (a *actors) await(j *job, next store.Offset) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if j.overdue || a.releasing > 0 {
		return false
	}
	if j.deadline == nil {
		j.deadline = a.env.Clock.AfterFunc(j.Wait, func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			j.overdue = true
			a.unpark(j)
		})
	}
	j.Offset = next
	// Looking again under the lock closes the gap between the read and the next wake.
	cursor, refusal := a.store.AdmitPull(j.Group, j.From)
	if bounds, err := a.store.Bounds(j.From); err != nil || bounds.Next != next || refusal != nil || cursor.Reset && !j.Broadcast {
		a.enqueue(j)
	} else {
		a.park(j)
	}
	return true
}

// backOff holds j for a while, unless pulls are being released.
func (a *actors) backOff(j *job) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.releasing > 0 {
		return false
	}
	a.park(j)
	if !j.backingOff {
		j.backingOff, j.backoff = true, min(max(2*j.backoff, firstBackoff), maxBackoff)
		a.env.Clock.AfterFunc(j.backoff, func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			j.backingOff = false
			a.unpark(j)
		})
	}
	return true
}

// park needs mu.
func (a *actors) park(j *job) {
	if a.parked[j.From] == nil {
		a.parked[j.From] = map[*job]struct{}{}
	}
	a.parked[j.From][j], j.parked = struct{}{}, true
}

// unpark needs mu.
func (a *actors) unpark(j *job) {
	if !j.parked {
		return
	}
	if delete(a.parked[j.From], j); len(a.parked[j.From]) == 0 {
		delete(a.parked, j.From)
	}
	j.parked = false
	a.enqueue(j)
}

// wake runs the pulls that wait for these queues.
func (a *actors) wake(queues []store.QueueName) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, queue := range queues {
		for j := range a.parked[queue] {
			a.unpark(j)
		}
	}
}
