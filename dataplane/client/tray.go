package client

import (
	"context"
	"sync"
	"time"
)

const (
	// A consumer fetches ahead what its handlers get through in aheadTime, within the other two bounds.
	aheadTime     = 100 * time.Millisecond
	maxAhead      = 2 * pullMessages
	maxAheadBytes = 16 << 20
	// maxTrayTime is how long a message waits for a handler before the others may have it.
	maxTrayTime = time.Second
)

// tray holds a consumer's messages, and decides how many more it should ask for: enough to keep quick
// handlers busy, and none that slow ones would keep from the rest of the group.
type tray struct {
	concurrency int

	mu           sync.Mutex
	waiting      []*lease
	waitingBytes int
	running      []*lease
	workers      int
	// meanTime is a moving average for a handler. streak counts the messages handled since the tray
	// was last stale, and bounds what is fetched ahead, so that a lucky first few do not count for much.
	meanTime time.Duration
	streak   int
	// roomy is made by a poller that waits for room.
	roomy  chan struct{}
	closed bool
}

// room needs t.mu. It stays zero until a pop is worth its commit.
func (t *tray) room() int {
	ahead := min(t.concurrency*int(aheadTime)/int(max(t.meanTime, 1)), t.streak, maxAhead)
	if len(t.waiting) > ahead/2 || t.waitingBytes > maxAheadBytes {
		return 0
	}
	return max(t.concurrency+ahead-len(t.running)-len(t.waiting), 0)
}

// awaitRoom returns how many messages to ask for, or 0 once ctx has ended. It reserves
// nothing, or else a poll that waits at one broker group would starve the others.
func (t *tray) awaitRoom(ctx context.Context) int {
	for ctx.Err() == nil {
		t.mu.Lock()
		room := t.room()
		if room == 0 && t.roomy == nil {
			t.roomy = make(chan struct{})
		}
		roomy := t.roomy
		t.mu.Unlock()
		if room > 0 {
			return room
		}
		select {
		case <-roomy:
		case <-ctx.Done():
		}
	}
	return 0
}

// wakePollers needs t.mu.
func (t *tray) wakePollers() {
	if t.roomy != nil && t.room() > 0 {
		close(t.roomy)
		t.roomy = nil
	}
}

// add returns how many workers the caller must start.
func (t *tray) add(leases []*lease) (workers int, open bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return 0, false
	}
	for _, l := range leases {
		t.waitingBytes += len(l.body)
	}
	t.waiting = append(t.waiting, leases...)
	workers = min(len(leases), t.concurrency-t.workers)
	t.workers += workers
	return workers, true
}

// begin gives a worker its next message, or else retires it.
func (t *tray) begin(intake context.Context, cancel context.CancelCauseFunc) *lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) == 0 || intake.Err() != nil {
		t.workers--
		return nil
	}
	defer t.wakePollers()
	return t.next(cancel)
}

// beginMore adds to a worker's messages those that wait, within bounds.
func (t *tray) beginMore(leases []*lease, cancel context.CancelCauseFunc) []*lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	for floor := t.waitingBytes - maxHandledBytes; len(t.waiting) > 0 && len(leases) < maxHandled && t.waitingBytes > floor; {
		leases = append(leases, t.next(cancel))
	}
	t.wakePollers()
	return leases
}

// next needs t.mu.
func (t *tray) next(cancel context.CancelCauseFunc) *lease {
	l := t.waiting[0]
	t.waiting[0], t.waiting = nil, t.waiting[1:]
	t.waitingBytes -= len(l.body)
	l.slot, t.running = len(t.running), append(t.running, l)
	l.renewedAt, l.cancel = l.takenAt, cancel
	return l
}

// finish takes how long each of the messages took.
func (t *tray) finish(took time.Duration, leases ...*lease) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range leases {
		last := len(t.running) - 1
		t.running[last].slot, t.running[l.slot] = l.slot, t.running[last]
		t.running[last], t.running, l.cancel = nil, t.running[:last], nil
		t.streak = min(t.streak+1, maxAhead)
		t.meanTime += (took - t.meanTime) / time.Duration(min(t.streak, 16))
	}
	t.wakePollers()
}

// renew calls send for each running handler's lease that is older than age. It does
// so under the lock, so that a renewal cannot follow the handler's result and undo it.
func (t *tray) renew(now time.Time, age time.Duration, send func(*lease)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.running {
		if l.cancel != nil && now.Sub(l.renewedAt) >= age {
			l.renewedAt = now
			send(l)
		}
	}
}

// revoke ends the context of l's handler, and reports whether that was still running.
func (t *tray) revoke(l *lease) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.cancel == nil {
		return false
	}
	l.cancel(ErrLeaseLost)
	l.cancel = nil
	return true
}

// takeIfStale takes all that waits, if the first has waited since before a time.
func (t *tray) takeIfStale(before time.Time) []*lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) == 0 || t.waiting[0].takenAt.After(before) {
		return nil
	}
	defer t.wakePollers()
	return t.takeWaiting()
}

// close takes all that waits, and has add refuse more.
func (t *tray) close() []*lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	return t.takeWaiting()
}

func (t *tray) takeWaiting() []*lease {
	taken := t.waiting
	t.waiting, t.waitingBytes, t.streak = nil, 0, 0
	return taken
}
