package broker

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/millrace/millrace/dataplane/broker/store"
)

// Limits on pulls under way, parked ones included.
const (
	maxActorPulls = 10_000
	maxGroupPulls = 100_000
	maxPulls      = 500_000
)

// ErrTooManyPulls refuses one more.
var ErrTooManyPulls = fmt.Errorf("too many pulls are waiting: the limits are %d for a group on a topic, %d for a group and %d in all", maxActorPulls, maxGroupPulls, maxPulls)

type actorKey struct {
	topic, group string
}

// actor serves one group's pulls on one topic, one at a time. It exists while it has any.
type actor struct {
	key     actorKey
	mailbox []*job
	jobs    int
	// scheduled is true while it is runnable or running.
	scheduled bool
}

// actors runs actors on a small pool. They take turns of one pull each, so a group
// with many consumers, or one that reads the disk, gets no more than any other.
// A parked pull costs a timer and no goroutine.
type actors struct {
	*Broker
	workers sync.WaitGroup

	mu        sync.Mutex
	work      sync.Cond
	idle      sync.Cond
	byKey     map[actorKey]*actor
	runnable  []*actor
	parked    map[store.QueueName]map[*job]struct{}
	jobs      int
	groupJobs map[string]int
	// While releasing is above 0 no pull waits. Once refusing is set each gets ErrStopping,
	// and once stopped is set the workers leave.
	releasing         int
	refusing, stopped bool
}

func newActors(b *Broker) *actors {
	a := &actors{Broker: b, groupJobs: map[string]int{}, byKey: map[actorKey]*actor{}, parked: map[store.QueueName]map[*job]struct{}{}}
	a.work.L, a.idle.L = &a.mu, &a.mu
	return a
}

func (a *actors) start() {
	// More workers than cores, since some wait for the disk.
	for range min(4*runtime.GOMAXPROCS(0), 32) {
		a.workers.Go(a.run)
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
	for a.jobs > 0 {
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
	a.release()
	a.mu.Lock()
	a.stopped = true
	a.work.Broadcast()
	a.mu.Unlock()
	a.workers.Wait()
}

func (a *actors) post(j *job) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := actorKey{topic: j.From.Topic, group: j.Group}
	switch j.actor = a.byKey[key]; {
	case a.refusing:
		return ErrStopping
	case a.jobs >= maxPulls || a.groupJobs[j.Group] >= maxGroupPulls || j.actor != nil && j.actor.jobs >= maxActorPulls:
		a.metrics.refusedPulls.Inc()
		return ErrTooManyPulls
	case j.actor == nil:
		j.actor = &actor{key: key}
		a.byKey[key] = j.actor
	}
	a.jobs++
	a.groupJobs[j.Group]++
	j.actor.jobs++
	a.enqueue(j)
	return nil
}

// enqueue needs mu.
func (a *actors) enqueue(j *job) {
	j.actor.mailbox = append(j.actor.mailbox, j)
	if !j.actor.scheduled {
		j.actor.scheduled = true
		a.runnable = append(a.runnable, j.actor)
		a.work.Signal()
	}
}

func (a *actors) answer(j *job, page *store.Page, err error) {
	j.Receiver.Receive(page, err)
	a.mu.Lock()
	defer a.mu.Unlock()
	if j.deadline != nil {
		j.deadline.Stop()
	}
	if a.jobs--; a.jobs == 0 {
		a.idle.Broadcast()
	}
	if a.groupJobs[j.Group]--; a.groupJobs[j.Group] == 0 {
		delete(a.groupJobs, j.Group)
	}
	if j.actor.jobs--; j.actor.jobs == 0 {
		delete(a.byKey, j.actor.key)
	}
}

func (a *actors) run() {
	var page store.Page
	for j, refusing := a.next(nil); j != nil; j, refusing = a.next(j.actor) {
		if refusing {
			a.answer(j, nil, ErrStopping)
		} else {
			a.serve(j, &page)
		}
	}
}

// next ends the turn of previous, and waits for the next job. It returns nil when there will be none.
func (a *actors) next(previous *actor) (_ *job, refusing bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if previous != nil {
		if previous.scheduled = len(previous.mailbox) > 0; previous.scheduled {
			a.runnable = append(a.runnable, previous)
		}
	}
	for len(a.runnable) == 0 {
		if a.stopped {
			return nil, true
		}
		a.work.Wait()
	}
	return shift(&shift(&a.runnable).mailbox), a.refusing
}

func shift[T any](queue *[]*T) *T {
	first := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	return first
}

func (a *actors) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.jobs
}
