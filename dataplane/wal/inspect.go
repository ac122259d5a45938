package wal

import (
	"errors"
	"io"
	"slices"

	"github.com/millrace/millrace/dataplane/env"
)

// Findings is what Inspect has read.
type Findings struct {
	Start, End Address
	Bytes      int64
	// TornBytes are the remains of a commit that was never confirmed, which the next Open cuts.
	TornBytes int64
	// Damage has the first fault in each segment.
	Damage []error
}

// Inspect checks every record of the log in dir, and changes nothing. If the log is still being
// written, until must be an End that it has had, and otherwise 0.
func Inspect(e env.Env, dir string, until Address) (found Findings, err error) {
	l := &Log{env: e, dir: dir, files: fileCache{fs: e.FS}}
	defer func() { err = errors.Join(err, l.release()) }()
	noted := func(err error) error {
		if _, damage := errors.AsType[*DamageError](err); damage {
			found.Damage = append(found.Damage, err)
			return nil
		}
		return err
	}
	if err := l.loadSegments(); err != nil || len(l.segments) == 0 {
		return found, noted(err)
	}
	if until != 0 {
		l.segments = slices.DeleteFunc(l.segments, func(s *segment) bool { return s.number > until.Segment() })
		l.segments[len(l.segments)-1].end = until.offset()
	} else if err := noted(l.inspectTail(&found)); err != nil {
		return found, err
	}
	found.Start, found.End = l.Start(), l.End()
	for cursor := l.NewDiskCursor(found.Start); ; {
		_, payload, err := cursor.Next()
		found.Bytes += int64(len(payload))
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if failed := cursor.Position().Segment(); err != nil {
			if err := noted(err); err != nil || failed == found.End.Segment() {
				return found, err
			}
			cursor = l.NewDiskCursor(addressOf(failed+1, segmentHeaderBytes))
		}
	}
}

func (l *Log) inspectTail(found *Findings) error {
	newest := l.segments[len(l.segments)-1]
	if err := l.findEnd(newest); err != nil {
		return err
	}
	tornEnd, err := l.inspectRest(newest)
	found.TornBytes = max(tornEnd-newest.end, 0)
	return err
}
