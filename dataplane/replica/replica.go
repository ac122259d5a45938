package replica

import (
	"errors"
	"fmt"
	"syscall"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

const (
	maxMessageBytes  = 2 << 20
	maxInFlightBytes = 8 << 20
	// maxUncommittedBytes is above what a machine lets wait, so that it is the one to refuse.
	maxUncommittedBytes = 128 << 20
	// keepFreeBytes is what a follower's log leaves of the volume, for its vote and its checkpoint.
	keepFreeBytes = 4 << 20
)

// replica is one opening of the log, the state machine and Raft. Seat.mu guards it.
type replica struct {
	seat    *Seat
	storage *storage
	machine Machine
	node    *raft.RawNode // nil during replay

	// What Raft has been given since the last advance.
	unsavedBytes int
	proposed     uint64
	// probing is set by the answer to a heartbeat, on which Raft looks for entries that were lost.
	probing bool
	// failure is from an advance inside Propose.
	failure error

	// behind is set when the leader has said that its window is ahead of this log.
	behind           bool
	rejectedThisTick bool
	// idleSince is the end of the log at the last tick.
	idleSince wal.Address
	election  election
	lead      leadership
	// led is the last term in which it has led.
	led       uint64
	bookmarks bookmarks
}

// startRaft replays the log into the machine and starts Raft where that ends.
func (r *replica) startRaft() (err error) {
	id, s := &r.seat.identity, r.storage
	if err := s.replay(r.applyThrough); err != nil {
		return err
	}
	// Or the last member left would wait for the vote of one that it has removed.
	if term, err := s.Term(id.Changed.Index); err == nil && term == id.Changed.Term {
		if err := r.applyThrough(id.Changed.Index); err != nil {
			return err
		}
	}
	// A copied state may be the first to tell of it.
	if err := r.seat.learnMembers(s.applied.Members, s.applied.MembersAt); err != nil {
		return err
	}
	if !id.Written && id.founding() {
		if err := r.writeFounders(); err != nil {
			return err
		}
	}
	if id.Written && intact(id.Loss) && s.last().Index == 0 {
		return s.log.Damage(s.log.Start(), "the log is empty, and once had entries")
	}
	s.hardState = &raftpb.HardState{Term: new(id.Term), Vote: new(uint64(id.Vote)), Commit: new(s.applied.Index)}
	if term := s.last().Term; term > id.Term { // in a log copied from a peer
		s.hardState.Term, s.hardState.Vote = new(term), new(raft.None)
	}
	r.node, err = raft.NewRawNode(&raft.Config{
		ID:                        uint64(id.ID),
		ElectionTick:              electionTicks,
		HeartbeatTick:             1,
		Storage:                   s,
		Applied:                   s.applied.Index,
		MaxSizePerMsg:             maxMessageBytes,
		MaxCommittedSizePerReady:  maxUncommittedBytes,
		MaxUncommittedEntriesSize: maxUncommittedBytes,
		MaxInflightMsgs:           1024,
		MaxInflightBytes:          maxInFlightBytes,
		PreVote:                   true,
		CheckQuorum:               true,
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
		Logger:                    newRaftLogger(r.seat.env.Log),
	})
	return err
}

// Propose implements Proposer.
func (r *replica) Propose(data []byte) (peer.Point, error) {
	if !r.alone() {
		return r.propose(len(data), func() error { return r.node.Propose(data) })
	}
	// Raft copies what it is given. With nobody to send it to, it need only number the entry.
	at, err := r.propose(len(data), func() error { return r.node.Propose(nil) })
	if err == nil {
		r.storage.lent = append(r.storage.lent, peer.Entry{Point: at, Data: data})
	}
	return at, err
}

func (r *replica) alone() bool { return len(r.storage.applied.Members) == 1 && !r.changing() }

func (r *replica) propose(size int, propose func() error) (peer.Point, error) {
	if err := r.reserve(size + maxRecordOverhead); err != nil {
		return peer.Point{}, err
	}
	if !r.serving() || propose() != nil {
		return peer.Point{}, ErrNotLeader
	}
	r.proposed++
	return peer.Point{Term: r.lead.term, Index: r.storage.last().Index + r.proposed}, nil
}

// reserve secures room in the log before Raft is given entries, since it cannot take them back.
func (r *replica) reserve(size int) error {
	if r.failure == nil && !r.storage.log.Fits(r.unsavedBytes+size) {
		if r.failure = r.advance(); r.failure == nil {
			if err := r.storage.log.Reserve(size); errors.Is(err, syscall.ENOSPC) {
				return err
			} else if err != nil {
				r.failure = err
			}
		}
	}
	r.unsavedBytes += size
	return r.failure
}

// receive gives Raft a message from another member.
func (r *replica) receive(e peer.Envelope) error {
	m := e.Message
	if e.Group != r.seat.identity.Group || peer.ID(m.GetTo()) != r.seat.identity.ID {
		return nil
	}
	r.lead.hear(peer.ID(m.GetFrom()), e.Health)
	switch m.GetType() {
	case raftpb.MsgSnap:
		r.behind = true
		return nil
	case raftpb.MsgHeartbeatResp:
		r.probing = true
	case raftpb.MsgApp, raftpb.MsgHeartbeat:
		if m.GetTerm() >= r.node.BasicStatus().GetTerm() {
			r.election.restart(r.seat.random)
		}
	default:
	}
	m, err := r.screen(m)
	if m == nil || err != nil {
		return err
	}
	return r.step(m)
}

func (r *replica) step(m *raftpb.Message) error {
	size := 0
	for _, e := range m.GetEntries() {
		size += len(e.GetData()) + maxRecordOverhead
	}
	if size > 0 && (r.full(size) || r.reserve(size) != nil) {
		return r.failure // with a full disk, the leader sends the entries again
	}
	_ = r.node.Step(m) // it refuses only what strangers send
	return nil
}

// full reports whether entries of this size need a segment that the volume cannot spare.
func (r *replica) full(size int) bool {
	if r.storage.log.Fits(r.unsavedBytes + size) {
		return false
	}
	volume, err := r.seat.env.FS.GetDiskUsage(r.seat.dir)
	return err == nil && int64(volume.AvailBytes) < max(r.seat.config.Log.SegmentBytes, int64(size))+keepFreeBytes
}

func (r *replica) send(messages []*raftpb.Message) {
	s := r.seat
	for _, m := range messages {
		if m.GetType() == raftpb.MsgSnap {
			// Raft then says it again after each heartbeat, for as long as it is true.
			r.node.ReportSnapshot(m.GetTo(), raft.SnapshotFailure)
		}
		if m.GetType() == raftpb.MsgAppResp && m.GetReject() && s.identity.Loss != peer.NoLoss {
			// A leader never goes back below what was confirmed to it, and would ask again at once, for ever.
			if r.rejectedThisTick {
				continue
			}
			r.rejectedThisTick = true
		}
		if m.GetType() == raftpb.MsgApp && len(m.GetEntries()) == 0 && m.GetIndex() > m.GetCommit() && !r.probing {
			continue // It only tells of a commit, and so will the next. Under load that is half of all messages.
		}
		if to, ok := s.member(peer.ID(m.GetTo())); ok && !r.lead.deaf {
			s.config.Network.Send(to.Address, peer.Envelope{Group: s.identity.Group, Health: s.health(), Message: m})
		}
	}
}

// applyThrough hands the entries up to index to the state machine.
func (r *replica) applyThrough(index uint64) error {
	for s := r.storage; s.applied.Index < index; {
		rec := s.at(s.applied.Index + 1)
		entry := Entry{Applied: s.applied}
		entry.Point, entry.Record = rec.Point, rec.at
		if rec.Type == raftpb.EntryNormal {
			entry.Data, entry.DataAt = rec.Data, rec.dataAt
		} else if err := r.applyChange(rec, &entry.Applied); err != nil {
			return fmt.Errorf("applying the membership in entry %d: %w", rec.Index, err)
		}
		s.applied = entry.Applied
		s.appliedBytes += rec.windowBytes()
		if err := r.machine.Apply(entry); err != nil {
			return err
		}
	}
	return nil
}

func (r *replica) tick() error {
	r.rejectedThisTick = false
	if log := r.storage.log; log.End() == r.idleSince {
		if err := log.Witness(); err != nil {
			return err
		}
	}
	r.idleSince = r.storage.log.End()
	if r.lead.term == 0 {
		r.tickElection()
		return nil
	}
	r.node.Tick()
	r.tickLead()
	return nil
}
