package replica

import (
	"math/rand/v2"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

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

// screen returns what Raft may see of a message, if anything. Raft trusts that a member
// still has all that it has confirmed; one that may not must do no harm with its vote,
// and must not take the leader's word for what is in its own log.
func (r *replica) screen(m *raftpb.Message) (*raftpb.Message, error) {
	id := &r.seat.identity
	if m.GetType() == raftpb.MsgHeartbeat && id.Loss == peer.NoLoss && m.GetTerm() >= id.Term && m.GetCommit() > r.storage.last().Index {
		r.seat.env.Log.Info("The leader knows of confirmed entries that the log lacks; not voting until they are back")
		if err := r.seat.updateIdentity(func(id *identity) { id.lose(peer.Lost, peer.Point{}) }); err != nil {
			return nil, err
		}
	}
	if id.Loss == peer.NoLoss {
		return m, nil
	}
	switch m.GetType() {
	case raftpb.MsgVote, raftpb.MsgPreVote:
		if id.Loss != peer.Replaced || (peer.Point{Term: m.GetLogTerm(), Index: m.GetIndex()}).Before(id.Floor) {
			return nil, nil //nolint:nilnil // no message is a result
		}
	case raftpb.MsgTimeoutNow:
		return nil, nil //nolint:nilnil // as above
	case raftpb.MsgHeartbeat:
		m = proto.CloneOf(m)
		m.Commit = new(uint64(0))
	default:
	}
	return m, nil
}

// endLoss lets the member vote again once its log has reached the floor.
func (r *replica) endLoss() error {
	s := r.seat
	if s.identity.Loss != peer.Replaced || r.storage.last().Before(s.identity.Floor) {
		return nil
	}
	s.env.Log.V(1).Info("Caught up, and voting again")
	return s.updateIdentity(func(id *identity) { id.Loss, id.Floor = peer.NoLoss, peer.Point{} })
}

// findFloor returns an entry that is no earlier than any which self has confirmed,
// if the answers of its peers are enough to tell.
//
// A leader has every entry that was committed with self's help. With no leader, as
// after a power cut that tore every log, self waits until all voters have answered
// and takes the longest log, so whatever survives anywhere is kept. But if a majority
// have lost theirs, an entry may be in none, and no floor is safe.
func findFloor(self peer.Info, answers []peer.Info) (floor peer.Point, found bool) {
	answered, intact := map[string]bool{}, map[peer.ID]bool{}
	for _, a := range append(answers, self) {
		if a.Group == self.Group && a.Role == peer.Leader && a.Term >= self.Term {
			return a.Last, true
		}
		answered[a.Self.Name] = true
		if a.Group == self.Group && a.Loss != peer.Lost {
			intact[a.Self.ID] = true
			floor = later(floor, a.Last)
		}
	}
	voters := self.Members.Voters()
	silent := voters.Where(func(m peer.Member) bool { return !answered[m.Name] })
	lost := voters.Where(func(m peer.Member) bool { return !intact[m.ID] })
	return floor, len(silent) == 0 && len(lost) <= len(voters)/2
}
