package broker

import (
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/way"
)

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

	cohort store.CohortID
}

// Pull starts a pull and never blocks. Unless it returns an error, the receiver gets one answer.
func (b *Broker) Pull(p Pull) (err error) {
	way.Claim()
	p.MaxMessages = min(max(p.MaxMessages, 1), MaxPullMessages)
	p.Wait = min(p.Wait, MaxPullWait)
	a := b.actors
	j := &pulling{Pull: p, actors: a, overdue: p.Wait <= 0}
	j.task, j.awaits = j, p.From
	a.mu.Lock()
	defer a.mu.Unlock()
	j.MaxBytes, j.SiftBytes = a.pullBytes(p.Group, p.MaxBytes), a.pullBytes(p.Group, MaxPullBytes)
	if j.actor, err = a.admit(store.Reading{Topic: p.From.Topic, Group: p.Group}); err == nil {
		a.enqueue(j.actor, j)
	}
	return err
}

// pulling is a Pull under way. It is in a mailbox, running, parked, or behind a barrier.
type pulling struct {
	job
	Pull
	actors *actors
	// leadConfirmed is set once it has passed a barrier.
	leadConfirmed bool
	// overdue is guarded by actors.mu.
	overdue bool
}

func (j *pulling) answer(page *store.Page, err error) {
	j.Receiver.Receive(page, err)
	j.actors.finish(&j.job)
}

// run answers the pull, or arranges for it to run again.
func (j *pulling) run(w *worker) {
	a, page := j.actors, &w.page
	if w.refusing {
		j.answer(nil, ErrStopping)
		return
	}
	if j.Receiver.Congested() {
		if !a.backOff(&j.job) {
			j.answer(nil, errUnread)
		}
		return
	}
	if j.divert(page) {
		return
	}
	if err := a.store.Read(j.Query, page); err != nil {
		j.answer(nil, a.seat.Suspect(err))
		return
	}
	if w.read.bytes = int64(page.ReadBytes()); len(page.Messages) > 0 {
		w.read.storedAt = page.Messages[len(page.Messages)-1].StoredAt
	}
	if j.Offset > page.Bounds.Next && !j.leadConfirmed {
		// The consumer may know a later leader, and must not be sent back by a deposed one.
		j.leadConfirmed = true
		if err := a.intake.add(store.Barrier{}, waiter{confirmer: j}, maxPendingBytes); err != nil {
			j.answer(nil, err)
		}
		a.Flush()
		return
	}
	inRange := page.Bounds.Min <= j.Offset && j.Offset <= page.Bounds.Next
	// A consumer that is catching up hears at once how far the filter got. One that
	// is already waiting is not woken for messages that it does not want.
	idle := page.Next == j.Offset || j.deadline != nil
	if inRange && len(page.Messages) == 0 && idle && j.await(page.Next) {
		return
	}
	a.metrics.pulled.Add(float64(len(page.Messages)))
	a.CountMessages(Flow{Kind: Delivered, Topic: j.From.Topic, Group: j.Group}, page.Messages...)
	j.answer(page, nil)
}

func (*pulling) Flush() {}

// Confirm runs the pull again once its barrier is applied.
func (j *pulling) Confirm(_ uint64, outcome *store.Outcome) {
	if outcome.Refusal != nil {
		j.answer(nil, outcome.Refusal)
		return
	}
	j.actors.mu.Lock()
	defer j.actors.mu.Unlock()
	j.actors.enqueue(j.actor, j)
}

// await holds the pull until its queue grows past next or its time is up. It reports false
// if its time is up already.
func (j *pulling) await(next store.Offset) bool {
	a := j.actors
	a.mu.Lock()
	defer a.mu.Unlock()
	if j.overdue || a.releasing > 0 {
		return false
	}
	if j.deadline == nil {
		j.deadline = a.after(j.Wait, func() {
			j.overdue = true
			a.unpark(&j.job)
		})
	}
	j.Offset = next
	// Looking again under the lock closes the gap between the read and the next wake.
	cursor, refusal := a.store.AdmitPull(j.Group, j.From, j.cohort)
	if bounds, err := a.store.Bounds(j.From); err != nil || bounds.Next != next || refusal != nil || cursor.Reset && !j.Broadcast {
		a.enqueue(j.actor, j)
	} else {
		a.park(&j.job)
	}
	return true
}
