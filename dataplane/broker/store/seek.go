package store

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sort"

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
	var refs []ref
	decode := func(from Offset, limit int) bool {
		var block []byte
		if !it.SeekGE(blockKey(q, from+1)) {
			return false
		}
		if block, err = it.ValueAndErr(); err == nil {
			refs, err = decodeBlock(slices.Grow(refs[:0], limit), block, 0, limit)
		}
		// A block that begins later means that this one has expired.
		return err == nil && len(refs) > 0 && refs[0].offset <= from
	}
	// The blocks in [from, to) have yet to be looked at, and last is an offset in the latest that begins short of the point.
	last := Offset(-1)
	for from, to := low, high; from < to && err == nil; {
		switch middle := from + (to-from)/2; {
		case !decode(middle, 1):
			to = middle
		case reached(refs[0]):
			to, high = refs[0].offset, max(refs[0].offset, low)
		default:
			last, from = middle, Offset(binary.BigEndian.Uint64(it.Key()[len(it.Key())-8:]))
		}
	}
	if err == nil && last >= 0 && decode(last, refsPerBlock) {
		i := sort.Search(len(refs), func(i int) bool { return reached(refs[i]) })
		if low = min(max(low, refs[0].offset+Offset(i)), high); i < len(refs) {
			high = low
		}
	}
	return low, high, err
}
