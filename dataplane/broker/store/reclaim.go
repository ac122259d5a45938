package store

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/wal"
)

const (
	// Segments go if at most one part in this many is still held. What is held
	// moves to Pebble, so that dead letters or one stuck group do not pin the log.
	sparseRatio = 4
	// moveStepBytes keeps Pebble from stalling the commit loop behind moved messages.
	moveStepBytes = 2 << 20
)

// span is the part of a queue that lies in some of the oldest segments.
type span struct {
	queue *queue
	Bounds
}

// Reclaim deletes what it can of the log before frontier, and returns how many
// bytes that freed. Where the bytes live is not logical state, so each replica
// decides for itself. It may free more if it is called again.
func (s *Store) Reclaim(frontier wal.Address) (freed int64, err error) {
	if err := s.sweepMoved(); err != nil {
		return 0, err
	}
	segments := s.log.Segments()
	if len(segments) == 1 || frontier < segments[1].Start {
		return 0, nil
	}
	// Without its segment the checkpoint is primary data, so it must be on disk first.
	flushed, err := s.Checkpoint()
	if err != nil {
		return 0, err
	}
	count := int(min(frontier, flushed.Record).Segment()) - int(segments[0].Start.Segment())
	count, spans, err := s.chooseCut(segments, min(count, len(segments)-1))
	if err != nil || count == 0 {
		return 0, err
	}
	for _, held := range spans {
		if err := s.move(held); err != nil {
			return 0, err
		}
	}
	cut := segments[count].Start
	if err := errors.Join(s.db.Set([]byte{keyLogStart}, codec.Writer{}.Uint(uint64(cut)), pebble.NoSync), s.db.Flush()); err != nil {
		return 0, err
	}
	return sizeOf(segments[:count]), errors.Join(s.log.TrimBefore(cut), s.trimPositions(cut), s.trimKeys(cut))
}

// checkLogStart notices the loss of the oldest segments, which the log takes for trimmed.
func (s *Store) checkLogStart() error {
	value, err := kv.Get(s.db, []byte{keyLogStart})
	r := codec.NewReader(value)
	if start := s.log.Start(); err == nil && start.Segment() > max(wal.Address(r.Uint()).Segment(), 1) {
		return s.log.Damage(start, "the segment before this one is missing, or the checkpoint that replaced it")
	}
	return err
}

func sizeOf(segments []wal.Segment) (total int64) {
	for _, segment := range segments {
		total += segment.FileBytes
	}
	return total
}

// chooseCut returns how many of the first count segments go now, and what they still hold.
func (s *Store) chooseCut(segments []wal.Segment, count int) (int, []span, error) {
	var spans []span
	for _, q := range s.allQueues() {
		s.mu.RLock()
		spans = append(spans, span{queue: q, Bounds: q.bounds()})
		s.mu.RUnlock()
	}
	worthwhile := false
	for ; count > 0; count /= 2 {
		var held int64
		var err error
		if spans, held, err = s.narrow(spans, segments[0].Start, segments[count].Start); err != nil {
			return 0, nil, err
		}
		// A dense segment at the head is worth moving if sparse ones lie behind it,
		// but only one at a time: the copy needs room before the original goes.
		worthwhile = worthwhile || held <= sizeOf(segments[:count])/sparseRatio
		if worthwhile && (held <= segments[0].FileBytes || count == 1) {
			return count, spans, nil
		}
	}
	return 0, nil, nil
}

// narrow keeps the parts of spans that lie in [from, to) of the log, and adds up their size.
func (s *Store) narrow(spans []span, from, to wal.Address) (_ []span, size int64, err error) {
	for i := range spans {
		sp := &spans[i]
		end, err := s.firstReaching(sp.queue, sp.Bounds, func(r ref) bool { return r.at >= to })
		if err != nil {
			return nil, 0, err
		}
		sp.Next = end.offset
		start, err := s.firstReaching(sp.queue, sp.Bounds, func(r ref) bool { return r.at >= from })
		if err != nil {
			return nil, 0, err
		}
		sp.Min = start.offset
		n, err := s.bytesBetween(sp.queue, sp.Min, sp.Next)
		if err != nil {
			return nil, 0, err
		}
		size += n
	}
	return slices.DeleteFunc(spans, func(sp span) bool { return sp.Min == sp.Next }), size, nil
}

func movedKey(q *queue, offset Offset) []byte {
	return binary.BigEndian.AppendUint64(queueKey(keyMoved, q), uint64(offset))
}

// move copies messages from the log to Pebble, where a read looks once their segment is gone.
func (s *Store) move(sp span) error {
	return s.readSpan(sp, func(page *Page) (err error) {
		batch := s.db.NewBatch()
		for _, m := range page.Messages {
			block := positionBlock{first: m.Position}
			block.add(m.Position, run{topic: sp.queue.topic.id, queue: sp.queue.index, offset: m.Offset, count: 1}, 0)
			err = errors.Join(err, keepKeys(batch, sp.queue.topic.id, &m),
				batch.Set(movedKey(sp.queue, m.Offset), appendMessage(codec.Writer{}.Uint(uint64(m.Position)), &m.Message), nil),
				batch.Set(positionKey(keyMovedPosition, block.end), block.encode(), nil))
		}
		if err := errors.Join(err, batch.Commit(pebble.NoSync), batch.Close()); err != nil || page.Next == sp.Next {
			return err
		}
		return s.db.Flush()
	})
}

// readSpan visits all of a span, a page at a time.
func (s *Store) readSpan(sp span, visit func(*Page) error) error {
	var page Page
	for offset := sp.queue.pastGap(sp.Min); offset < sp.Next; offset = sp.queue.pastGap(page.Next) {
		query := Query{From: sp.queue.name(), Offset: offset, MaxMessages: int(min(sp.Next-offset, maxExamined)), MaxBytes: moveStepBytes}
		if err := s.Read(query, &page); err != nil {
			return err
		}
		if len(page.Messages) == 0 {
			return ErrExpired
		}
		if err := visit(&page); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) readMoved(q *queue, offset Offset) ([]byte, error) {
	value, err := kv.Get(s.db, movedKey(q, offset))
	if err != nil {
		return nil, err
	}
	if value == nil {
		return nil, s.missing(q, offset, "its segment")
	}
	r := codec.NewReader(value)
	r.Uint()
	return r.Rest(), r.Err()
}

// sweepMoved deletes the moved messages that have expired since, or whose topic has been deleted.
func (s *Store) sweepMoved() (err error) {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte{keyMoved}, UpperBound: []byte{keyMoved + 1}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	for it.First(); it.Valid(); {
		key := it.Key()
		s.mu.RLock()
		q, err := s.queueByID(topicID(binary.BigEndian.Uint32(key[1:])), int(binary.BigEndian.Uint16(key[5:])))
		expired := err != nil || Offset(binary.BigEndian.Uint64(key[7:])) < q.min
		s.mu.RUnlock()
		if !expired {
			it.SeekGE(append(queueKey(keyMoved, q), 0xff))
			continue
		}
		r := codec.NewReader(it.Value())
		err = errors.Join(s.dropKeys(key, it.Value()), s.db.Delete(positionKey(keyMovedPosition, Position(r.Uint())+1), pebble.NoSync),
			s.db.DeleteSized(key, uint32(len(it.Value())), pebble.NoSync))
		if err != nil {
			return err
		}
		it.Next()
	}
	return nil
}
