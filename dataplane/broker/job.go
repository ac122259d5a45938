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

// job is what pulls by offset and by lease have in common while they are in an actor's care.
type job struct {
	actor *actor
	task  task
	// awaits is the queue whose growth unparks it.
	awaits store.QueueName

	// Guarded by actors.mu.
	deadline   clockwork.Timer // set when it first waits for a message
	parked     bool
	backoff    time.Duration
	backingOff bool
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
		a.after(j.backoff, func() {
			j.backingOff = false
			a.unpark(j)
		})
	}
	return true
}

// after calls do, holding mu.
func (a *actors) after(wait time.Duration, do func()) clockwork.Timer {
	return a.env.Clock.AfterFunc(wait, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		do()
	})
}

// park needs mu.
func (a *actors) park(j *job) {
	addTo(a.parked, j.awaits, j)
	j.parked = true
}

// unpark needs mu.
func (a *actors) unpark(j *job) {
	if j.parked {
		removeFrom(a.parked, j.awaits, j)
		j.parked = false
		a.enqueue(j.actor, j.task)
	}
}

func addTo[K, V comparable](sets map[K]map[V]struct{}, key K, value V) {
	if sets[key] == nil {
		sets[key] = map[V]struct{}{}
	}
	sets[key][value] = struct{}{}
}

func removeFrom[K, V comparable](sets map[K]map[V]struct{}, key K, value V) {
	if delete(sets[key], value); len(sets[key]) == 0 {
		delete(sets, key)
	}
}
