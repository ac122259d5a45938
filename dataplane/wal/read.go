package wal

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"syscall"
)

// ErrTrimmed is returned for an address in a segment that TrimBefore has deleted.
var ErrTrimmed = errors.New("that part of the log has been trimmed")

// ReadAt fills p with synced bytes of one segment. It checks no checksum: a
// caller that reads part of a record needs one of its own, and reports a
// mismatch through Damage.
func (l *Log) ReadAt(p []byte, at Address) error {
	s, end, err := l.find(at)
	if err != nil {
		return err
	}
	if at.offset()+int64(len(p)) > end {
		return l.Damage(at, "the log ends before the bytes asked for")
	}
	return l.read(p, s, at.offset())
}

// Prefetch asks the system to begin reading bytes that ReadAt will soon want, from a segment that it has just read.
func (l *Log) Prefetch(at Address, size int) {
	if f := l.files.acquireOpen(at.Segment()); f != nil {
		_ = f.Prefetch(at.offset(), int64(size)) // ReadAt will meet any error again
		f.release()
	}
}

// Damage returns the error for bad bytes at an address.
func (l *Log) Damage(at Address, cause string) *DamageError {
	return &DamageError{File: l.segmentPath(at.Segment()), Offset: at.offset(), Cause: cause}
}

// find returns the segment of at, and where its synced records end.
func (l *Log) find(at Address) (s *segment, end int64, err error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	i := int64(at.Segment()) - int64(l.segments[0].number)
	if i < 0 {
		return nil, 0, ErrTrimmed
	}
	if i >= int64(len(l.segments)) {
		return nil, 0, l.Damage(at, "the segment is missing")
	}
	return l.segments[i], l.segments[i].end, nil
}

func (l *Log) read(p []byte, s *segment, offset int64) error {
	if l.tail.readCached(p, s, offset) {
		return nil
	}
	return l.readDisk(p, s, offset)
}

func (l *Log) readDisk(p []byte, s *segment, offset int64) error {
	switch err := l.files.readAt(p, s, offset); {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist) && s.start() < l.Start():
		return ErrTrimmed
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.EIO):
		return &DamageError{File: s.path, Offset: offset, Cause: err.Error()}
	case errors.Is(err, io.EOF):
		return &DamageError{File: s.path, Offset: offset, Cause: "the file is cut short"}
	default:
		return fmt.Errorf("reading %s at offset %d: %w", s.path, offset, err)
	}
}

// Cursor reads records in order and verifies them. It is for one goroutine.
type Cursor struct {
	log *Log
	at  Address
	buf []byte
	// uncached is set to read even the newest records from the file.
	uncached bool
}

// NewCursor returns a cursor whose first record is the one at from, which is an
// address that Append, Start, End or Position gave. Zero is the log's very first
// record, which may have been trimmed.
func (l *Log) NewCursor(from Address) *Cursor {
	return &Cursor{log: l, at: max(from, addressOf(1, segmentHeaderBytes))}
}

// NewDiskCursor is NewCursor for a reader that checks the files, and so must not be given the cache.
func (l *Log) NewDiskCursor(from Address) *Cursor {
	c := l.NewCursor(from)
	c.uncached = true
	return c
}

// Position returns where the cursor would continue.
func (c *Cursor) Position() Address { return c.at }

// Next returns the next record, or io.EOF until there is another. The payload is
// valid until the next call. A cursor never moves past damage.
func (c *Cursor) Next() (at Address, payload []byte, err error) {
	for {
		// The order matters: a segment's end is final only once it has a successor.
		finished := c.at.Segment() < c.log.End().Segment()
		s, end, err := c.log.find(c.at)
		switch {
		case err != nil:
			return 0, nil, err
		case c.at.offset() > end:
			return 0, nil, c.log.Damage(c.at, "the log ends before this record")
		case c.at.offset() == end && finished:
			c.at = addressOf(s.number+1, segmentHeaderBytes)
			continue
		case c.at.offset() == end:
			return 0, nil, io.EOF
		}
		at = c.at
		if _, err := c.step(s, end); err != nil {
			return 0, nil, err
		}
		if len(c.buf) > 0 {
			return at, c.buf, nil
		}
	}
}

// step reads one record of any kind into buf, and moves past it.
func (c *Cursor) step(s *segment, end int64) (recordHeader, error) {
	offset := c.at.offset()
	if err := c.fill(s, offset, recordHeaderBytes); err != nil {
		return recordHeader{}, err
	}
	h, ok := decodeRecordHeader(c.buf, s.salt, offset)
	if !ok || offset+recordHeaderBytes+h.payloadBytes() > end {
		return h, c.log.Damage(c.at, "the record header is unreadable")
	}
	if err := c.fill(s, offset+recordHeaderBytes, h.payloadBytes()); err != nil {
		return h, err
	}
	if crc32.Checksum(c.buf, castagnoli) != h.payloadCRC {
		return h, c.log.Damage(c.at, "the record does not match its checksum")
	}
	c.at = c.at.Payload() + Address(len(c.buf))
	return h, nil
}

func (c *Cursor) fill(s *segment, offset, n int64) error {
	c.buf = slices.Grow(c.buf[:0], int(n))[:n]
	if n == 0 {
		return nil
	}
	if c.uncached {
		return c.log.readDisk(c.buf, s, offset)
	}
	return c.log.read(c.buf, s, offset)
}
