package store

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/cockroachdb/pebble/v2"
)

// OffsetAt returns the first offset stored at or after a time in Unix
// milliseconds, or the queue's next offset if there is none.
func (s *Store) OffsetAt(name QueueName, millis int64) (Offset, error) {
	q, bounds, err := s.find(name)
	if err != nil {
		return 0, err
	}
	return s.search(q, bounds, func(r ref) bool { return r.storedAt >= millis })
}

// search returns the first offset within bounds whose ref has reached some point,
// or bounds.Next. A ref that expires meanwhile has not reached it.
func (s *Store) search(q *queue, bounds Bounds, reached func(ref) bool) (Offset, error) {
	low, high, err := s.searchBlocks(q, bounds, reached)
	if err != nil {
		return 0, err
	}
	for low < high {
		middle := low + (high-low)/2
		switch r, err := s.readRef(q, middle); {
		case err != nil && !errors.Is(err, ErrExpired):
			return 0, err
		case err == nil && reached(r):
			high = middle
		default:
			low = middle + 1
		}
	}
	return low, nil
}

// searchBlocks does as much of a search as the saved blocks allow, and decodes only one of them beyond its first ref.
func (s *Store) searchBlocks(q *queue, bounds Bounds, reached func(ref) bool) (low, high Offset, err error) {
	if low, high = bounds.Min, bounds.Next; high-low < 2 || len(q.gaps) > 0 {
		return low, high, nil
	}
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: blockKey(q, 0), UpperBound: blockKey(q, math.MaxInt64)})
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	var r blockReader
	// seek puts r on the first ref of the block that holds an offset, if that is saved and has not expired.
	seek := func(offset Offset) bool {
		if !it.SeekGE(blockKey(q, offset+1)) {
			return false
		}
		block, _ := it.ValueAndErr() // Close returns the error
		r = readBlock(block)
		return r.next() && r.offset <= offset
	}
	// The blocks in [from, to) have yet to be looked at, and last is an offset in the latest that begins short of the point.
	last := Offset(-1)
	for from, to := low, high; from < to; {
		switch middle := from + (to-from)/2; {
		case !seek(middle):
			to = middle
		case reached(r.ref):
			to, high = r.offset, max(r.offset, low)
		default:
			last, from = middle, Offset(binary.BigEndian.Uint64(it.Key()[len(it.Key())-8:]))
		}
	}
	if last >= 0 && seek(last) {
		found := false
		for !found && r.next() {
			found = reached(r.ref)
		}
		if !found {
			r.offset++
		}
		if low = min(max(low, r.offset), high); found {
			high = low
		}
	}
	return low, high, r.Err()
}
