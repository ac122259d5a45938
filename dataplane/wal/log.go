// Package wal is a segmented, checksummed log with group commit: any number of
// Appends become durable, and visible to readers, with one Sync.
//
// One goroutine at a time may call Append, Reserve, Fits, Sync, Witness and Close.
// Any goroutine may call the rest.
package wal

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/env"
)

// MaxRecordBytes is the largest payload of one record.
const MaxRecordBytes = 256 << 20

// Options sizes a log. They may differ from one Open to the next.
type Options struct {
	// SegmentBytes is the size of a segment file, 64 MiB by default. A larger
	// record gets a segment of its own.
	SegmentBytes int64
	// CacheBytes is how much of the newest segment is read from memory, 8 MiB by default.
	CacheBytes int64
	// BeforeCut, if set, is called before Open cuts a torn tail. That tail was never confirmed,
	// unless it was damaged between its sync and the next.
	BeforeCut func() error
	// Synced, if set, is told how many seconds each Sync that wrote anything took.
	Synced func(seconds float64)
}

// Log is an open log.
type Log struct {
	env  env.Env
	dir  string
	opts Options

	// The writer's own state.
	tail        tail
	header      [recordHeaderBytes]byte
	unwitnessed bool
	failure     error

	mu       sync.RWMutex
	segments []*segment // consecutive and never empty
	files    fileCache
}

// Open opens the log in dir, or starts one. It cuts a torn tail, and returns a
// DamageError if a segment is missing or the newest is damaged. Damage inside
// older segments is reported to whoever reads them.
func Open(e env.Env, dir string, opts Options) (*Log, error) {
	opts.SegmentBytes = alignUp(cmp.Or(opts.SegmentBytes, 64<<20))
	opts.CacheBytes = alignUp(min(cmp.Or(opts.CacheBytes, 8<<20), opts.SegmentBytes))
	l := &Log{env: e, dir: dir, opts: opts, tail: newTail(opts.CacheBytes), files: fileCache{fs: e.FS}}
	if err := l.recover(); err != nil {
		return nil, errors.Join(err, l.release())
	}
	return l, nil
}

// Append adds one record, made of parts joined together, and returns its address.
// It keeps no reference to parts.
func (l *Log) Append(parts ...[]byte) (Address, error) {
	var size int
	var crc uint32
	for _, part := range parts {
		size += len(part)
		crc = crc32.Update(crc, castagnoli, part)
	}
	if size == 0 || size > MaxRecordBytes {
		return 0, fmt.Errorf("a log record has 1 to %d bytes, not %d", MaxRecordBytes, size)
	}
	if err := l.Reserve(size); err != nil {
		return 0, err
	}
	at := addressOf(l.tail.segment.number, l.tail.end)
	l.unwitnessed = true
	return at, l.put(recordHeader{length: uint32(size), payloadCRC: crc}, parts...)
}

// Reserve makes sure that a record of this size can be appended without taking
// more of the disk. If the disk is full it returns an error that is
// syscall.ENOSPC, as Append would, and the log stays usable.
func (l *Log) Reserve(payloadBytes int) error {
	if l.failure != nil {
		return l.failure
	}
	if l.Fits(payloadBytes) {
		return nil
	}
	return l.roll(max(l.opts.SegmentBytes, alignUp(segmentHeaderBytes+roomFor(payloadBytes))))
}

// Fits reports whether the newest segment has room for a record of this size.
func (l *Log) Fits(payloadBytes int) bool {
	return l.tail.end+roomFor(payloadBytes) <= l.tail.segment.fileBytes
}

// roomFor counts a record, then a witness and the mark of a continued segment.
func roomFor(payloadBytes int) int64 { return int64(payloadBytes) + 3*recordHeaderBytes }

// Sync makes every appended record durable. After a failed write or sync the
// state of the file is unknown, so every later call fails too.
func (l *Log) Sync() error {
	if l.failure != nil || l.tail.end == l.tail.segment.end {
		return l.failure
	}
	if l.opts.Synced != nil {
		defer func(began time.Time) { l.opts.Synced(l.env.Clock.Since(began).Seconds()) }(l.env.Clock.Now())
	}
	if err := l.tail.sync(); err != nil {
		return l.fail(err)
	}
	l.mu.Lock()
	l.tail.segment.end = l.tail.end
	l.mu.Unlock()
	return nil
}

// Witness syncs, and then notes on disk that it has. Until a later commit or a
// Witness does so, damage to the last commit would look like a torn tail, so a
// writer calls this when it falls idle. It costs nothing if called again.
func (l *Log) Witness() error {
	if err := l.Sync(); err != nil || !l.unwitnessed {
		return err
	}
	l.unwitnessed = false
	return l.mark(lengthWitness)
}

// Close makes everything durable and closes the files. Reads must have ended.
func (l *Log) Close() error {
	return errors.Join(l.Witness(), l.release())
}

func (l *Log) release() error {
	l.files.closeBelow(^uint32(0))
	return l.tail.close()
}

func (l *Log) mark(length uint32) error {
	if err := l.put(recordHeader{length: length}); err != nil {
		return err
	}
	return l.Sync()
}

func (l *Log) put(h recordHeader, parts ...[]byte) error {
	h.synced = uint32(l.tail.segment.end)
	h.encode(l.header[:], l.tail.segment.salt, l.tail.end)
	if err := l.tail.put(l.header[:]); err != nil {
		return l.fail(err)
	}
	for _, part := range parts {
		if err := l.tail.put(part); err != nil {
			return l.fail(err)
		}
	}
	return nil
}

func (l *Log) fail(err error) error {
	// The cause is not wrapped, so that nobody takes it for Reserve's passing ENOSPC.
	l.failure = fmt.Errorf("the log in %s has failed: %s", l.dir, err.Error())
	return l.failure
}
