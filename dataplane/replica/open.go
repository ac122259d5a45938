package replica

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// The names in a seat's directory, which the package comment explains.
const (
	identityName   = "member"
	stateName      = "state"
	incomingName   = "incoming"
	readyName      = "ready"
	outgoingName   = "outgoing"
	damagedName    = "damaged"
	logName        = "log"
	checkpointName = "checkpoint"
)

// IsDamage reports whether err means that stored bytes are no longer what was written.
func IsDamage(err error) bool {
	_, inLog := errors.AsType[*wal.DamageError](err)
	return inLog || kv.IsDamage(err)
}

func (s *Seat) path(names ...string) string {
	return s.env.FS.PathJoin(append([]string{s.dir}, names...)...)
}

func (s *Seat) exists(name string) bool {
	_, err := s.env.FS.Stat(s.path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// Everything below needs mu, and opened too once Open has returned.

// restore picks up whatever the directory holds.
func (s *Seat) restore() (err error) {
	if err := errors.Join(s.env.MakeDir(s.dir), s.env.FS.RemoveAll(s.path(outgoingName))); err != nil {
		return err
	}
	alone := len(s.otherAddresses()) == 0
	s.identity, err = s.readIdentity()
	s.occupied = s.identity.Group == "" && s.exists(stateName)
	switch {
	case err != nil && (alone || !IsDamage(err)):
		return err
	case s.occupied && alone:
		return &wal.DamageError{File: s.path(identityName), Cause: "the file is missing, and there are no peers to join"}
	case err != nil:
		s.env.Log.Error(err, "Joining the group as a new member")
	}
	if s.identity.ID == 0 {
		if err := s.updateIdentity(func(id *identity) { id.Format, id.ID = identityFormat, s.newID() }); err != nil {
			return err
		}
	}
	if s.identity.Group == "" && alone {
		return s.found(peer.Members{s.self()})
	}
	if s.identity.Group == "" {
		return nil
	}
	if len(s.identity.Members) == 0 { // as Refound leaves it
		if err := s.updateIdentity(func(id *identity) { id.Members = peer.Members{s.self()} }); err != nil {
			return err
		}
	}
	return s.openReplica()
}

// maxID stays within what a JSON number holds exactly.
const maxID = 1 << 48

func (s *Seat) newID() peer.ID { return peer.ID(1 + s.random.Uint64N(maxID)) }

// openReplica opens the state. If that is damaged and peers have a copy, it starts empty.
func (s *Seat) openReplica() error {
	if err := s.finishInstall(); err != nil {
		return err
	}
	err := s.tryOpen()
	if !s.reopens(err) {
		return err
	}
	s.env.Log.Error(err, "Setting the damaged state aside, to fetch it again from the peers")
	loss, last := s.lastInDamagedLog()
	if err := s.updateIdentity(func(id *identity) { id.lose(loss, last) }); err != nil {
		return err
	}
	if err := s.env.FS.RemoveAll(s.path(damagedName)); err != nil {
		return err
	}
	if err := errors.Join(s.env.FS.Rename(s.path(stateName), s.path(damagedName)), s.env.SyncDir(s.dir)); err != nil {
		return err
	}
	return s.tryOpen()
}

// lastInDamagedLog reads the end of the log, which damage elsewhere leaves alone.
func (s *Seat) lastInDamagedLog() (peer.Loss, peer.Point) {
	payload, readErr := wal.LastRecord(s.env, s.path(stateName, logName))
	last, err := decodeRecord(0, payload)
	// A log that ends before its checkpoint has lost its end.
	if readErr != nil || err != nil || last.Before(s.last) {
		return peer.Lost, peer.Point{}
	}
	return peer.Replaced, last.Point
}

func (s *Seat) tryOpen() error {
	options := s.config.Log
	options.BeforeCut = func() error {
		return s.updateIdentity(func(id *identity) { id.lose(peer.Torn, peer.Point{}) })
	}
	log, err := wal.Open(s.env, s.path(stateName, logName), options)
	if err != nil {
		return err
	}
	machine, err := s.host.Open(s, s.path(stateName, checkpointName), log)
	if err != nil {
		return errors.Join(err, log.Close())
	}
	applied := machine.Applied()
	if applied.RestoredAt > 0 && len(applied.Members) == 0 {
		// No other member is ever given this checkpoint, so this one has founded the restored group.
		applied.Members = peer.Members{{ID: s.identity.ID, Name: s.config.Name, Address: s.config.Address}}
	}
	r := &replica{seat: s, machine: machine, storage: &storage{log: log, applied: applied, base: applied.Point}}
	s.replica = r
	if err := r.startRaft(); err != nil {
		_ = s.closeReplica() // it would only fail for the same reason
		return err
	}
	s.damage.Store(nil)
	r.election.restart(s.random)
	r.election.hurry()
	if err := r.leadIfAlone(); err != nil {
		return err
	}
	machine.Observe(s.publish())
	machine.Start()
	return nil
}

// leadIfAlone spares the only voter from waiting for an election, and for answers that nobody can give.
func (r *replica) leadIfAlone() error {
	s := r.seat
	if s.identity.hasPeers() || !r.storage.applied.Members.Voters().Has(s.identity.ID) {
		return nil
	}
	if s.identity.Loss == peer.Torn {
		if err := s.updateIdentity(func(id *identity) { id.Bounded = true }); err != nil {
			return err
		}
	}
	if err := r.endLoss(); err != nil || s.identity.Loss != peer.NoLoss {
		return err
	}
	return errors.Join(r.node.Campaign(), r.advance())
}

func (s *Seat) closeReplica() error {
	r := s.replica
	if r == nil {
		return nil
	}
	s.replica, s.last = nil, r.storage.last()
	s.publish()
	if err := errors.Join(r.machine.Close(), r.storage.log.Close()); err != nil {
		return fmt.Errorf("closing the replica: %w", err)
	}
	return nil
}
