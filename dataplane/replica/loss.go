package replica

import (
	"context"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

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
		if !id.Bounded || (peer.Point{Term: m.GetLogTerm(), Index: m.GetIndex()}).Before(id.Floor) {
			return nil, nil
		}
	case raftpb.MsgTimeoutNow:
		return nil, nil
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
	if !s.identity.Bounded || r.storage.last().Before(s.identity.Floor) {
		return nil
	}
	s.env.Log.V(1).Info("Caught up, and voting again")
	return s.updateIdentity(func(id *identity) { id.Loss, id.Floor, id.Bounded = peer.NoLoss, peer.Point{}, false })
}

// learnFloor asks the peers how far a log must reach to make up for its loss. While there
// is no leader it asks again, because an entry that nobody has any more cannot be waited for.
func (s *Seat) learnFloor(ctx context.Context, self peer.Info) error {
	answers, err := s.askAround(ctx, self)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	self = *s.publish()
	floor, found := findFloor(self, answers)
	if found && self.Loss != peer.NoLoss && (!self.Bounded || floor.Before(self.Floor)) {
		defer s.Wake()
		return s.updateIdentity(func(id *identity) { id.Floor, id.Bounded = floor, true })
	}
	return waitf("its log may lack confirmed entries, so its vote waits for a leader, or for all of %s with most of their logs", names(self.Members.Voters()))
}

// intact reports whether a log has lost no more than its last commit.
func intact(loss peer.Loss) bool { return loss == peer.NoLoss || loss == peer.Torn }

// findFloor returns an entry that is no earlier than any that was committed with self's
// help, if the answers of its peers are enough to tell.
//
// A member that has led in self's term, or since, has all of those. With none, as after a power
// cut that tore every log, self waits until all voters have answered and takes the longest log,
// so whatever survives anywhere is kept. That needs the logs of a majority, which share a member
// with every majority that confirmed something; failing that, to know where their logs ended.
func findFloor(self peer.Info, answers []peer.Info) (floor peer.Point, found bool) {
	voters := self.Members.Voters()
	answered := map[string]bool{}
	var longest, highestFloor peer.Point
	var logs, ends int
	for _, a := range append(answers, self) {
		if a.Group == self.Group && a.Loss == peer.NoLoss && a.Led >= max(self.Term, 1) {
			return a.Last, true
		}
		answered[a.Self.Name] = true
		if a.Group != self.Group || !voters.Has(a.Self.ID) {
			continue
		}
		longest, highestFloor = later(longest, a.Last), later(highestFloor, a.Floor)
		if intact(a.Loss) {
			logs++
		}
		if a.Loss != peer.Lost || a.Bounded {
			ends++
		}
	}
	// In a group of two, every commit took both.
	enough := len(voters) - len(voters)/2
	switch silent := voters.Where(func(m peer.Member) bool { return !answered[m.Name] }); {
	case len(silent) > 0:
		return floor, false
	case logs >= enough:
		return longest, true
	default:
		return later(longest, highestFloor), ends >= enough
	}
}
