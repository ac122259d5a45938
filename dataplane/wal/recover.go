package wal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// recover finds the segments and the end of the newest, and readies the writer.
func (l *Log) recover() error {
	if err := l.env.MakeDir(l.dir); err != nil {
		return err
	}
	if err := l.loadSegments(); err != nil {
		return err
	}
	if len(l.segments) == 0 {
		first, err := l.draft(1, 0, l.opts.SegmentBytes)
		if err != nil {
			return err
		}
		l.segments = append(l.segments, first)
		if err := l.install(first); err != nil {
			return err
		}
		return l.attach(first)
	}
	newest := l.segments[len(l.segments)-1]
	if err := l.findEnd(newest); err != nil {
		return err
	}
	tornEnd, err := l.inspectRest(newest)
	if err != nil {
		return err
	}
	if err := l.cut(newest, tornEnd); err != nil {
		return err
	}
	return l.attach(newest)
}

// listSegments returns the numbers of the segment files, in order.
func (l *Log) listSegments() (numbers []uint32, err error) {
	names, err := l.env.FS.List(l.dir)
	for _, name := range names {
		var number uint32
		if _, err := fmt.Sscanf(name, segmentName, &number); err == nil && name == fmt.Sprintf(segmentName, number) {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func (l *Log) loadSegments() error {
	numbers, err := l.listSegments()
	if err != nil {
		return err
	}
	for _, number := range numbers {
		s, err := l.loadSegment(number)
		if err != nil {
			return err
		}
		if len(l.segments) > 0 {
			previous := l.segments[len(l.segments)-1]
			if previous.number+1 != number {
				return l.Damage(addressOf(previous.number+1, 0), "the segment is missing")
			}
			previous.end = int64(s.previousEnd)
		}
		l.segments = append(l.segments, s)
	}
	return nil
}

func (l *Log) loadSegment(number uint32) (*segment, error) {
	s := &segment{segmentHeader: segmentHeader{number: number}, path: l.segmentPath(number)}
	info, err := l.env.FS.Stat(s.path)
	if err != nil {
		return nil, err
	}
	s.fileBytes = info.Size()
	if s.fileBytes == 0 || s.fileBytes%blockBytes != 0 {
		return nil, &DamageError{File: s.path, Offset: s.fileBytes, Cause: "the file is cut short"}
	}
	var raw [segmentHeaderBytes]byte
	if err := l.files.readAt(raw[:], s, 0); err != nil {
		return nil, err
	}
	if s.segmentHeader, err = decodeSegmentHeader(s.path, raw); err != nil {
		return nil, err
	}
	if s.number != number {
		return nil, &DamageError{File: s.path, Cause: fmt.Sprintf("it holds segment %08x", s.number)}
	}
	return s, nil
}

// findEnd walks the newest segment up to its first bad record.
func (l *Log) findEnd(s *segment) error {
	cursor := l.NewCursor(s.start())
	for {
		s.end = cursor.at.offset()
		h, err := cursor.step(s, s.fileBytes)
		if _, bad := errors.AsType[*DamageError](err); bad {
			return nil
		} else if err != nil {
			return err
		}
		if h.length == lengthContinued {
			return l.Damage(addressOf(s.number+1, 0), "the segment is missing")
		}
		l.unwitnessed = h.length != lengthWitness
	}
}

// inspectRest reads what follows the last good record. If a record there says
// that the bad one had been synced, that is damage. Otherwise it returns where
// the remains of the torn commit stop.
func (l *Log) inspectRest(s *segment) (tornEnd int64, err error) {
	const stride = 1 << 20
	buf, zeros := make([]byte, stride+recordHeaderBytes), make([]byte, stride+recordHeaderBytes)
	tornEnd = s.end
	for from := s.end; from < s.fileBytes; from += stride {
		chunk := buf[:min(int64(len(buf)), s.fileBytes-from)]
		if err := l.files.readAt(chunk, s, from); err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		if bytes.Equal(chunk, zeros[:len(chunk)]) {
			continue
		}
		tornEnd = from + int64(len(bytes.TrimRight(chunk, "\x00")))
		for i := 0; i+recordHeaderBytes <= len(chunk); i++ {
			if h, ok := decodeRecordHeader(chunk[i:], s.salt, from+int64(i)); ok && int64(h.synced) > s.end {
				return 0, l.Damage(addressOf(s.number, s.end), "a record that had been synced is unreadable")
			}
		}
	}
	return tornEnd, nil
}

// cut erases a torn commit, whose later records could otherwise come back to life
// behind new ones. It syncs even if there is none, because a killed process may
// have left records that are whole and not yet durable.
func (l *Log) cut(s *segment, tornEnd int64) error {
	if tornEnd > s.end {
		l.env.Log.Info("Cutting a torn commit", "file", s.path, "offset", s.end, "bytes", tornEnd-s.end)
		if l.opts.BeforeCut != nil {
			if err := l.opts.BeforeCut(); err != nil {
				return err
			}
		}
	}
	return l.erase(s, s.end, tornEnd)
}
