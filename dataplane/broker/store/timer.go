package store

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
)

// Firing is the record that moves a due timer's messages to their queue.
//
// A timer is a Pebble key that sorts by due time, with its Firing as the value. So
// delayed messages take no memory and do not hold the log, and the leader fires one
// by proposing the value as it is.
type Firing []byte

func (Firing) kind() recordKind                     { return kindSend }
func (f Firing) encode(w codec.Writer) codec.Writer { return append(w, f...) }

func timerKey(dueAt int64, position Position) []byte {
	key := binary.BigEndian.AppendUint64([]byte{keyTimer}, uint64(max(dueAt, 0)))
	return binary.BigEndian.AppendUint64(key, uint64(position))
}

func (s *Store) addTimer(q *queue, dueAt int64, position Position, messages []byte) {
	head := sendHead{topic: []byte(q.topic.name), queue: int(q.index), dueAt: dueAt, fires: position}
	s.unsaved.set(timerKey(dueAt, position), append(head.encode(nil), messages...))
	s.nextDue = min(s.nextDue, dueAt)
}

// takeTimer deletes the timer that head fires, and reports whether it was there.
func (s *Store) takeTimer(head sendHead) (bool, error) {
	key := timerKey(head.dueAt, head.fires)
	value, err := kv.Get(s.unsaved.batch, key)
	if value != nil {
		s.unsaved.delete(key)
	}
	return value != nil, err
}

// DueTimers returns the earliest timers that are due, up to about maxBytes of them.
// It returns them again until their firings have been applied. Calls must not overlap.
func (s *Store) DueTimers(nowMillis int64, maxBytes int) (due []Firing, err error) {
	s.mu.Lock()
	from := s.nextDue
	if from > nowMillis {
		s.mu.Unlock()
		return nil, nil
	}
	// Timers that are added during the scan lower nextDue again.
	s.nextDue = math.MaxInt64
	err = s.save()
	s.mu.Unlock()

	earliest := int64(math.MaxInt64)
	if err == nil {
		err = kv.Scan(s.db, timerKey(from, 0), []byte{keyTimer + 1}, func(key, value []byte) error {
			dueAt := int64(binary.BigEndian.Uint64(key[1:]))
			earliest = min(earliest, dueAt)
			if dueAt > nowMillis || maxBytes <= 0 {
				return kv.ErrStop
			}
			due = append(due, bytes.Clone(value))
			maxBytes -= len(value)
			return nil
		})
	}
	if err != nil {
		earliest = from
	}
	s.mu.Lock()
	s.nextDue = min(s.nextDue, earliest)
	s.mu.Unlock()
	return due, err
}
