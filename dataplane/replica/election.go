package replica

import (
	"math/rand/v2"
	"time"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

const (
	// TickInterval is how often Turn is to be given a tick, and a leader sends heartbeats.
	TickInterval = 100 * time.Millisecond
	// electionTicks is how long a silent leader is believed in. Each member then
	// waits up to jitterTicks more before it stands.
	electionTicks = 10
	jitterTicks   = 5
)

// election is a follower's timer. Raft has one of its own, but draws from a source
// that no seed can replay, so only a leader's Raft is given ticks.
type election struct {
	// silence is the number of ticks since the leader was heard.
	silence, standAt int
}

func (e *election) restart(random *rand.Rand) {
	*e = election{standAt: electionTicks + random.IntN(jitterTicks+1)}
}

// hurry skips the wait for a leader that is known to be gone. If it is not gone after
// all, the others refuse the pre-vote and nothing is disturbed.
func (e *election) hurry() { e.silence = max(e.silence, electionTicks-1) }

func (r *replica) tickElection() {
	e := &r.election
	if e.silence++; e.silence >= electionTicks {
		_ = r.node.ForgetLeader()
	}
	if e.silence >= e.standAt {
		e.standAt = e.silence + jitterTicks + r.seat.random.IntN(jitterTicks+1)
		if self, _ := r.storage.applied.Members.Find(r.seat.identity.ID); self.ID != 0 && !self.Learner && r.seat.identity.Loss == peer.NoLoss {
			_ = r.node.Campaign()
		}
	}
}
