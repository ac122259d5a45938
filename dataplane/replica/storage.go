package replica

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/wal"
)

// storage is Raft's view of the wal. It keeps in memory only the entries that
// have yet to be applied.
type storage struct {
	log       *wal.Log
	state     hardState
	members   *raftpb.ConfState
	applied   Mark
	unapplied []located
	head      codec.Writer
}

type located struct {
	entry        *raftpb.Entry
	record, data wal.Address
}

// save makes what Raft asks for durable.
func (s *storage) save(ready raft.Ready) error {
	if h := ready.HardState; !raft.IsEmptyHardState(h) {
		s.state = hardState{term: h.GetTerm(), vote: h.GetVote(), commit: h.GetCommit()}
	}
	if !ready.MustSync {
		return nil
	}
	for _, entry := range ready.Entries {
		s.head = appendRecordHead(s.head[:0], s.state, entry)
		at, err := s.log.Append(s.head, entry.GetData())
		if err != nil {
			return err
		}
		s.add(entry, at, len(s.head))
	}
	if len(ready.Entries) == 0 {
		if _, err := s.log.Append(appendRecordHead(s.head[:0], s.state, nil)); err != nil {
			return err
		}
	}
	return s.log.Sync()
}

func (s *storage) add(entry *raftpb.Entry, record wal.Address, headBytes int) {
	kept := s.unapplied[:entry.GetIndex()-s.applied.Index-1]
	s.unapplied = append(kept, located{entry: entry, record: record, data: record.Payload() + wal.Address(headBytes)})
}

// applyThrough hands the entries up to index to the state machine, and forgets them.
func (s *storage) applyThrough(index uint64, machine StateMachine) error {
	for s.applied.Index < index {
		next := s.unapplied[0]
		s.applied = Mark{Index: next.entry.GetIndex(), Term: next.entry.GetTerm(), Record: next.record}
		s.unapplied = slices.Delete(s.unapplied, 0, 1)
		if err := machine.Apply(Entry{Mark: s.applied, Data: next.entry.GetData(), DataAt: next.data}); err != nil {
			return err
		}
	}
	return nil
}

func (s *storage) lastIndex() uint64 { return s.applied.Index + uint64(len(s.unapplied)) }

// The methods below implement raft.Storage.

func (s *storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	return &raftpb.HardState{Term: new(s.state.term), Vote: new(s.state.vote), Commit: new(s.applied.Index)}, s.members, nil
}

func (s *storage) FirstIndex() (uint64, error) { return s.applied.Index + 1, nil }

func (s *storage) LastIndex() (uint64, error) { return s.lastIndex(), nil }

func (s *storage) Term(index uint64) (uint64, error) {
	switch {
	case index < s.applied.Index:
		return 0, raft.ErrCompacted
	case index == s.applied.Index:
		return s.applied.Term, nil
	case index > s.lastIndex():
		return 0, raft.ErrUnavailable
	}
	return s.unapplied[index-s.applied.Index-1].entry.GetTerm(), nil
}

func (s *storage) Entries(lo, hi, maxBytes uint64) ([]*raftpb.Entry, error) {
	if lo <= s.applied.Index {
		return nil, raft.ErrCompacted
	}
	var entries []*raftpb.Entry
	var size uint64
	for _, l := range s.unapplied[lo-s.applied.Index-1 : hi-s.applied.Index-1] {
		if size += uint64(len(l.entry.GetData())); size > maxBytes && len(entries) > 0 {
			break
		}
		entries = append(entries, l.entry)
	}
	return entries, nil
}

func (s *storage) Snapshot() (*raftpb.Snapshot, error) {
	return nil, raft.ErrSnapshotTemporarilyUnavailable
}
