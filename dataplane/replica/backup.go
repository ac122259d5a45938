package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/google/uuid"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// ErrNoMajority means that a member cannot tell what its group has confirmed.
var ErrNoMajority = errors.New("most of the group's voters do not answer, so this member may lack confirmed messages")

// CatchUp returns once the member has applied all that its group had confirmed at the call. Each
// confirmed entry is in the log of one of any majority, so it needs no leader's word.
func (s *Seat) CatchUp(ctx context.Context) error {
	// The end of a log may never be committed, so each round can lower the goal.
	for goal := uint64(math.MaxUint64); ; {
		furthest, err := s.furthestOfMajority(ctx)
		if err != nil {
			return err
		}
		if goal = min(goal, furthest); s.Status().Applied >= goal {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("this member is behind its group: %w", ctx.Err())
		case <-s.env.Clock.After(TickInterval):
		}
	}
}

func (s *Seat) furthestOfMajority(ctx context.Context) (furthest uint64, _ error) {
	self := s.Status()
	voters, heard := self.Members.Voters(), 0
	if len(voters) == 1 && voters.Has(self.Self.ID) {
		return self.Applied, nil
	}
	for _, voter := range voters {
		info, err := *self, error(nil)
		if voter.ID != self.Self.ID {
			askCtx, cancel := context.WithTimeout(ctx, askTimeout)
			info, err = s.config.Network.Peer(voter.Address).Info(askCtx)
			cancel()
		}
		if err == nil && info.Self.ID == voter.ID && info.Loss == peer.NoLoss && info.MembersAt <= self.MembersAt {
			furthest, heard = max(furthest, info.Last.Index), heard+1
		}
	}
	if heard <= len(voters)/2 {
		return 0, ErrNoMajority
	}
	return furthest, nil
}

// Freeze lays out the state in dir as in a seat's own, out of hard links, and returns where its log ends.
func (s *Seat) Freeze(dir string) (wal.Address, error) {
	frozen := &export{dir: s.env.FS.PathJoin(dir, stateName)}
	err := s.reading(func(r *replica) error { return s.freeze(r, frozen) })
	return frozen.logEnd, err
}

// StateDirs returns where a seat in dir keeps its log and its checkpoint.
func StateDirs(e env.Env, dir string) (log, checkpoint string) {
	return e.FS.PathJoin(dir, stateName, logName), e.FS.PathJoin(dir, stateName, checkpointName)
}

// ReplayAll gives apply every entry of a log after from, committed or not, and returns the last
// as the start of a group that has no members yet.
func ReplayAll(log *wal.Log, from Applied, apply func(Entry) error) (Applied, error) {
	s := &storage{log: log, applied: from, base: from.Point}
	applyThrough := func(index uint64) error {
		for s.applied.Index < index {
			rec := s.at(s.applied.Index + 1)
			s.applied.Point, s.applied.Record = rec.Point, rec.at
			s.appliedBytes += rec.windowBytes()
			entry := Entry{Applied: s.applied}
			if rec.Type == raftpb.EntryNormal {
				entry.Data, entry.DataAt = rec.Data, rec.dataAt
			}
			if err := apply(entry); err != nil {
				return err
			}
		}
		return nil
	}
	err := s.replay(applyThrough)
	if err == nil {
		err = applyThrough(s.last().Index)
	}
	last := s.applied
	last.Members, last.MembersAt, last.RestoredAt = nil, last.Index, last.Index
	return last, err
}

// Refound makes the state in dir, whose checkpoint is at restored, that of a new group. The
// server that opens it next is its one member.
func Refound(e env.Env, dir string, restored Applied) error {
	id := identity{
		Format: identityFormat, ID: peer.ID(1 + rand.Uint64N(maxID)), Group: uuid.NewString(), //nolint:gosec // An id is no secret.
		Term: restored.Term, MembersAt: restored.MembersAt, Written: true,
	}
	return e.ReplaceFile(e.FS.PathJoin(dir, identityName), id.encode())
}

// Inspect checks a seat's member file, and returns the group and the term in it.
func Inspect(e env.Env, dir string) (group string, term uint64, err error) {
	path := e.FS.PathJoin(dir, identityName)
	raw, readErr := e.ReadFile(path)
	id, err := decodeIdentity(path, raw)
	return id.Group, id.Term, cmp.Or(readErr, err)
}
