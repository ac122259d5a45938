package replica

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// install checks a finished copy, and puts it in place of the state.
func (s *Seat) install(ctx context.Context, self peer.Info, t *transfer) error {
	s.keeper.transfer = nil
	verifyErr := s.verify(ctx, t.dir)
	if ctx.Err() != nil {
		return waitf("it is stopping")
	}
	if verifyErr != nil {
		s.release(ctx, t, peer.ReleaseRequest{From: self.Self.ID, Suspect: IsDamage(verifyErr)})
		return waitf("the copy of %s is unusable: %w", t.source.Name, errors.Join(verifyErr, s.dropTransfer()))
	}
	err := s.replaceState(func() error {
		s.env.Log.Info("Replacing the state with a verified copy", "from", t.source.Name)
		return errors.Join(s.env.FS.Rename(t.dir, s.path(readyName)), s.env.SyncDir(s.dir), s.dropTransfer())
	})
	if err == nil {
		s.keeper.trimmed = false
		s.release(ctx, t, peer.ReleaseRequest{From: self.Self.ID})
	}
	return err
}

func (s *Seat) release(ctx context.Context, t *transfer, request peer.ReleaseRequest) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	_ = s.config.Network.Peer(t.source.Address).Release(ctx, request) // if this is lost, the export expires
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

// makeRoomFor gives up older data if the volume cannot hold it beside the copy. The state
// goes only if that is enough, and the group can do without this member meanwhile.
func (s *Seat) makeRoomFor(ctx context.Context, t *transfer, self peer.Info) error {
	needed := s.config.Log.SegmentBytes + keepFreeBytes
	for _, file := range t.Files {
		needed += file.Bytes - max(s.copied(t, file), 0)
	}
	volume, err := s.env.FS.GetDiskUsage(s.dir)
	shortfall := needed - int64(volume.AvailBytes)
	switch {
	case err != nil || shortfall <= 0:
		return err
	case s.exists(damagedName):
		err = s.env.FS.RemoveAll(s.path(damagedName))
	case self.Applied > 0 && shortfall <= s.stateBytes() && s.dispensable(ctx, self):
		s.env.Log.Info("Deleting the state, to make room for a peer's")
		err = s.replaceState(s.dropState)
	}
	if err != nil {
		return err
	}
	return waitf("a copy of %s needs %s, and the volume has %s free", t.source.Name, humanize.IBytes(uint64(needed)), humanize.IBytes(volume.AvailBytes))
}

func (s *Seat) stateBytes() (total int64) {
	files, _ := s.listState(s.path(stateName)) // a file went meanwhile, and the next try will see
	for _, file := range files {
		total += file.Bytes
	}
	return total
}

// dispensable reports whether the group commits just as well without this member's state:
// it is too far behind to count, or the leader has a sound majority of others.
func (s *Seat) dispensable(ctx context.Context, self peer.Info) bool {
	leader, err := s.config.Network.Peer(self.Leader.Address).Info(ctx)
	sound := 0
	for _, p := range leader.Progress {
		if p.CaughtUp && !p.Learner && p.ID != self.Self.ID {
			sound++
		}
	}
	return err == nil && leader.Role == peer.Leader && leader.Damage == "" && (s.keeper.outrun(self) || sound > len(leader.Members.Voters())/2)
}

// replaceState closes the replica, lets change take its files away, and opens what is there
// then. The member keeps its id, and does not vote against what it had until it has as much again.
func (s *Seat) replaceState(change func() error) error {
	return s.reopening(func() error {
		if now := s.publish(); now.Role != peer.Follower || now.Leader.ID == 0 {
			return waitf("it keeps its state until another member leads")
		}
		if err := s.updateIdentity(func(id *identity) { id.lose(peer.Replaced, s.last) }); err != nil {
			return err
		}
		_ = s.closeReplica() // whatever it could not save is about to go
		if err := change(); err != nil {
			return err
		}
		return s.openReplica()
	})
}

// dropState deletes the state directory at a stroke, so that a crash leaves all of it or none.
// Like finishInstall, it needs mu and opened.
func (s *Seat) dropState() error {
	if !s.exists(stateName) {
		return nil
	}
	trash := s.path(outgoingName, "trash")
	if err := errors.Join(s.env.MakeDir(s.path(outgoingName)), s.env.FS.RemoveAll(trash)); err != nil {
		return err
	}
	if err := errors.Join(s.env.FS.Rename(s.path(stateName), trash), s.env.SyncDir(s.dir)); err != nil {
		return err
	}
	return s.env.FS.RemoveAll(trash)
}

// finishInstall puts a verified copy, if there is one, in place of the state.
func (s *Seat) finishInstall() error {
	if _, err := s.env.FS.Stat(s.path(readyName)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.dropState(); err != nil {
		return err
	}
	return errors.Join(s.env.FS.Rename(s.path(readyName), s.path(stateName)), s.env.SyncDir(s.dir))
}
