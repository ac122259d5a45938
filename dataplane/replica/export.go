package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// exportLife is how long an export outlasts its last read. Until then its links keep
// segments on the disk that the log has trimmed.
const exportLife = 2 * time.Minute

// errStranger keeps a member from taking the state of another group that has come to be at an address.
var errStranger = errors.New("the caller is not a member of this server's group")

// exports are the copies of the state that are frozen for peers.
type exports struct {
	mu     sync.Mutex
	byPeer map[peer.ID]*export
}

type export struct {
	peer.Manifest
	dir    string
	usedAt time.Time
	logEnd wal.Address
}

// Export implements peer.Peer.
func (s *Seat) Export(_ context.Context, from peer.ID) (peer.Manifest, error) {
	if info := s.Status(); !info.Members.Has(from) {
		return peer.Manifest{}, errStranger
	} else if info.Damage != "" || info.Loss != peer.NoLoss {
		return peer.Manifest{}, errors.New("this member is itself being repaired")
	}
	x := &s.exports
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byPeer[from] == nil {
		if len(x.byPeer) >= MaxMembers {
			return peer.Manifest{}, errors.New("too many members are copying this one")
		}
		s.mu.Lock()
		id := s.random.Uint64()
		s.mu.Unlock()
		made := &export{Manifest: peer.Manifest{ID: id}, dir: s.path(outgoingName, fmt.Sprintf("%016x", id))}
		if err := s.reading(func(r *replica) error { return s.freeze(r, made) }); err != nil {
			return peer.Manifest{}, errors.Join(err, s.env.FS.RemoveAll(made.dir))
		}
		if x.byPeer == nil {
			x.byPeer = map[peer.ID]*export{}
		}
		x.byPeer[from], made.usedAt = made, s.env.Clock.Now()
	}
	return x.byPeer[from].Manifest, nil
}

func (s *Seat) freeze(r *replica, x *export) (err error) {
	fs := s.env.FS
	logDir := fs.PathJoin(x.dir, logName)
	if err := fs.MkdirAll(logDir, 0o700); err != nil {
		return err
	}
	// The log is linked before the checkpoint, for all that this still points at, and
	// again after it, for the entry that it ends with.
	if err := r.storage.log.Link(logDir); err != nil {
		return err
	}
	if err := r.machine.Export(fs.PathJoin(x.dir, checkpointName)); err != nil {
		return err
	}
	x.logEnd = r.storage.log.End()
	if err := r.storage.log.Link(logDir); err != nil {
		return err
	}
	x.Files, err = s.listState(x.dir)
	return err
}

// listState lists the files of the state, or of a copy of it, in dir.
func (s *Seat) listState(dir string) (files []peer.File, _ error) {
	fs := s.env.FS
	for _, part := range []string{checkpointName, logName} {
		names, err := fs.List(fs.PathJoin(dir, part))
		if err != nil {
			return nil, err
		}
		slices.Sort(names)
		for _, name := range names {
			info, err := fs.Stat(fs.PathJoin(dir, part, name))
			if err != nil {
				return nil, err
			}
			files = append(files, peer.File{Path: path.Join(part, name), Bytes: info.Size()})
		}
	}
	return files, nil
}

// Chunk implements peer.Peer. The receiver checks the copy before it uses any of it.
func (s *Seat) Chunk(_ context.Context, request peer.ChunkRequest) (_ []byte, err error) {
	s.exports.mu.Lock()
	x := s.exports.byPeer[request.From]
	if x != nil {
		x.usedAt = s.env.Clock.Now()
	}
	s.exports.mu.Unlock()
	if x == nil || x.ID != request.Manifest {
		return nil, errors.New("that export is gone")
	}
	if request.File < 0 || request.File >= len(x.Files) || request.Offset < 0 || request.Offset >= x.Files[request.File].Bytes {
		return nil, errors.New("that export has no such bytes")
	}
	file, err := s.env.FS.Open(s.env.FS.PathJoin(x.dir, x.Files[request.File].Path))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	chunk := make([]byte, min(x.Files[request.File].Bytes-request.Offset, peer.MaxChunkBytes))
	_, err = io.ReadFull(io.NewSectionReader(file, request.Offset, int64(len(chunk))), chunk)
	return chunk, err
}

// Release implements peer.Peer.
func (s *Seat) Release(_ context.Context, request peer.ReleaseRequest) error {
	if request.Suspect {
		s.scrub.urgent.Store(true)
	}
	return s.exports.drop(s, func(id peer.ID, _ *export) bool { return id == request.From })
}

func (x *exports) expire(s *Seat) {
	if err := x.drop(s, func(_ peer.ID, e *export) bool { return s.env.Clock.Since(e.usedAt) > exportLife }); err != nil {
		s.env.Log.Error(err, "Could not delete an export")
	}
}

func (x *exports) drop(s *Seat, done func(peer.ID, *export) bool) (err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for id, e := range x.byPeer {
		if done(id, e) {
			delete(x.byPeer, id)
			err = errors.Join(err, s.env.FS.RemoveAll(e.dir))
		}
	}
	return err
}
