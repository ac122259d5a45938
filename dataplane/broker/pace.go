package broker

import (
	"runtime"
	"time"
)

// Fair turns are not enough for a group that reads a backlog: it would still fill the cores and the
// disk's queue. So while another group is keeping up with new messages, the answers to backlogs are
// short, and their turns together get only a share of the server's time. Alone, they have all of it.
const (
	// A message that is handed out within freshMillis is new.
	freshMillis = 1000
	// A group counts as keeping up for keepingUpMillis after its last new message if it is asking for
	// more, and for betweenPullsMillis in any case.
	keepingUpMillis, betweenPullsMillis = 10_000, 100

	sharedPullBytes = 64 << 10
	// minBacklogBytes spares the small answers, such as retries, that are old without being a backlog.
	minBacklogBytes = 32 << 10
	// Backlogs get these shares of the first core, which new messages need, and of each further one.
	// An actor uses one core at most, so with five a lone one never rests.
	firstCoreShare, furtherCoreShare = 1.0 / 12, 1.0 / 4
	// minRest saves short rests up, since a timer is seldom more exact than a millisecond.
	minRest = 700 * time.Microsecond
	// maxCharge keeps a turn that waited for a slow disk from being paid for twice.
	maxCharge = 5 * time.Millisecond
	// maxRest bounds what backlogs owe, since a rest that one skips falls to the others, and a handover waits for it.
	maxRest = 20 * time.Millisecond
	// catchUpRatio is how many times as fast as all senders together a reader may always go.
	catchUpRatio = 4
)

// pace is guarded by actors.mu.
type pace struct {
	// keepers are the last two groups that were given new messages.
	keepers [2]struct {
		group string
		at    int64
	}
	cores int
	// paidAt is when the turns that backlogs have taken will have come down to their share.
	paidAt time.Time
}

// usableCores allows for a GOMAXPROCS that is set above the cores.
func usableCores() int { return min(runtime.GOMAXPROCS(0), runtime.NumCPU()) }

func (p *pace) noteKeepingUp(group string, now int64) {
	if p.keepers[0].group != group {
		p.keepers[1], p.keepers[0].group = p.keepers[0], group
	}
	p.keepers[0].at = now
}

// charge counts a backlog's turn, and returns the rest that must follow it.
func (p *pace) charge(began, now time.Time) time.Duration {
	if p.paidAt.Before(began) {
		p.paidAt = began
	}
	share := firstCoreShare + furtherCoreShare*float64(p.cores-1)
	p.paidAt = p.paidAt.Add(time.Duration(float64(min(now.Sub(began), maxCharge)) / share))
	if latest := now.Add(maxRest); p.paidAt.After(latest) {
		p.paidAt = latest
	}
	if rest := p.paidAt.Sub(now); rest >= minRest {
		return rest
	}
	return 0
}

// race is a backlog's reader against the senders. It is guarded by actors.mu.
type race struct {
	// sent is the store's EnqueuedBytes at the last turn, and lag how much the reader must make up before it may rest.
	sent, lag int64
}

// ahead takes a turn's reading, and reports whether the reader is fast enough to catch up.
func (r *race) ahead(read, sent int64) bool {
	if r.sent > 0 {
		r.lag = min(max(r.lag+catchUpRatio*(sent-r.sent)-read, 0), catchUpRatio*maxPendingSendBytes)
	}
	r.sent = sent
	return r.lag == 0
}

// disturbs reports whether any other group is keeping up. It needs mu.
func (a *actors) disturbs(group string, now int64) bool {
	for _, other := range a.pace.keepers {
		age := max(now-other.at, other.at-now)
		if other.group != "" && other.group != group && (age < betweenPullsMillis || age < keepingUpMillis && a.groupPulls[other.group] > 0) {
			return true
		}
	}
	return false
}

// pullBytes bounds what a group's next answer reads. It needs mu.
func (a *actors) pullBytes(group string, asked int) int {
	if a.disturbs(group, a.nowMillis()) {
		return min(asked, sharedPullBytes)
	}
	return min(asked, MaxPullBytes)
}

// reading is what a turn has read: how much, and when the newest of it was stored, if that is known.
type reading struct {
	bytes    int64
	storedAt int64
}

// restAfter returns how long an actor waits for its next turn. It needs mu.
func (a *actors) restAfter(turn *actor, w *worker) time.Duration {
	if w.read.bytes == 0 {
		return 0
	}
	now, group := a.env.Clock.Now(), turn.key.Group
	switch {
	case now.UnixMilli()-w.read.storedAt < freshMillis:
		a.pace.noteKeepingUp(group, now.UnixMilli())
	case w.read.bytes < minBacklogBytes:
	case a.releasing > 0 || !a.disturbs(group, now.UnixMilli()):
		turn.race = race{}
	case turn.race.ahead(w.read.bytes, a.store.EnqueuedBytes()):
		return a.pace.charge(w.began, now)
	}
	return 0
}
