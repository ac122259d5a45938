package broker

import (
	"errors"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/wal"
)

// Restore makes a copy of a frozen seat, in dir, the first member of a new broker group.
// It returns what the group holds.
func Restore(e env.Env, dir string) (_ store.Totals, err error) {
	logDir, checkpointDir := replica.StateDirs(e, dir)
	log, err := wal.Open(e, logDir, wal.Options{})
	if err != nil {
		return store.Totals{}, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	s, err := store.Open(e, checkpointDir, log)
	if err != nil {
		return store.Totals{}, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	var effects store.Effects
	restored, err := replica.ReplayAll(log, s.Applied(), func(entry replica.Entry) error { return s.Apply(entry, &effects) })
	if err != nil {
		return store.Totals{}, err
	}
	totals := s.Totals()
	if err := s.Rebase(restored, e.Clock.Now()); err != nil {
		return store.Totals{}, err
	}
	return totals, replica.Refound(e, dir, restored)
}
