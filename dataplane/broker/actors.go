package broker

import (
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/way"
)

// Limits on pulls under way, by offset or by lease, parked ones included.
const (
	maxActorPulls = 10_000
	maxGroupPulls = 100_000
	maxPulls      = 500_000
)

// ErrTooManyPulls refuses one more.
var ErrTooManyPulls = fmt.Errorf("too many pulls are waiting: the limits are %d for a group on a topic, %d for a group and %d in all", maxActorPulls, maxGroupPulls, maxPulls)

// task is one turn's work: a read of about MaxPullBytes at most.
type task interface {
	run(*worker)
}

// scratch is lent for a turn. It grows to megabytes, so a worker that is idle keeps none.
type scratch struct {
	page     store.Page
	delivery store.Delivery
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// worker is what a goroutine of the pool shares with each task.
type worker struct {
	*scratch
	// refusing tells the task to answer with ErrStopping.
	refusing bool
	// sharing is set if another group is keeping up with new messages.
	sharing bool
	// The task sets read.
	began time.Time
	read  reading
}

// actor runs one group's tasks on one topic, one at a time. It exists while it has any pulls, or rests.
type actor struct {
	key     store.Reading
	mailbox []task
	pulls   int
	// scheduled is true while it is runnable, running or resting.
	scheduled bool
	// dealer is nil until it gets a pull by lease.
	dealer *dealer
	race   race
}

// actors runs actors on a small pool. They take turns of one task each, so a group
// with many consumers, or one that reads the disk, gets no more than any other.
// A pull that waits costs a timer and no goroutine.
type actors struct {
	*Broker
	workers sync.WaitGroup
	// burials has each burial that is under way as a key.
	burials sync.Map

	mu       sync.Mutex
	work     sync.Cond
	idle     sync.Cond
	byKey    map[store.Reading]*actor
	runnable []*actor
	// parked has the jobs that wait for a queue, and dealers those that deal from a topic.
	parked     map[store.QueueName]map[*job]struct{}
	dealers    map[string]map[*dealer]struct{}
	pulls      int
	groupPulls map[string]int
	pace       pace
	// While releasing is above 0 no pull waits. Once refusing is set each gets ErrStopping,
	// and once stopped is set the workers leave.
	releasing         int
	refusing, stopped bool
}

func newActors(b *Broker) *actors {
	a := &actors{
		Broker: b, pace: pace{cores: usableCores()}, groupPulls: map[string]int{}, byKey: map[store.Reading]*actor{},
		parked: map[store.QueueName]map[*job]struct{}{}, dealers: map[string]map[*dealer]struct{}{},
	}
	a.work.L, a.idle.L = &a.mu, &a.mu
	return a
}

func (a *actors) start() {
	// More workers than cores, since some wait for the disk.
	for range min(4*runtime.GOMAXPROCS(0), 32) {
		a.workers.Go(func() { a.run(true) })
	}
}

// release answers every pull with what there is for it now, and returns when none is left.
func (a *actors) release() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.releasing++
	for _, jobs := range a.parked {
		for j := range jobs {
			a.unpark(j)
		}
	}
	for _, dealers := range a.dealers {
		for d := range dealers {
			d.stir()
		}
	}
	for a.pulls > 0 {
		a.idle.Wait()
	}
	a.releasing--
}

func (a *actors) refuse() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refusing = true
}

func (a *actors) stop() {
	a.refuse()
	if a.opts.stepped {
		return // no worker would answer
	}
	a.release()
	a.mu.Lock()
	a.stopped = true
	a.work.Broadcast()
	a.mu.Unlock()
	a.workers.Wait()
}

// admit counts a new pull, and returns its actor. It needs mu.
func (a *actors) admit(key store.Reading) (*actor, error) {
	to := a.byKey[key]
	switch {
	case a.refusing:
		return nil, ErrStopping
	case a.pulls >= maxPulls || a.groupPulls[key.Group] >= maxGroupPulls || to != nil && to.pulls >= maxActorPulls:
		a.metrics.refusedPulls.Inc()
		return nil, ErrTooManyPulls
	case to == nil:
		to = &actor{key: key}
		a.byKey[key] = to
	}
	a.pulls++
	a.groupPulls[key.Group]++
	to.pulls++
	return to, nil
}

// enqueue needs mu.
func (a *actors) enqueue(to *actor, t task) {
	to.mailbox = append(to.mailbox, t)
	if !to.scheduled {
		to.scheduled = true
		a.runnable = append(a.runnable, to)
		a.work.Signal()
	}
}

// finish follows the answer to a job.
func (a *actors) finish(j *job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if j.deadline != nil {
		j.deadline.Stop()
	}
	key := j.actor.key
	if a.pulls--; a.pulls == 0 {
		a.idle.Broadcast()
	}
	if a.groupPulls[key.Group]--; a.groupPulls[key.Group] == 0 {
		delete(a.groupPulls, key.Group)
	}
	if j.actor.pulls--; j.actor.pulls == 0 && j.actor.dealer != nil {
		j.actor.dealer.retire()
		j.actor.dealer = nil
	}
	a.dismiss(j.actor)
}

// dismiss forgets an actor that has nothing to do. One that rests stays, or its next pull would skip the rest.
func (a *actors) dismiss(idle *actor) {
	if idle.pulls == 0 && !idle.scheduled && a.byKey[idle.key] == idle {
		delete(a.byKey, idle.key)
	}
}

// run takes turns until the pool stops or, unless it may wait, until there is none to take.
func (a *actors) run(mayWait bool) {
	var w worker
	for turn, t := a.next(nil, &w, mayWait); t != nil; turn, t = a.next(turn, &w, mayWait) {
		w.scratch, _ = scratches.Get().(*scratch)
		t.run(&w)
		scratches.Put(w.scratch)
		w.scratch = nil
		if w.read.bytes >= minBacklogBytes && w.sharing {
			way.Give()
		}
	}
}

// next ends the turn of previous, and begins the next.
func (a *actors) next(previous *actor, w *worker, mayWait bool) (*actor, task) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if previous != nil {
		if rest := a.restAfter(previous, w); rest > 0 {
			a.after(rest, func() {
				a.requeue(previous)
				a.work.Signal()
			})
		} else {
			a.requeue(previous)
		}
	}
	for len(a.runnable) == 0 {
		if a.stopped || !mayWait {
			return nil, nil
		}
		a.work.Wait()
	}
	w.refusing, w.began, w.read = a.refusing, a.env.Clock.Now(), reading{}
	turn := shift(&a.runnable)
	w.sharing = a.disturbs(turn.key.Group, w.began.UnixMilli())
	return turn, shift(&turn.mailbox)
}

func (a *actors) requeue(previous *actor) {
	if previous.scheduled = len(previous.mailbox) > 0; previous.scheduled {
		a.runnable = append(a.runnable, previous)
	}
	a.dismiss(previous)
}

func shift[T any](queue *[]T) T {
	first := (*queue)[0]
	clear((*queue)[:1])
	*queue = (*queue)[1:]
	return first
}

// wake runs the pulls that an entry may have given something.
func (a *actors) wake(effects *store.Effects) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, queue := range effects.Grown {
		for j := range a.parked[queue] {
			a.unpark(j)
		}
		for d := range a.dealers[queue.Topic] {
			d.stir()
		}
	}
	for _, key := range effects.Freed {
		if to := a.byKey[key]; to != nil && to.dealer != nil {
			to.dealer.stir()
		}
	}
}

func (a *actors) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.pulls
}
