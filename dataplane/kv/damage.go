package kv

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/env"
)

// ErrDamaged marks a store whose files do not add up.
var ErrDamaged = errors.New("the checkpoint is damaged")

// IsDamage reports whether err means that a store's files are no longer what was written.
func IsDamage(err error) bool { return errors.Is(err, ErrDamaged) || pebble.IsCorruptionError(err) }

// readFailure takes every failure to read a store's files for damage, unless the system has
// refused something. Pebble itself marks only some, and not, for one, a missing file.
func readFailure(dir string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok && errno != syscall.ENOENT && errno != syscall.EIO {
		return fmt.Errorf("reading %s: %w", dir, err)
	}
	return fmt.Errorf("reading %s: %w: %w", dir, ErrDamaged, err)
}

// Freeze gives dir a copy of what db has flushed, out of hard links where it can.
func Freeze(db *pebble.DB, dir string) error {
	if err := db.Checkpoint(dir); err != nil {
		return readFailure("the files for "+dir, err)
	}
	return nil
}

// Verify reads every key and value of a store that is not open, and returns the value of key.
func Verify(e env.Env, dir string, version int, key []byte) (value []byte, err error) {
	if err := checkVersion(e, dir, version); err != nil {
		return nil, err
	}
	opts := options(e)
	opts.ReadOnly, opts.CacheSize = true, 1<<20
	db, err := pebble.Open(dir, opts)
	if err != nil {
		return nil, readFailure(dir, err)
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := Scan(db, nil, nil, func(_, _ []byte) error { return nil }); err != nil {
		return nil, readFailure(dir, err)
	}
	return Get(db, key)
}
