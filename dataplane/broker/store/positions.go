package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/wal"
)

// ErrNoMessage means that no queue holds a message with that position.
var ErrNoMessage = errors.New("no stored message has that position")

// run says where consecutive positions went. Topic 0 stands for delayed messages,
// which get new positions when they join their queue.
type run struct {
	topic  topicID
	queue  uint16
	offset Offset
	count  int
}

// positionBlock maps the positions in [first, end) to queues and offsets. In
// Pebble it is keyed by end:
//
//	logEnd | first | (topic | queue | offset | count)...
type positionBlock struct {
	first, end Position
	// logEnd follows the block's last message; the block goes when the log before it does.
	logEnd wal.Address
	runs   codec.Writer
}

const positionBlockBytes = 2048

// positionIndex holds the blocks that are not yet in Pebble.
type positionIndex struct {
	blocks []positionBlock
	// latest is the saved block that was read last, and needs no lock. Consumers hand messages back in runs.
	latest atomic.Pointer[positionBlock]
}

func (x *positionIndex) add(first Position, r run, logEnd wal.Address) {
	if n := len(x.blocks); n == 0 || len(x.blocks[n-1].runs) > positionBlockBytes-binary.MaxVarintLen64*4 {
		x.blocks = append(x.blocks, positionBlock{first: first, runs: make([]byte, 0, positionBlockBytes)})
	}
	x.blocks[len(x.blocks)-1].add(first, r, logEnd)
}

func (b *positionBlock) add(first Position, r run, logEnd wal.Address) {
	b.end, b.logEnd = first+Position(r.count), logEnd
	b.runs = b.runs.Uint(uint64(r.topic)).Uint(uint64(r.queue)).Uint(uint64(r.offset)).Uint(uint64(r.count))
}

func (b *positionBlock) encode() []byte {
	return append(codec.Writer{}.Uint(uint64(b.logEnd)).Uint(uint64(b.first)), b.runs...)
}

func decodePositionBlock(value []byte) positionBlock {
	r := codec.NewReader(value)
	return positionBlock{logEnd: wal.Address(r.Uint()), first: Position(r.Uint()), runs: r.Rest()}
}

func (b *positionBlock) holds(position Position) bool {
	return b != nil && b.first <= position && position < b.end
}

// find returns the run of the one message at position, or a run of topic 0.
func (b *positionBlock) find(position Position) run {
	r := codec.NewReader(b.runs)
	for first := b.first; r.More() && first <= position; {
		var fields [4]uint64
		r.Uints(fields[:])
		found := run{topic: topicID(fields[0]), queue: uint16(fields[1]), offset: Offset(fields[2]), count: int(fields[3])}
		if position < first+Position(found.count) {
			found.offset += Offset(position - first)
			return found
		}
		first += Position(found.count)
	}
	return run{}
}

func positionKey(prefix byte, end Position) []byte {
	return binary.BigEndian.AppendUint64([]byte{prefix}, uint64(end))
}

func (s *Store) savePositions() {
	for _, b := range s.positions.blocks {
		s.unsaved.set(positionKey(keyPositions, b.end), b.encode())
	}
	s.positions.blocks = nil
}

// trimPositions drops the blocks whose messages have all left the log.
func (s *Store) trimPositions(logStart wal.Address) error {
	from := positionKey(keyPositions, 0)
	var through []byte
	err := kv.Scan(s.db, from, []byte{keyPositions + 1}, func(key, value []byte) error {
		if decodePositionBlock(value).logEnd > logStart {
			return kv.ErrStop
		}
		through = append(through[:0], key...)
		return nil
	})
	if err != nil || through == nil {
		return err
	}
	return s.db.DeleteRange(from, append(through, 0), pebble.NoSync)
}

func (s *Store) locate(position Position) (found run, err error) {
	s.mu.RLock()
	for _, b := range s.positions.blocks {
		if b.holds(position) {
			defer s.mu.RUnlock()
			return b.find(position), nil
		}
	}
	s.mu.RUnlock()

	// Messages that were moved out of the log have a block each, under their own prefix.
	for _, prefix := range []byte{keyPositions, keyMovedPosition} {
		err = kv.Scan(s.db, positionKey(prefix, position+1), positionKey(prefix, math.MaxUint64), func(key, value []byte) error {
			block := decodePositionBlock(bytes.Clone(value))
			block.end = Position(binary.BigEndian.Uint64(key[1:]))
			found = block.find(position)
			s.positions.latest.Store(&block)
			return kv.ErrStop
		})
		if err != nil || found.topic != 0 {
			break
		}
	}
	return found, err
}

// Lookup returns the message at a position, and its queue. The message is the caller's to keep.
func (s *Store) Lookup(position Position) (QueueName, Stored, error) {
	var found run
	var err error
	latest := s.positions.latest.Load()
	if latest.holds(position) {
		found = latest.find(position)
	} else if found, err = s.locate(position); err != nil {
		return QueueName{}, Stored{}, err
	}
	s.mu.RLock()
	q, err := s.queueByID(found.topic, int(found.queue))
	s.mu.RUnlock()
	if err != nil {
		return QueueName{}, Stored{}, ErrNoMessage
	}
	var page Page
	if latest.holds(position) {
		// Asking for more than one ref keeps those that follow decoded. Read meets any error again.
		page.refs, _ = s.readRefs(nil, q, found.offset, 2)
	}
	if err := s.Read(Query{From: q.name(), Offset: found.offset, MaxMessages: 1}, &page); err != nil {
		return QueueName{}, Stored{}, err
	}
	if len(page.Messages) == 0 {
		return QueueName{}, Stored{}, ErrNoMessage
	}
	return q.name(), page.Messages[0], nil
}
