package wal

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	segmentName = "%08x.wal"
	// A segment is renamed into place complete, so a bad header is always damage.
	draftName = "next.tmp"
)

type segment struct {
	segmentHeader
	path      string
	fileBytes int64
	end       int64 // where its synced records stop; guarded by Log.mu
}

func (l *Log) segmentPath(number uint32) string {
	return l.env.FS.PathJoin(l.dir, fmt.Sprintf(segmentName, number))
}

// roll moves the writer to a new segment.
func (l *Log) roll(fileBytes int64) error {
	if err := l.Sync(); err != nil {
		return err
	}
	next, err := l.draft(l.tail.segment.number+1, l.tail.end, fileBytes)
	if err != nil {
		return err
	}
	if err := l.install(next); err != nil {
		return l.fail(err)
	}
	// The mark lies past the segment's end, where only recovery looks.
	if err := l.put(recordHeader{length: lengthContinued}); err != nil {
		return err
	}
	if err := errors.Join(l.tail.sync(), l.tail.close(), l.attach(next)); err != nil {
		return l.fail(err)
	}
	l.unwitnessed = false
	l.mu.Lock()
	l.segments = append(l.segments, next)
	l.mu.Unlock()
	return nil
}

// draft writes an empty segment under a temporary name.
func (l *Log) draft(number uint32, previousEnd, fileBytes int64) (*segment, error) {
	s := &segment{
		segmentHeader: segmentHeader{number: number, salt: uint32(l.env.Clock.Now().UnixNano()), previousEnd: uint32(previousEnd)},
		path:          l.segmentPath(number),
		fileBytes:     fileBytes,
		end:           segmentHeaderBytes,
	}
	path := l.env.FS.PathJoin(l.dir, draftName)
	if err := l.env.Preallocate(path, s.encode(), fileBytes); err != nil {
		return nil, fmt.Errorf("creating %s: %w", s.path, err)
	}
	return s, nil
}

func (l *Log) install(s *segment) error {
	if err := l.env.FS.Rename(l.env.FS.PathJoin(l.dir, draftName), s.path); err != nil {
		return err
	}
	return l.env.SyncDir(l.dir)
}

func (l *Log) attach(s *segment) error {
	file, err := l.env.FS.OpenReadWrite(s.path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return l.tail.attach(s, file)
}

// TrimBefore deletes the segments that lie wholly before at, but never the newest.
// Calls must not overlap.
func (l *Log) TrimBefore(at Address) error {
	for {
		l.mu.Lock()
		oldest := l.segments[0]
		if oldest.number >= at.Segment() || len(l.segments) == 1 {
			l.mu.Unlock()
			return nil
		}
		l.segments = l.segments[1:]
		l.mu.Unlock()
		l.files.closeBelow(oldest.number + 1)
		// One sync each, or a power cut could leave a gap that looks like a lost segment.
		if err := errors.Join(l.env.FS.Remove(oldest.path), l.env.SyncDir(l.dir)); err != nil {
			return err
		}
	}
}

// Segment describes one file of the log.
type Segment struct {
	// Start is the address of its first record.
	Start     Address
	FileBytes int64
}

// Segments lists the log's files, oldest first. There is always at least one.
func (l *Log) Segments() []Segment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	list := slices.Grow([]Segment(nil), len(l.segments))
	for _, s := range l.segments {
		list = append(list, Segment{Start: s.start(), FileBytes: s.fileBytes})
	}
	return list
}

func (s *segment) start() Address { return addressOf(s.number, segmentHeaderBytes) }

// Start returns the address of the oldest record that has not been trimmed.
func (l *Log) Start() Address {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.segments[0].start()
}

// End returns the address that follows the last synced record.
func (l *Log) End() Address {
	l.mu.RLock()
	defer l.mu.RUnlock()
	newest := l.segments[len(l.segments)-1]
	return addressOf(newest.number, newest.end)
}

// DiskBytes returns how much of the disk the log takes.
func (l *Log) DiskBytes() (total int64) {
	for _, s := range l.Segments() {
		total += s.FileBytes
	}
	return total
}

// BytesFrom returns how many synced bytes lie at or after at.
func (l *Log) BytesFrom(at Address) (total int64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, s := range slices.Backward(l.segments) {
		if s.start() <= at {
			return total + max(s.end-at.offset(), 0)
		}
		total += s.end - segmentHeaderBytes
	}
	return total
}
