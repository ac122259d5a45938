package wal

import (
	"bytes"
	"errors"
	"hash/crc32"

	"github.com/millrace/millrace/dataplane/env"
)

// LastRecord returns the payload of the final record of a log that is not open, and may
// be damaged. It is nil if there is none. Only damage that could hide a later one is an error.
func LastRecord(e env.Env, dir string) (payload []byte, err error) {
	l := &Log{env: e, dir: dir, files: fileCache{fs: e.FS}}
	defer func() { err = errors.Join(err, l.release()) }()
	numbers, err := l.listSegments()
	if err != nil || len(numbers) == 0 {
		return nil, err
	}
	newest := numbers[len(numbers)-1]
	for number := newest; number >= numbers[0] && payload == nil && err == nil; number-- {
		payload, err = l.lastIn(number, number == newest)
	}
	return payload, err
}

func (l *Log) lastIn(number uint32, newest bool) (last []byte, damage error) {
	s, err := l.loadSegment(number)
	if err != nil {
		return nil, err
	}
	content, err := l.env.ReadFile(s.path)
	if err != nil {
		return nil, err
	}
	for at, used := int64(segmentHeaderBytes), int64(len(bytes.TrimRight(content, "\x00"))); at < used; {
		h, ok := recordHeader{}, at+recordHeaderBytes <= s.fileBytes
		if ok {
			h, ok = decodeRecordHeader(content[at:], s.salt, at)
		}
		from, to := at+recordHeaderBytes, at+recordHeaderBytes+h.payloadBytes()
		switch {
		case !ok || to > s.fileBytes || crc32.Checksum(content[from:to], castagnoli) != h.payloadCRC:
			if damage == nil {
				damage = l.Damage(addressOf(number, at), "the last record is unreadable")
			}
			to = at + 1
		case h.length == lengthContinued && newest:
			return nil, l.Damage(addressOf(number+1, 0), "the segment is missing")
		case to > from:
			last, damage = content[from:to], nil
		}
		at = to
	}
	return last, damage
}
