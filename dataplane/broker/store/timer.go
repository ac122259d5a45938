package store

import (
	"bytes"
	"cmp"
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

// timerID is what timers sort by. A scan begins at one, and not at a time: it would
// otherwise step over all that has fired of a burst, again and again.
type timerID struct {
	dueAt    int64
	position Position
}

var noTimer = timerID{dueAt: math.MaxInt64}

func (t *timerID) lowerTo(other timerID) {
	if cmp.Or(cmp.Compare(other.dueAt, t.dueAt), cmp.Compare(other.position, t.position)) < 0 {
		*t = other
	}
}

func decodeTimerKey(key []byte) timerID {
	return timerID{dueAt: int64(binary.BigEndian.Uint64(key[1:])), position: Position(binary.BigEndian.Uint64(key[9:]))}
}

func timerKey(dueAt int64, position Position) []byte {
	key := binary.BigEndian.AppendUint64([]byte{keyTimer}, uint64(max(dueAt, 0)))
	return binary.BigEndian.AppendUint64(key, uint64(position))
}

func (s *Store) addTimer(q *queue, dueAt int64, position Position, messages []byte) {
	head := sendHead{topic: []byte(q.topic.name), queue: int(q.index), dueAt: dueAt, fires: position}
	s.unsaved.set(timerKey(dueAt, position), append(head.encode(nil), messages...))
	s.nextDue.lowerTo(timerID{dueAt, position})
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
	if from.dueAt > nowMillis {
		s.mu.Unlock()
		return nil, nil
	}
	// Timers that are added during the scan lower nextDue again.
	s.nextDue = noTimer
	err = s.save()
	s.mu.Unlock()

	earliest := noTimer
	if err == nil {
		err = kv.Scan(s.db, timerKey(from.dueAt, from.position), []byte{keyTimer + 1}, func(key, value []byte) error {
			timer := decodeTimerKey(key)
			if earliest.lowerTo(timer); timer.dueAt > nowMillis || maxBytes <= 0 {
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
	s.nextDue.lowerTo(earliest)
	s.mu.Unlock()
	return due, err
}
