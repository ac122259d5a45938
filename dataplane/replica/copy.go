package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// copyBytesPerSecond leaves the source's disk and network room for its clients.
const copyBytesPerSecond = 200 << 20

// transfer is a copy of a peer's state that is under way. How far it has come is the
// size of its files, so it goes on after a broken connection or a restart.
type transfer struct {
	source peer.Member
	peer.Manifest
	dir string
	// next is the first file that may be incomplete.
	next int
}

// copyState takes one step of replacing the state with a peer's. Meanwhile the member
// goes on voting and confirming with the state that it has.
func (s *Seat) copyState(ctx context.Context, self peer.Info) (time.Duration, error) {
	k := &s.keeper
	k.copying = true
	if k.transfer == nil {
		return 0, s.beginTransfer(ctx, self)
	}
	t := k.transfer
	if t.next < len(t.Files) {
		n, err := s.copyChunk(ctx, self.Self.ID, t)
		if err != nil {
			k.transfer = nil
			return 0, waitf("copying the state of %s: %w", t.source.Name, err)
		}
		return time.Duration(n) * time.Second / copyBytesPerSecond, nil
	}
	if self.Role == peer.Leader {
		return 0, waitf("it has a good copy, and no other member is fit to take the lead")
	}
	k.transfer = nil
	verifyErr := s.verify(ctx, t.dir)
	releaseCtx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	// If this is lost, the export expires.
	_ = s.config.Network.Peer(t.source.Address).Release(releaseCtx, peer.ReleaseRequest{From: self.Self.ID, Suspect: IsDamage(verifyErr)})
	if verifyErr != nil {
		k.attempts++
		return 0, waitf("the copy of %s is unusable: %w", t.source.Name, errors.Join(verifyErr, s.env.FS.RemoveAll(t.dir)))
	}
	k.copying = false
	s.env.Log.Info("Replacing the state with a verified copy", "from", t.source.Name)
	return 0, s.reopening(func() error {
		if err := s.abandonState(); err != nil {
			return err
		}
		if err := errors.Join(s.env.FS.Rename(t.dir, s.path(readyName)), s.env.SyncDir(s.dir), s.env.SyncDir(s.path(incomingName))); err != nil {
			return err
		}
		return s.openReplica()
	})
}

func (s *Seat) beginTransfer(ctx context.Context, self peer.Info) error {
	sources := self.Members.Voters().Where(func(m peer.Member) bool { return m.ID != self.Self.ID })
	if len(sources) == 0 {
		s.keeper.copying = false
		return nil
	}
	// The leader first, since only its state is sure to reach the start of its log.
	leader := slices.IndexFunc(sources, func(m peer.Member) bool { return m.ID == self.Leader.ID })
	s.mu.Lock()
	source, _ := s.member(sources[(max(leader, 0)+s.keeper.attempts)%len(sources)].ID)
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	manifest, err := s.config.Network.Peer(source.Address).Export(ctx, self.Self.ID)
	t := &transfer{source: source, Manifest: manifest, dir: s.path(incomingName, fmt.Sprintf("%016x", manifest.ID))}
	if err == nil {
		err = s.prepare(t)
	}
	if err != nil {
		s.keeper.attempts++
		return waitf("copying the state of %s: %w", source.Name, err)
	}
	if err := s.makeRoomFor(t, self); err != nil {
		return err
	}
	s.env.Log.Info("Copying a peer's state", "from", source.Name, "files", len(manifest.Files))
	s.keeper.transfer = t
	return nil
}

// prepare keeps what has been copied of this export, and drops any other.
func (s *Seat) prepare(t *transfer) error {
	for _, file := range t.Files {
		if !fs.ValidPath(file.Path) {
			return fmt.Errorf("it names a file %q", file.Path)
		}
	}
	if _, err := s.env.FS.Stat(t.dir); err != nil {
		if err := s.env.FS.RemoveAll(s.path(incomingName)); err != nil {
			return err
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

// makeRoomFor gives up older data if the volume cannot hold it beside the copy, but
// only for the state of a leader, which has all that was ever committed.
func (s *Seat) makeRoomFor(t *transfer, self peer.Info) error {
	needed := s.config.Log.SegmentBytes
	for _, file := range t.Files {
		needed += file.Bytes - max(s.copied(t, file), 0)
	}
	volume, err := s.env.FS.GetDiskUsage(s.dir)
	switch {
	case err != nil || needed <= int64(volume.AvailBytes):
		return err
	case t.source.ID != self.Leader.ID:
		s.keeper.attempts++
	case s.exists(damagedName):
		return s.env.FS.RemoveAll(s.path(damagedName))
	case self.Applied > 0:
		return s.reopening(func() error {
			if err := s.abandonState(); err != nil {
				return err
			}
			if err := s.dropState(); err != nil {
				return err
			}
			return s.openReplica()
		})
	}
	return waitf("a copy of %s needs %s, and the volume has %s free", t.source.Name, humanize.IBytes(uint64(needed)), humanize.IBytes(volume.AvailBytes))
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

// verify cuts a copied log back to its checkpoint, and checks every byte of both.
func (s *Seat) verify(ctx context.Context, dir string) (err error) {
	logDir, checkpointDir := s.env.FS.PathJoin(dir, logName), s.env.FS.PathJoin(dir, checkpointName)
	if err := errors.Join(s.env.SyncDir(logDir), s.env.SyncDir(checkpointDir)); err != nil {
		return err
	}
	applied, err := s.host.Verify(checkpointDir)
	if err != nil {
		return err
	}
	if err := wal.CutAfter(s.env, logDir, applied.Record); err != nil {
		return err
	}
	log, err := wal.Open(s.env, logDir, s.config.Log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	for cursor := log.NewCursor(log.Start()); err == nil; err = errors.Join(err, ctx.Err()) {
		if _, _, err = cursor.Next(); errors.Is(err, io.EOF) {
			return nil
		}
	}
	return err
}
