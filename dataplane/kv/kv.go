// Package kv opens Pebble the way Millrace uses it: for state that is derived
// from a log. Pebble's own WAL is off, so a batch is durable only once it has been
// flushed. Each batch must therefore carry the log position that it includes, and
// the log may be trimmed only below a position that was committed before a
// finished Flush. Commit batches with pebble.NoSync.
package kv

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/go-logr/logr"

	"github.com/millrace/millrace/dataplane/env"
)

// versionKey sorts before every key of a caller, whose keys start with a letter.
var versionKey = []byte("\x00version")

// Open opens or creates the store in dir. version numbers the caller's keys and
// values; a store with another version is refused before anything is written.
func Open(e env.Env, dir string, version int) (*pebble.DB, error) {
	if err := e.MakeDir(dir); err != nil {
		return nil, err
	}
	if err := checkVersion(e, dir, version); err != nil {
		return nil, err
	}
	db, err := pebble.Open(dir, options(e))
	if err != nil {
		return nil, readFailure(dir, err)
	}
	// The version is flushed with whatever is written first.
	if err := db.Set(versionKey, []byte(strconv.Itoa(version)), pebble.NoSync); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func checkVersion(e env.Env, dir string, version int) (err error) {
	opts := options(e)
	opts.ReadOnly = true
	db, err := pebble.Open(dir, opts)
	if errors.Is(err, pebble.ErrDBDoesNotExist) {
		return nil
	} else if err != nil {
		return readFailure(dir, err)
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	stored, err := Get(db, versionKey)
	if err == nil && stored != nil && string(stored) != strconv.Itoa(version) {
		return fmt.Errorf("%s has format %s, and this release reads format %d", dir, stored, version)
	}
	return err
}

func options(e env.Env) *pebble.Options {
	opts := &pebble.Options{
		// On a full disk Pebble would try its flush again without a pause.
		FS:         vfs.OnDiskFull(e.FS, func() { time.Sleep(250 * time.Millisecond) }),
		DisableWAL: true,
		// Pinned, so that upgrading Pebble never changes the files unasked.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		CacheSize:          16 << 20,
		MemTableSize:       4 << 20,
		// Flushes are small and frequent. Stopping writes would stall the commit loop.
		MemTableStopWritesThreshold: 8,
		L0StopWritesThreshold:       200,
		// Every flush overlaps the rest, so each compaction rewrites much. Let several gather.
		L0CompactionThreshold: 16,
		// Without a filter, a Get reads a block of each of those files. The other levels inherit it.
		Levels:       [7]pebble.LevelOptions{{FilterPolicy: bloom.FilterPolicy(10)}},
		MaxOpenFiles: 128,
		Logger:       logger{e.Log},
		EventListener: &pebble.EventListener{
			// By default Pebble ends the process; the reader gets the error anyway.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				e.Log.Error(info.Details, "A file is damaged", "file", info.Path)
			},
		},
	}
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	return opts
}

// Get returns a copy of the value of key, or nil if there is none.
func Get(r pebble.Reader, key []byte) ([]byte, error) {
	value, closer, err := r.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return append([]byte{}, value...), closer.Close()
}

// ErrStop ends a Scan early without an error.
var ErrStop = errors.New("stop the scan")

// Scan visits the keys in [from, to) in order. Key and value are valid during the call.
func Scan(r pebble.Reader, from, to []byte, visit func(key, value []byte) error) (err error) {
	it, err := r.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	for it.First(); it.Valid(); it.Next() {
		value, err := it.ValueAndErr()
		if err == nil {
			err = visit(it.Key(), value)
		}
		if errors.Is(err, ErrStop) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

type logger struct{ log logr.Logger }

func (l logger) Infof(format string, args ...any) { l.log.V(2).Info(fmt.Sprintf(format, args...)) }

func (l logger) Errorf(format string, args ...any) {
	l.log.Error(fmt.Errorf(format, args...), "Pebble reported an error")
}

func (l logger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
