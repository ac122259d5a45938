package replica

import (
	"cmp"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

const (
	// overlapBytes of entries take long enough to apply that it pays to do so during the next sync.
	overlapBytes = 64 << 10
	// maxStreak bounds the commits of one turn, so that ticks and other callers get the lock.
	maxStreak = 16
)

// gather lets the machine propose. A lone member commits an entry by saving it, so under load it
// saves at once and asks again: the next sync can then overlap the applying.
func (r *replica) gather() error {
	for streak := 1; r.failure == nil && r.serving(); streak++ {
		if r.machine.Propose(r); !r.alone() || r.unsavedBytes < overlapBytes || streak == maxStreak {
			break
		}
		if err := r.handleReady(); err != nil {
			return err
		}
	}
	return nil
}

// advance does all that Raft asks for: it saves, sends and applies.
func (r *replica) advance() error {
	for r.failure == nil && r.node.HasReady() {
		if err := r.handleReady(); err != nil {
			return err
		}
	}
	r.unsavedBytes, r.proposed = 0, 0
	if len(r.storage.applied.Members) > 1 && !r.storage.borrowed {
		r.storage.shrink(r.seat.config.WindowBytes)
	} else {
		r.storage.shrink(0)
	}
	r.storage.borrowed, r.probing = false, false
	r.lead.follow(r.node.BasicStatus())
	r.led = max(r.led, r.lead.term)
	return r.failure
}

func (r *replica) handleReady() error {
	if r.failure != nil {
		return r.failure
	}
	r.unsavedBytes, r.proposed = 0, 0
	ready := r.node.Ready()
	if err := r.saveVote(ready.HardState); err != nil {
		return err
	}
	var committed, early uint64
	if n := len(ready.CommittedEntries); n > 0 {
		committed = ready.CommittedEntries[n-1].GetIndex()
	}
	// A leader's messages promise nothing about its own disk, so all disks write at once.
	// Nor need its clients wait for this sync to hear of entries that it has saved before.
	leading := ready.SoftState == nil && r.node.BasicStatus().RaftState == raft.StateLeader
	if leading {
		if err := r.noteChanges(ready.CommittedEntries); err != nil {
			return err
		}
		r.send(ready.Messages)
		early = committed
	}
	if err := r.saveEntries(ready.Entries, r.node.BasicStatus().GetCommit(), early); err != nil {
		return err
	}
	if !leading {
		r.send(ready.Messages)
	}
	if err := r.applyThrough(committed); err != nil {
		return err
	}
	r.node.Advance(ready)
	return nil
}

func (r *replica) saveVote(state *raftpb.HardState) error {
	term, vote := state.GetTerm(), peer.ID(state.GetVote())
	if raft.IsEmptyHardState(state) || term == r.seat.identity.Term && vote == r.seat.identity.Vote {
		return nil
	}
	if vote != 0 {
		r.election.restart(r.seat.random)
	}
	return r.seat.updateIdentity(func(id *identity) { id.Term, id.Vote = term, vote })
}

// saveEntries makes entries durable, and meanwhile applies older ones through index early.
func (r *replica) saveEntries(entries []*raftpb.Entry, commit, early uint64) error {
	if len(entries) == 0 {
		return nil
	}
	early = min(early, entries[0].GetIndex()-1)
	if err := r.storage.append(entries, commit); err != nil {
		return err
	}
	applied := make(chan error, 1)
	apply := func() { applied <- r.applyThrough(early) }
	if r.storage.unappliedBytes(early) < overlapBytes {
		apply()
	} else {
		go apply() // it has the replica to itself, since a sync touches only the log
	}
	if err := cmp.Or(r.storage.log.Sync(), <-applied); err != nil || r.seat.identity.Written {
		return err
	}
	return r.seat.updateIdentity(func(id *identity) { id.Written = true })
}
