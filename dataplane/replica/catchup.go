package replica

import (
	"context"
	"errors"
	"io"
	"sort"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// fetchEntries gets committed entries from the leader's disk, and gives them to Raft as if
// the leader had sent them. So the leader's turns never wait for a read, the follower sets
// the pace, and Raft's own replication takes over once the log reaches the leader's window.
func (s *Seat) fetchEntries(ctx context.Context, self peer.Info) (time.Duration, error) {
	s.mu.Lock()
	after := s.replica.storage.applied.Point
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	reply, err := s.config.Network.Peer(self.Leader.Address).Entries(ctx, peer.EntriesRequest{From: self.Self.ID, After: after.Index})
	if err != nil {
		return 0, waitf("fetching entries from %s: %w", self.Leader.Name, err)
	}
	if reply.Trimmed {
		s.keeper.trimmed, s.keeper.trimmedAfter = true, after.Index
		return 0, nil
	}
	m := &raftpb.Message{
		Type: new(raftpb.MsgApp), From: new(uint64(self.Leader.ID)), To: new(uint64(self.Self.ID)), Term: new(self.Term),
		Index: new(after.Index), LogTerm: new(after.Term), Commit: new(after.Index),
	}
	for _, e := range reply.Entries {
		if e.Term > self.Term {
			break // that member has since followed a later leader
		}
		m.Entries, m.Commit = append(m.Entries, toRaft(e)), new(e.Index)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.Wake()
	r := s.replica
	if status := r.node.BasicStatus(); status.Lead != m.GetFrom() || status.GetTerm() != self.Term || r.failure != nil {
		return keepInterval, nil
	}
	r.behind = reply.More
	if r.failure = r.step(m); r.failure == nil {
		r.failure = r.advance()
	}
	if r.storage.applied.Index == after.Index || !reply.More {
		return keepInterval, nil
	}
	return 0, nil
}

// bookmarks remembers where each follower's last fetch ended, to spare the next a search.
type bookmarks struct {
	mu     sync.Mutex
	byPeer map[peer.ID]bookmark
}

type bookmark struct {
	index uint64
	at    wal.Address
}

func (b *bookmarks) get(id peer.ID) bookmark {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byPeer[id]
}

func (b *bookmarks) set(id peer.ID, mark bookmark) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byPeer == nil || len(b.byPeer) > MaxMembers {
		b.byPeer = map[peer.ID]bookmark{}
	}
	b.byPeer[id] = mark
}

// Entries implements peer.Peer. Each record is checked against its checksum on the way out.
func (s *Seat) Entries(_ context.Context, request peer.EntriesRequest) (reply peer.Entries, err error) {
	if !s.Status().Members.Has(request.From) {
		return reply, errStranger
	}
	err = s.reading(func(r *replica) error {
		s.mu.Lock()
		applied := r.storage.applied
		s.mu.Unlock()
		if reply.Trimmed = request.After < applied.RestoredAt; reply.Trimmed || request.After >= applied.Index {
			return nil
		}
		var err error
		from := r.bookmarks.get(request.From)
		if from.at == 0 || from.index != request.After {
			from.at, err = seek(r.storage.log, request.After+1)
		}
		var records []record
		if err == nil {
			records, err = readCommitted(r.storage.log, from.at, request.After, applied.Record)
		}
		if reply.Trimmed = errors.Is(err, wal.ErrTrimmed); reply.Trimmed {
			return nil
		} else if err != nil {
			return err
		}
		for _, rec := range records {
			reply.Entries = append(reply.Entries, rec.Entry)
			reply.More = rec.Index < applied.Index
			r.bookmarks.set(request.From, bookmark{index: rec.Index, at: rec.at})
		}
		return nil
	})
	return reply, err
}

// seek returns an address from which reading on meets the entry at index. Any record whose
// index is no higher will do, since writing it superseded all that came after that index.
func seek(log *wal.Log, index uint64) (at wal.Address, err error) {
	segments := log.Segments()
	beyond := sort.Search(len(segments), func(i int) bool {
		first, readErr := nextRecord(log.NewCursor(segments[i].Start))
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			err = readErr
		}
		return readErr != nil || first.Index > index
	})
	if err == nil && beyond == 0 {
		err = wal.ErrTrimmed
	}
	if err != nil {
		return 0, err
	}
	return segments[beyond-1].Start, nil
}

// readCommitted returns about a chunk of the entries that follow index after. The record at
// through is known to be committed; an earlier one is once a later one says so.
func readCommitted(log *wal.Log, from wal.Address, after uint64, through wal.Address) (records []record, err error) {
	committed, size := 0, 0
	for cursor := log.NewCursor(from); size < peer.MaxChunkBytes && cursor.Position() <= through; {
		rec, err := nextRecord(cursor)
		if err != nil {
			return nil, err
		}
		if rec.Index <= after {
			records = records[:0]
			continue
		}
		if records, err = extend(log, records, after, rec); err != nil {
			return nil, err
		}
		if rec.at == through {
			rec.commit = rec.Index
		}
		for ; after+uint64(committed) < rec.commit && size < peer.MaxChunkBytes; committed++ {
			size += records[committed].windowBytes()
		}
	}
	return records[:committed], nil
}
