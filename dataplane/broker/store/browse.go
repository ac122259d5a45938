package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
)

// One read of a Browse.
const browseMessages, browseBytes = 256, 1 << 20

// Browse asks for the messages that joined a queue between two times, in Unix milliseconds. To is exclusive.
type Browse struct {
	Queue       QueueName
	From, To    int64
	NewestFirst bool
	// Visit may keep nothing of the message, and returns false to stop.
	Visit func(*Stored) bool
}

// Browse leaves out dead letters that have gone, and returns how many messages the range holds. It reads the disk.
func (s *Store) Browse(b Browse) (int64, error) {
	q, _, err := s.find(b.Queue)
	low, lowErr := s.OffsetAt(b.Queue, b.From)
	high, highErr := s.OffsetAt(b.Queue, b.To)
	if err = cmp.Or(err, lowErr, highErr); err != nil {
		return 0, err
	}
	s.mu.RLock()
	total := q.held(low, high)
	s.mu.RUnlock()
	var page Page
	for step := 16; low < high; {
		query := Query{From: b.Queue, Offset: low, MaxMessages: step, MaxBytes: browseBytes}
		if b.NewestFirst {
			query.Offset = max(q.stepBack(high, step), low)
		}
		if err := s.Read(query, &page); err != nil {
			return total, unlessExpired(err)
		}
		if query.Offset < page.Bounds.Min {
			low = page.Bounds.Min
			continue
		}
		if b.NewestFirst && q.count(page.Next, high) > 0 && step > 1 {
			step /= 2 // its bytes ran out before the newest
			continue
		}
		s.mu.RLock()
		messages := slices.DeleteFunc(page.Messages, func(m Stored) bool { return m.Offset >= high || q.isRevived(m.Offset) })
		s.mu.RUnlock()
		if step = min(2*step, browseMessages); b.NewestFirst {
			slices.Reverse(messages)
			high = query.Offset
		} else {
			low = max(page.Next, low+1)
		}
		for i := range messages {
			if !b.Visit(&messages[i]) {
				return total, nil
			}
		}
	}
	return total, nil
}

func unlessExpired(err error) error {
	if errors.Is(err, ErrExpired) {
		return nil
	}
	return err
}

// stepBack returns the offset that lies n messages before another.
func (q *queue) stepBack(from Offset, n int) Offset {
	to := from - Offset(n)
	for _, g := range slices.Backward(q.gaps) {
		if g.Min < from && to < g.Next {
			to -= min(from, g.Next) - g.Min
		}
	}
	return to
}

// Holds reports whether a message that has been read is still there, and not a dead letter that has gone.
func (s *Store) Holds(name QueueName, offset Offset) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	q, err := s.queue(name)
	return err == nil && offset >= q.min && !q.isRevived(offset)
}

// Delayed is a message that is not due yet.
type Delayed struct {
	Queue QueueName
	DueAt int64
	Message
}

// BrowseDelayed visits the messages that are due from a time on, soonest first, until visit
// returns false. That may keep nothing of a message. It reads the disk.
func (s *Store) BrowseDelayed(from int64, visit func(*Delayed) bool) error {
	s.mu.Lock()
	err := s.save()
	s.mu.Unlock()
	if err != nil {
		return err
	}
	var d Delayed
	return kv.Scan(s.db, timerKey(from, 0), []byte{keyTimer + 1}, func(key, value []byte) error {
		head, rest, err := decodeSend(value)
		s.mu.RLock()
		orphaned := s.orphaned(head.topic, head.fires)
		s.mu.RUnlock()
		if err != nil || orphaned {
			return err
		}
		d.Queue, d.DueAt = QueueName{Topic: string(head.topic), Queue: head.queue}, int64(binary.BigEndian.Uint64(key[1:]))
		for len(rest) > 0 {
			var encoded []byte
			if encoded, rest = cutMessage(rest); !decodeMessage(encoded, &d.Message) {
				return codec.ErrMalformed
			}
			if !visit(&d) {
				return kv.ErrStop
			}
		}
		return nil
	})
}
