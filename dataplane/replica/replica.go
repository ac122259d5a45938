// Package replica runs Raft over a wal. The wal is the Raft log, so what is
// proposed is written once. A lone server is a group of one voter.
//
// A Replica starts no goroutine and reads no clock: one goroutine calls its methods.
package replica

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/wal"
)

// Mark identifies an applied entry. A state machine saves it with its state and
// hands it to Open, and must not trim the log past Record.
type Mark struct {
	Index, Term uint64
	Record      wal.Address
}

// Entry is a committed entry. Data is empty for Raft's own entries.
type Entry struct {
	Mark
	// Data is valid during Apply. DataAt is where the same bytes lie in the log.
	Data   []byte
	DataAt wal.Address
}

// StateMachine is given each committed entry once, in order.
type StateMachine interface {
	Apply(Entry) error
}

// Status is a replica's view of its group.
type Status struct {
	Term, AppliedIndex uint64
	Leader             bool
}

const (
	loneMember = 1
	// maxRecordOverhead bounds what Raft and the wal add to a proposal.
	maxRecordOverhead = 128
)

// Replica is one member of a Raft group.
type Replica struct {
	node    *raft.RawNode
	storage *storage
	machine StateMachine
	// What has been proposed since the last Advance.
	proposed      uint64
	proposedBytes int
}

// Open replays log into machine, starting after applied, and takes the lead.
// When it returns, everything that was ever committed has been applied.
func Open(e env.Env, log *wal.Log, applied Mark, machine StateMachine) (*Replica, error) {
	s := &storage{log: log, applied: applied, members: &raftpb.ConfState{Voters: []uint64{loneMember}}}
	if err := s.replay(machine); err != nil {
		return nil, err
	}
	node, err := raft.NewRawNode(&raft.Config{
		ID:                        loneMember,
		ElectionTick:              10,
		HeartbeatTick:             1,
		Storage:                   s,
		Applied:                   s.applied.Index,
		MaxSizePerMsg:             4 << 20,
		MaxUncommittedEntriesSize: 128 << 20,
		MaxInflightMsgs:           256,
		PreVote:                   true,
		CheckQuorum:               true,
		Logger:                    newRaftLogger(e.Log),
	})
	if err != nil {
		return nil, err
	}
	r := &Replica{node: node, storage: s, machine: machine}
	if err := node.Campaign(); err != nil {
		return nil, err
	}
	return r, r.Advance()
}

// Propose offers data for the log, and returns the index that it will have. data
// must not change until that index has been applied. If the disk is full the error
// is syscall.ENOSPC, and the replica carries on.
func (r *Replica) Propose(data []byte) (index uint64, err error) {
	// Raft cannot take an entry back, so its room is secured first.
	size := r.proposedBytes + len(data) + maxRecordOverhead
	if err := r.storage.log.Reserve(size); err != nil {
		return 0, err
	}
	if err := r.node.Propose(data); err != nil {
		return 0, err
	}
	r.proposedBytes = size
	r.proposed++
	return r.storage.lastIndex() + r.proposed, nil
}

// Advance syncs what has been proposed and applies what is committed. After an
// error the replica cannot be used.
func (r *Replica) Advance() error {
	r.proposedBytes, r.proposed = 0, 0
	for r.node.HasReady() {
		ready := r.node.Ready()
		if err := r.storage.save(ready); err != nil {
			return err
		}
		if n := len(ready.CommittedEntries); n > 0 {
			if err := r.storage.applyThrough(ready.CommittedEntries[n-1].GetIndex(), r.machine); err != nil {
				return err
			}
		}
		r.node.Advance(ready)
	}
	return nil
}

// Status describes the replica as of the last Advance.
func (r *Replica) Status() Status {
	status := r.node.BasicStatus()
	return Status{Term: status.GetTerm(), AppliedIndex: r.storage.applied.Index, Leader: status.RaftState == raft.StateLeader}
}
