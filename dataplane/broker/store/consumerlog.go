package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/wal"
)

// ref is one element of a queue's consumer log. Along a queue, none of its
// fields but size and tags ever goes down.
type ref struct {
	offset   Offset
	position Position
	// at is where the message lies, or lay, in this replica's log.
	at       wal.Address
	storedAt int64
	// bytesBefore is the size of all earlier messages of the queue.
	bytesBefore int64
	size        uint32
	tags        tagMask
}

// A key for each message would cost as much as the rest of a send, so refs go
// into Pebble in blocks. The three rising fields are differences from the ref before.
//
//	block  offset | bytesBefore | (position | at | storedAt | size | tags)...
const refsPerBlock = 256

// recentRefs is the end of a queue's consumer log, which is not yet in Pebble. It is kept as
// blocks, which take a quarter of the memory that refs would.
type recentRefs struct {
	count int
	// open is the last block, and these are the rising fields of its last ref.
	open     codec.Writer
	position Position
	at       wal.Address
	storedAt int64
	full     []codec.Writer
	first    Offset
}

// smallBlockBytes holds the few refs that each of very many queues gains between two saves.
const smallBlockBytes = 128

func (x *recentRefs) add(r *ref) {
	if x.count%refsPerBlock == 0 {
		if x.count == 0 {
			x.first = r.offset
		} else {
			x.full, x.open = append(x.full, x.open), make(codec.Writer, 0, len(x.open)+smallBlockBytes)
		}
		x.open = slices.Grow(x.open, smallBlockBytes).Int(int64(r.offset)).Int(r.bytesBefore)
		x.position, x.at, x.storedAt = 0, 0, 0
	}
	w := x.open.Uint(uint64(r.position - x.position)).Uint(uint64(r.at - x.at)).Uint(uint64(r.storedAt - x.storedAt))
	x.open = w.Uint(uint64(r.size)).Uint(uint64(r.tags))
	x.count, x.position, x.at, x.storedAt = x.count+1, r.position, r.at, r.storedAt
}

// block returns the block that holds the ref at an index.
func (x *recentRefs) block(index int) []byte {
	if index/refsPerBlock < len(x.full) {
		return x.full[index/refsPerBlock]
	}
	return x.open
}

// blockReader steps through a block. Its ref is the one that next has read.
type blockReader struct {
	codec.Reader
	ref
}

func readBlock(block []byte) blockReader {
	r := blockReader{Reader: codec.NewReader(block)}
	r.offset, r.bytesBefore = Offset(r.Int())-1, r.Int()
	return r
}

func (r *blockReader) next() bool {
	if !r.More() {
		return false
	}
	var fields [5]uint64
	r.Uints(fields[:])
	r.offset++
	r.bytesBefore += int64(r.size)
	r.position += Position(fields[0])
	r.at += wal.Address(fields[1])
	r.storedAt += int64(fields[2])
	r.size, r.tags = uint32(fields[3]), tagMask(fields[4])
	return true
}

// decodeBlock appends the block's refs from offset from on, until refs holds limit.
func decodeBlock(refs []ref, block []byte, from Offset, limit int) ([]ref, error) {
	r := readBlock(block)
	for len(refs) < limit && r.next() {
		if r.offset >= from {
			refs = append(refs, r.ref)
		}
	}
	return refs, r.Err()
}

// blockKey ends with the offset that follows the block, so that one seek finds an
// offset's block and one range holds all that has expired.
func blockKey(q *queue, end Offset) []byte {
	return binary.BigEndian.AppendUint64(queueKey(keyBlock, q), uint64(end))
}

func (u *unsaved) saveConsumerLog(q *queue) {
	x := &q.recent
	for i := 0; i < x.count; i += refsPerBlock {
		u.set(blockKey(q, x.first+Offset(min(i+refsPerBlock, x.count))), x.block(i))
	}
	if q.min > q.savedMin {
		u.deleteRange(blockKey(q, 0), blockKey(q, q.min+1))
	}
	q.savedMin, q.recent = q.min, recentRefs{}
}

// ErrExpired means that an offset fell below its queue's min while it was being read.
var ErrExpired = errors.New("the message has expired")

// readRefs returns, in buf's memory, from one to limit refs that start at from,
// which must be below the queue's next.
func (s *Store) readRefs(buf []ref, q *queue, from Offset, limit int) ([]ref, error) {
	refs := buf[:0]
	s.mu.RLock()
	if i := q.recent.count - int(q.next-from); i >= 0 {
		defer s.mu.RUnlock()
		for i -= i % refsPerBlock; i < q.recent.count && len(refs) < limit; i += refsPerBlock {
			refs, _ = decodeBlock(refs, q.recent.block(i), from, limit) // it has never left memory
		}
		return refs, nil
	}
	s.mu.RUnlock()

	if refs = s.decoded.get(refs, q, from, limit); len(refs) > 0 {
		return refs, nil
	}
	// A single ref is for a search, which goes on elsewhere.
	ahead := 1
	if limit > 1 {
		ahead = int(windowEnd(from) - from)
	}
	err := kv.Scan(s.db, blockKey(q, from+1), blockKey(q, math.MaxInt64), func(_, block []byte) (err error) {
		if refs, err = decodeBlock(refs, block, from, ahead); err == nil && len(refs) == ahead {
			return kv.ErrStop
		}
		return err
	})
	if err == nil && (len(refs) == 0 || refs[0].offset != from) {
		err = s.missing(q, from, "its index entry")
	}
	if err == nil && limit > 1 {
		s.decoded.put(q, refs)
	}
	return refs[:min(limit, len(refs))], err
}

// missing explains why something that belongs to an offset was not found.
func (s *Store) missing(q *queue, offset Offset, what string) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if offset < q.min {
		return ErrExpired
	}
	return fmt.Errorf("%w: offset %d of queue %d of topic %q has lost %s", kv.ErrDamaged, offset, q.index, q.topic.name, what)
}

func (s *Store) readRef(q *queue, offset Offset) (ref, error) {
	if g, found := q.gapFrom(offset); found && offset >= g.Min {
		g.before.offset = offset
		return g.before, nil
	}
	var buf [1]ref
	refs, err := s.readRefs(buf[:], q, offset, 1)
	if err != nil {
		return ref{}, err
	}
	return refs[0], nil
}
