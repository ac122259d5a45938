package broker

import (
	"time"
)

// Fair turns are not enough for a group that reads a backlog: it would still fill the event
// loops and the disk's queue. So while any other group is keeping up with new messages, its
// answers are short and it rests between them. Alone, it has the server to itself.
const (
	// A message that is handed out within freshMillis is new.
	freshMillis = 1000
	// keepingUpMillis is how long after its last new message a group counts as keeping up.
	keepingUpMillis = 10_000

	sharedPullBytes = 128 << 10
	// minBacklogBytes spares the small answers, such as retries, that are old without being a backlog.
	minBacklogBytes = 32 << 10
	// restRatio is how many times as long as a turn the rest after it lasts.
	restRatio = 8
	// catchUpRatio is how many times as fast as all senders together a reader may always go.
	catchUpRatio = 4
	// maxRest keeps a turn that waited for a slow disk from being paid for twice.
	maxRest = 20 * time.Millisecond
)

// pace is guarded by actors.mu.
type pace struct {
	// keepers are the last two groups that were given new messages.
	keepers [2]struct {
		group string
		at    int64
	}
	// inflow is the bytes that joined the queues each second, up to the sample.
	inflow                  float64
	sampledAt, sampledBytes int64
}

func (p *pace) noteKeepingUp(group string, now int64) {
	if p.keepers[0].group != group {
		p.keepers[1], p.keepers[0].group = p.keepers[0], group
	}
	p.keepers[0].at = now
}

// rest returns the pause after a turn, which always leaves the reader faster than the senders.
func (p *pace) rest(turn time.Duration, bytes int64) time.Duration {
	rest := min(restRatio*turn, maxRest)
	if p.inflow > 0 {
		rest = min(rest, time.Duration(min(float64(bytes)/(catchUpRatio*p.inflow), 1)*float64(time.Second))-turn)
	}
	return rest
}

// shared reports whether any other group is keeping up.
func (p *pace) shared(group string, now int64) bool {
	other := p.keepers[0]
	if other.group == group {
		other = p.keepers[1]
	}
	return other.group != "" && max(now-other.at, other.at-now) < keepingUpMillis
}

// pullBytes bounds what a group's next answer reads. It needs mu.
func (a *actors) pullBytes(group string, asked int) int {
	if a.pace.shared(group, a.nowMillis()) {
		return min(asked, sharedPullBytes)
	}
	return min(asked, MaxPullBytes)
}

// reading is what a turn has read: how much, and when the newest of it was stored, if that is known.
type reading struct {
	bytes    int64
	storedAt int64
}

// restAfter returns how long an actor waits for its next turn. It needs mu. The time is real
// whatever the Env's clock, since it stands for the use of real cores.
func (a *actors) restAfter(group string, w *worker) time.Duration {
	if w.read.bytes == 0 {
		return 0
	}
	now := a.nowMillis()
	if now-w.read.storedAt < freshMillis {
		a.pace.noteKeepingUp(group, now)
		return 0
	}
	if w.read.bytes < minBacklogBytes || a.releasing > 0 || !a.pace.shared(group, now) {
		return 0
	}
	if p := &a.pace; now-p.sampledAt >= freshMillis || now < p.sampledAt {
		total := a.store.EnqueuedBytes()
		p.inflow = float64(total-p.sampledBytes) * 1000 / float64(max(now-p.sampledAt, freshMillis))
		p.sampledAt, p.sampledBytes = now, total
	}
	return a.pace.rest(time.Since(w.began), w.read.bytes)
}
