package replica

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

const (
	// copyBytesPerSecond leaves the source's disk and network room for its clients.
	copyBytesPerSecond = 200 << 20
	// resumePatience is how long a copy waits for a source that no longer leads.
	resumePatience = 30 * time.Second
	// transferName is a directory in incoming/: the source's id, and its manifest's.
	transferName = "%d-%x"
)

// transfer is a copy of a peer's state that is under way. How far it has come is the
// size of its files, so it goes on after a broken connection or a restart.
type transfer struct {
	source peer.Member
	peer.Manifest
	dir string
	// next is the first file that may be incomplete.
	next int
}

// copyState takes one step of replacing a follower's state. Meanwhile the member goes on
// voting and confirming with the state that it has.
func (s *Seat) copyState(ctx context.Context, self peer.Info) (time.Duration, error) {
	k := &s.keeper
	t := k.transfer
	if t == nil {
		return 0, s.beginTransfer(ctx, self)
	}
	if t.next == len(t.Files) {
		return 0, s.install(ctx, self, t)
	}
	began := s.env.Clock.Now()
	n, err := s.copyChunk(ctx, self.Self.ID, t)
	if err != nil {
		k.transfer = nil
		return 0, waitf("copying the state of %s: %w", t.source.Name, err)
	}
	if n > 0 {
		k.copiedAt = s.env.Clock.Now()
	}
	return max(time.Duration(n)*time.Second/copyBytesPerSecond-s.env.Clock.Since(began), 0), nil
}

// beginTransfer goes on with the copy that is on the disk, or starts one. A new one is always
// of the leader: any other member may lack entries of which this one has the last good copy.
func (s *Seat) beginTransfer(ctx context.Context, self peer.Info) error {
	source := self.Leader
	if begun, ok := s.begunFrom(); ok && s.env.Clock.Since(s.keeper.copiedAt) < resumePatience {
		source = begun
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	manifest, err := s.config.Network.Peer(source.Address).Export(ctx, self.Self.ID)
	if err != nil {
		return waitf("copying the state of %s: %w", source.Name, err)
	}
	t := &transfer{source: source, Manifest: manifest, dir: s.path(incomingName, fmt.Sprintf(transferName, source.ID, manifest.ID))}
	if _, err := s.env.FS.Stat(t.dir); errors.Is(err, fs.ErrNotExist) {
		if err := s.dropTransfer(); err != nil || source.ID != self.Leader.ID {
			return err
		}
	}
	if err := s.prepare(t); err != nil {
		return waitf("copying the state of %s: %w", source.Name, err)
	}
	if err := s.makeRoomFor(ctx, t, self); err != nil {
		return err
	}
	s.env.Log.Info("Copying a peer's state", "from", source.Name, "files", len(manifest.Files))
	s.keeper.transfer = t
	return nil
}

// begunFrom returns the source of the copy that is on the disk, if there is one.
func (s *Seat) begunFrom() (peer.Member, bool) {
	var source, manifest uint64
	if names, _ := s.env.FS.List(s.path(incomingName)); len(names) > 0 {
		_, _ = fmt.Sscanf(names[0], transferName, &source, &manifest) // no member has id 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.member(peer.ID(source))
}

func (s *Seat) dropTransfer() error {
	s.keeper.transfer = nil
	return s.env.FS.RemoveAll(s.path(incomingName))
}

func (s *Seat) prepare(t *transfer) error {
	for _, file := range t.Files {
		if !fs.ValidPath(file.Path) {
			return fmt.Errorf("it names a file %q", file.Path)
		}
	}
	return errors.Join(s.env.MakeDir(s.env.FS.PathJoin(t.dir, logName)), s.env.MakeDir(s.env.FS.PathJoin(t.dir, checkpointName)))
}

// copied returns how much of a file is here, or -1 if it is not.
func (s *Seat) copied(t *transfer, file peer.File) int64 {
	info, err := s.env.FS.Stat(s.env.FS.PathJoin(t.dir, file.Path))
	if err != nil {
		return -1
	}
	return info.Size()
}

func (s *Seat) copyChunk(ctx context.Context, self peer.ID, t *transfer) (n int, err error) {
	file := t.Files[t.next]
	offset := s.copied(t, file)
	if offset >= file.Bytes {
		t.next++
		return 0, nil
	}
	var chunk []byte
	if offset = max(offset, 0); file.Bytes > 0 {
		ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
		defer cancel()
		chunk, err = s.config.Network.Peer(t.source.Address).Chunk(ctx, peer.ChunkRequest{From: self, Manifest: t.ID, File: t.next, Offset: offset})
		if err != nil {
			return 0, err
		}
	}
	out, err := s.env.FS.OpenReadWrite(s.env.FS.PathJoin(t.dir, file.Path), vfs.WriteCategoryUnspecified)
	if err != nil {
		return 0, err
	}
	n, err = out.WriteAt(chunk, offset)
	return n, errors.Join(err, out.Sync(), out.Close())
}
