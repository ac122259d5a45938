package replica

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// ErrNotLeader refuses what only a serving leader can do.
var ErrNotLeader = errors.New("this member does not lead its group")

// yieldTicks is how long a leader that will hand over goes on committing, so that
// what its clients have under way is confirmed rather than refused.
const yieldTicks = 2

// leadership is what a leader keeps for one term. Its term is 0 on other members.
type leadership struct {
	term  uint64
	ticks int
	heard map[peer.ID]heard
	// progress and spareBytes are as of the last tick, when commit was committed.
	progress   []peer.Progress
	spareBytes int64
	commit     uint64
	// deaf is set while no majority has been heard. The leader then falls silent, or its heartbeats
	// would keep the others from an election for up to another timeout, until Raft steps down.
	deaf bool
	// changeAt is the index of the last change of membership proposed.
	changeAt uint64
	// successor is set from yieldAt until the handover has succeeded or timed out.
	successor peer.ID
	yieldAt   int
}

type heard struct {
	peer.Health
	atTick int
}

// follow starts afresh whenever the lead is won or lost.
func (l *leadership) follow(status raft.BasicStatus) {
	switch {
	case status.RaftState != raft.StateLeader:
		*l = leadership{}
	case status.GetTerm() != l.term:
		*l = leadership{term: status.GetTerm(), heard: map[peer.ID]heard{}, spareBytes: math.MaxInt64}
	}
}

func (l *leadership) hear(from peer.ID, health peer.Health) {
	if l.term != 0 {
		l.heard[from] = heard{Health: health, atTick: l.ticks}
	}
}

// serving reports whether this member leads, and has applied all that earlier leaders committed.
func (r *replica) serving() bool { return r.lead.term != 0 && r.storage.applied.Term == r.lead.term }

func (r *replica) tickLead() {
	l := &r.lead
	l.ticks++
	l.hear(r.seat.identity.ID, r.seat.health())
	r.survey()
	switch waited := l.ticks - l.yieldAt; {
	case l.successor != 0 && waited == yieldTicks:
		r.node.TransferLeader(uint64(l.successor))
	case l.successor != 0 && waited > yieldTicks+electionTicks:
		l.successor = 0
	case l.successor != 0:
	case r.shouldYield() && (l.yieldAt == 0 || waited > 10*electionTicks) && r.handOver("") == nil:
	default: // with nobody fit to take over, it leads on
		r.tendMembers()
	}
}

// shouldYield reports whether the leader is damaged, or is full while a majority has room.
func (r *replica) shouldYield() bool {
	own := r.seat.health()
	return own.Unfit || own.SpareBytes <= 0 && r.lead.spareBytes > r.seat.config.Log.SegmentBytes
}

func (r *replica) survey() {
	l := &r.lead
	commit := r.node.BasicStatus().GetCommit()
	var spare []int64
	l.progress = nil // published, so never reused
	r.node.WithProgress(func(id uint64, _ raft.ProgressType, tracked tracker.Progress) {
		member, _ := r.storage.applied.Members.Find(peer.ID(id))
		last, ok := l.heard[member.ID]
		p := peer.Progress{Member: member, Health: last.Health, Lag: commit - min(tracked.Match, commit), Active: ok && l.ticks-last.atTick <= electionTicks}
		p.CaughtUp = p.Active && !p.Unfit && tracked.State == tracker.StateReplicate && tracked.Match >= l.commit
		l.progress = append(l.progress, p)
		if p.Active && !p.Learner {
			spare = append(spare, p.SpareBytes)
		}
	})
	slices.SortStableFunc(l.progress, func(a, b peer.Progress) int { return cmp.Compare(a.Name, b.Name) })
	majority := len(r.storage.applied.Members.Voters())/2 + 1
	if l.deaf = len(spare) < majority && l.ticks > electionTicks; len(spare) >= majority {
		slices.Sort(spare)
		l.spareBytes = spare[len(spare)-majority]
	}
	l.commit = commit
}

func fitter(p, other peer.Progress) bool {
	if hasRoom := p.SpareBytes > 0; hasRoom != (other.SpareBytes > 0) {
		return hasRoom
	}
	return p.Lag < other.Lag
}

// handOver starts passing the lead to the named voter, or to any that has caught up.
func (r *replica) handOver(name string) error {
	l := &r.lead
	if !r.serving() {
		return ErrNotLeader
	}
	if l.successor != 0 {
		return nil
	}
	var best *peer.Progress
	for i, p := range l.progress {
		lately := l.ticks-l.heard[p.ID].atTick <= yieldTicks
		if p.ID != r.seat.identity.ID && !p.Learner && p.CaughtUp && lately && (name == "" || p.Name == name) && (best == nil || fitter(p, *best)) {
			best = &l.progress[i]
		}
	}
	switch {
	case best != nil:
		l.successor, l.yieldAt = best.ID, l.ticks
		return nil
	case name == "":
		return errors.New("no other voter has caught up, so none can take the lead")
	default:
		return fmt.Errorf("%q is not another voter that has caught up, so it cannot take the lead", name)
	}
}
