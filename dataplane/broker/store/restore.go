package store

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/wal"
)

// A restored group must use no position or offset that its original may have given out after the
// backup, nor any that an earlier restore did. So both leap to values that grow with the clock.
const (
	epochBits = 48
	// A position is the day, the second of the day, and a count of this many bits.
	positionBitsPerSecond = 30
	// offsetsPerSecond is more than a queue can take.
	offsetsPerSecond = 1 << 22
	minOffsetLeap    = 1 << 32
)

var firstEpoch = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// gap is the offsets that a queue skipped at a restore. They count as part of the message before them.
type gap struct {
	Bounds
	before ref
}

// gapFrom returns the first gap that ends after an offset. A queue's gaps do not change while the store is open.
func (q *queue) gapFrom(offset Offset) (gap, bool) {
	for _, g := range q.gaps {
		if offset < g.Next {
			return g, true
		}
	}
	return gap{}, false
}

// pastGap returns offset, or the end of the gap that it lies in.
func (q *queue) pastGap(offset Offset) Offset {
	if g, found := q.gapFrom(offset); found && offset >= g.Min {
		return g.Next
	}
	return offset
}

// count returns how many messages lie in [from, to).
func (q *queue) count(from, to Offset) int64 {
	n := max(to-from, 0)
	for _, g := range q.gaps {
		n -= max(min(to, g.Next)-max(from, g.Min), 0)
	}
	return int64(n)
}

// Count returns how many messages a queue holds from an offset on.
func (s *Store) Count(name QueueName, from Offset) int64 {
	q, bounds, err := s.find(name)
	if err != nil {
		return 0
	}
	return q.count(max(from, bounds.Min), bounds.Next)
}

// Ahead returns the first offset, from offset on, that is not in a gap.
func (s *Store) Ahead(name QueueName, offset Offset) Offset {
	if q, _, err := s.find(name); err == nil {
		return q.pastGap(offset)
	}
	return offset
}

// Rebase makes a restored state that of a new broker group, outside any cluster, which goes
// on from restored. The store may then only be closed.
func (s *Store) Rebase(restored replica.Applied, now time.Time) error {
	if _, err := s.Checkpoint(); err != nil {
		return err
	}
	if err := s.fixStarts(); err != nil {
		return err
	}
	seconds := max(int64(now.Sub(firstEpoch)/time.Second), 0)
	const day = 24 * 60 * 60
	s.applied = restored
	s.nextPosition = max(s.nextPosition>>epochBits+1, Position(seconds/day))<<epochBits | Position(seconds%day<<positionBitsPerSecond) + 1
	s.floor = Offset(seconds) * offsetsPerSecond
	queues := s.allQueues()
	for _, q := range queues {
		s.floor = max(s.floor, q.next+minOffsetLeap)
	}
	for _, q := range queues {
		if err := s.leap(q); err != nil {
			return err
		}
	}
	for _, t := range s.topics {
		t.floor = s.floor
		s.saveTopic(t)
	}
	// With its catalogue it would call the other groups, and speak for an original that may be running.
	s.shared.selfID = ""
	s.unsaved.deleteRange([]byte{keySelf}, []byte{keyCatalogue + 1})
	if err := s.save(); err != nil {
		return err
	}
	return s.db.Flush()
}

// fixStarts gives each subscription the cursors that only the catalogue could work out.
func (s *Store) fixStarts() error {
	for _, q := range s.allQueues() {
		for group, sub := range s.subscriptions[q.topic.name] {
			cursor, known, err := s.resumeShared(group, q.name())
			if err != nil {
				return err
			}
			if known {
				sub.setCursor(int(q.index), cursor.Offset)
				s.unsaved.subscriptions[sub] = struct{}{}
			}
		}
	}
	return nil
}

func (s *Store) leap(q *queue) error {
	gaps := slices.DeleteFunc(q.gaps, func(g gap) bool { return g.Next <= q.min })
	switch n := len(gaps); {
	case q.min == q.next:
		q.min = s.floor
	case n > 0 && gaps[n-1].Next == q.next:
		gaps[n-1].Next = s.floor
	default:
		before, err := s.readRef(q, q.next-1)
		if err != nil {
			return err
		}
		before.bytesBefore += int64(before.size)
		gaps = append(gaps, gap{Bounds{Min: q.next, Next: s.floor}, before})
	}
	q.next = s.floor
	s.unsaved.touch(q)
	var w codec.Writer
	for _, g := range gaps {
		w = w.Int(int64(g.Min)).Int(int64(g.Next)).Uint(uint64(g.before.position)).Uint(uint64(g.before.at)).Int(g.before.storedAt).Int(g.before.bytesBefore)
	}
	if len(gaps) == 0 {
		s.unsaved.delete(queueKey(keyGaps, q))
	} else {
		s.unsaved.set(queueKey(keyGaps, q), w)
	}
	return nil
}

// loadGaps follows the loading of topics.
func (s *Store) loadGaps() error {
	return kv.Scan(s.db, []byte{keyGaps}, []byte{keyGaps + 1}, func(key, value []byte) error {
		q, err := s.queueByID(topicID(binary.BigEndian.Uint32(key[1:])), int(binary.BigEndian.Uint16(key[5:])))
		if err != nil {
			return err
		}
		r := codec.NewReader(value)
		for r.More() {
			q.gaps = append(q.gaps, gap{
				Bounds{Min: Offset(r.Int()), Next: Offset(r.Int())},
				ref{position: Position(r.Uint()), at: wal.Address(r.Uint()), storedAt: r.Int(), bytesBefore: r.Int()},
			})
		}
		return r.Err()
	})
}
