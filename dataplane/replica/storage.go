package replica

import (
	"errors"
	"fmt"
	"io"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// storage is Raft's view of the wal: the entries not yet applied, and a window of those
// before them for followers that are a little behind. It never reads the disk for Raft.
// A follower that needs older entries is told so, and fetches them itself.
type storage struct {
	log       *wal.Log
	hardState *raftpb.HardState
	applied   Applied

	// entries follow base.
	base    peer.Point
	entries []record
	// appliedBytes is the size of the applied ones.
	appliedBytes int

	// lent are unsaved entries that Raft has without their data, which is still the machine's.
	lent []peer.Entry
	// borrowed is set while entries holds such data, which must not stay in the window.
	borrowed bool

	head codec.Writer
}

func (s *storage) last() peer.Point {
	if n := len(s.entries); n > 0 {
		return s.entries[n-1].Point
	}
	return s.base
}

func (s *storage) at(index uint64) *record { return &s.entries[index-s.base.Index-1] }

// append writes entries, which may replace some. They are durable after the log's next Sync.
func (s *storage) append(entries []*raftpb.Entry, commit uint64) (err error) {
	lent := s.lent
	for _, e := range entries {
		rec := record{Entry: fromRaft(e), commit: commit}
		if len(lent) > 0 && lent[0].Point == rec.Point {
			rec.Data, lent, s.borrowed = lent[0].Data, lent[1:], true
		}
		s.head = rec.appendHead(s.head[:0])
		if rec.at, err = s.log.Append(s.head, rec.Data); err != nil {
			return err
		}
		rec.dataAt = rec.at.Payload() + wal.Address(len(s.head))
		s.entries = append(s.entries[:rec.Index-s.base.Index-1], rec)
	}
	clear(s.lent)
	s.lent = s.lent[:0]
	return nil
}

// unappliedBytes is the size of the entries up to index that wait to be applied.
func (s *storage) unappliedBytes(index uint64) (size int) {
	for ; index > s.applied.Index; index-- {
		size += len(s.at(index).Data)
	}
	return size
}

// shrink forgets applied entries until at most windowBytes of them are left.
func (s *storage) shrink(windowBytes int) {
	n := 0
	for ; s.appliedBytes > windowBytes; n++ {
		s.base = s.entries[n].Point
		s.appliedBytes -= s.entries[n].windowBytes()
	}
	clear(s.entries[:n])
	s.entries = s.entries[n:]
}

// windowBytes counts more than the data, so that tiny entries cannot pile up.
func (r *record) windowBytes() int { return len(r.Data) + 256 }

// replay reads the log from the record that was applied last, and calls
// applyThrough as it learns what is committed, so memory stays flat.
func (s *storage) replay(applyThrough func(index uint64) error) error {
	from := s.applied
	cursor := s.log.NewCursor(from.Record)
	for found := from.Index == 0; ; found = true {
		switch rec, err := nextRecord(cursor); {
		case errors.Is(err, io.EOF) && found:
			return nil
		case errors.Is(err, io.EOF):
			return s.log.Damage(from.Record, fmt.Sprintf("the log ends before entry %d, which the checkpoint includes", from.Index))
		case errors.Is(err, wal.ErrTrimmed):
			return s.log.Damage(cursor.Position(), fmt.Sprintf("the segment is missing, and the checkpoint stops at entry %d", from.Index))
		case err != nil:
			return err
		case !found && rec.Point != from.Point:
			return s.log.Damage(rec.at, fmt.Sprintf("the checkpoint expects entry %d here", from.Index))
		case found:
			if s.entries, err = extend(s.log, s.entries, s.base.Index, rec); err != nil {
				return err
			}
			if err := applyThrough(rec.commit); err != nil {
				return err
			}
			s.shrink(0)
		}
	}
}

func confState(members peer.Members) *raftpb.ConfState {
	state := &raftpb.ConfState{}
	for _, m := range members {
		if m.Learner {
			state.Learners = append(state.Learners, uint64(m.ID))
		} else {
			state.Voters = append(state.Voters, uint64(m.ID))
		}
	}
	return state
}

// The methods below implement raft.Storage.

func (s *storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	return s.hardState, confState(s.applied.Members), nil
}

func (s *storage) FirstIndex() (uint64, error) { return s.base.Index + 1, nil }

func (s *storage) LastIndex() (uint64, error) { return s.last().Index, nil }

func (s *storage) Term(index uint64) (uint64, error) {
	switch {
	case index < s.base.Index:
		return 0, raft.ErrCompacted
	case index == s.base.Index:
		return s.base.Term, nil
	case index > s.last().Index:
		return 0, raft.ErrUnavailable
	}
	return s.at(index).Term, nil
}

func (s *storage) Entries(lo, hi, maxBytes uint64) (entries []*raftpb.Entry, err error) {
	if lo <= s.base.Index {
		return nil, raft.ErrCompacted
	}
	for size := uint64(0); lo < hi; lo++ {
		if size += uint64(len(s.at(lo).Data)); size > maxBytes && len(entries) > 0 {
			break
		}
		entries = append(entries, toRaft(s.at(lo).Entry))
	}
	return entries, nil
}

// Snapshot has no data. Its message only tells a follower that it is behind the window.
func (s *storage) Snapshot() (*raftpb.Snapshot, error) {
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: new(s.base.Index), Term: new(s.base.Term), ConfState: confState(nil)}}, nil
}
