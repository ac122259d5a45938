package wal

import (
	"errors"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/dataplane/env"
)

// Link gives dir a hard link to each segment that it lacks. The newest is still being
// written, so a copy of dir must be cut before it is opened.
func (l *Log) Link(dir string) error {
	for _, s := range l.Segments() {
		path := l.segmentPath(s.Start.Segment())
		if err := l.env.FS.Link(path, l.env.FS.PathJoin(dir, l.env.FS.PathBase(path))); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// CutAfter makes the record at last the final one of the log in dir, which is not open.
func CutAfter(e env.Env, dir string, last Address) error { return cutCopy(e, dir, last, true) }

// CutAt makes the log in dir, which is not open, stop at an End that it once had.
func CutAt(e env.Env, dir string, end Address) error { return cutCopy(e, dir, end, false) }

func cutCopy(e env.Env, dir string, at Address, keepRecord bool) (err error) {
	l := &Log{env: e, dir: dir, files: fileCache{fs: e.FS}}
	defer func() { err = errors.Join(err, l.release()) }()
	if err := l.loadSegments(); err != nil {
		return err
	}
	s, _, err := l.find(at)
	if err != nil {
		return err
	}
	cursor := l.NewCursor(at)
	if keepRecord {
		if _, err := cursor.step(s, s.fileBytes); err != nil {
			return err
		}
	}
	for i := len(l.segments) - 1; l.segments[i] != s; i-- {
		if err := errors.Join(e.FS.Remove(l.segments[i].path), e.SyncDir(dir)); err != nil {
			return err
		}
	}
	return l.erase(s, cursor.at.offset(), s.fileBytes)
}

// erase zeroes part of a segment, and syncs all of it.
func (l *Log) erase(s *segment, from, to int64) (err error) {
	file, err := l.env.FS.OpenReadWrite(s.path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	zeros := make([]byte, min(to-from, 1<<20))
	for ; from < to; from += int64(len(zeros)) {
		if _, err := file.WriteAt(zeros[:min(to-from, int64(len(zeros)))], from); err != nil {
			return err
		}
	}
	return errors.Join(file.SyncData(), l.env.SyncDir(l.dir))
}

// CheckSegments reads again what Open checks of each file, and cursors do not.
func (l *Log) CheckSegments() error {
	for _, s := range l.Segments() {
		_, err := l.loadSegment(s.Start.Segment())
		switch {
		case s.Start < l.Start(): // trimmed meanwhile
		case errors.Is(err, fs.ErrNotExist):
			return l.Damage(addressOf(s.Start.Segment(), 0), "the segment is missing")
		case err != nil:
			return err
		}
	}
	return nil
}
