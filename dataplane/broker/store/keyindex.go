package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/wal"
)

// KeysProperty holds the keys by which a message can be found, with spaces between them.
const KeysProperty = "KEYS"

// The key index finds positions by a 32-bit hash of a topic and an id or key. A send only
// appends to the open generation, in memory, which each save journals. A full generation is
// dealt into buckets by the hash's top byte, so a search reads one block of each generation.
// A generation goes when its part of the log does; messages that outlive that have a key each.
// Where generations begin is each replica's own affair.
//
//	journal     head | entry u64...
//	head        first | since | until | logEnd | merged | crowded
//	bucket      (the low 7 bytes of an entry)...
//	entry       hash << 32 | position - first
const (
	generationEntries = 1 << 18
	bucketEntryBytes  = 7

	generationHead   = 0
	generationBucket = 1
	mergedBucket     = 2
)

// generation describes consecutive messages: when they were stored, and where in the log they end.
type generation struct {
	first        Position
	since, until int64
	logEnd       wal.Address
	merged       bool
	// crowded is set if a bucket is too large to be merged, as one key on most messages makes it.
	crowded bool
}

func (g generation) encode() codec.Writer {
	return codec.Writer{}.Uint(uint64(g.first)).Int(g.since).Int(g.until).Uint(uint64(g.logEnd)).Bool(g.merged).Bool(g.crowded)
}

func decodeGeneration(r *codec.Reader) generation {
	return generation{first: Position(r.Uint()), since: r.Int(), until: r.Int(), logEnd: wal.Address(r.Uint()), merged: r.Bool(), crowded: r.Bool()}
}

func generationKey(part byte, first Position) []byte {
	return binary.BigEndian.AppendUint64([]byte{keyGeneration, part}, uint64(first))
}

func (g generation) bucketKey(hash uint32) []byte {
	if g.merged {
		return binary.BigEndian.AppendUint16(generationKey(mergedBucket, g.first), uint16(hash>>(24-mergedBits)))
	}
	return append(generationKey(generationBucket, g.first), byte(hash>>24))
}

// keyIndex only appends to its slices or replaces them, so a search reads its copy without the lock.
type keyIndex struct {
	sealed    []generation
	open      generation
	entries   []uint64
	journaled int
}

// topicBits are all of a hash that its topic changes. So one bucket has a key for every topic.
const topicBits = 1<<24 - 1

func hashKey(topic topicID, key []byte) uint32 {
	return uint32(xxhash.Sum64(key)) ^ uint32(topic)&topicBits
}

// appendKeyEntries appends an entry for the id and each key of an encoded message.
func appendKeyEntries(entries []uint64, topic topicID, encoded []byte, low uint64) []uint64 {
	r := codec.NewReader(encoded[messageHeadBytes:])
	if id := r.Bytes(); len(id) > 0 {
		entries = append(entries, uint64(hashKey(topic, id))<<32|low)
	}
	r.Bytes()
	for keys := Properties(r.Bytes()).Get(KeysProperty); len(keys) > 0; {
		var key []byte
		if key, keys, _ = bytes.Cut(keys, []byte{' '}); len(key) > 0 {
			entries = append(entries, uint64(hashKey(topic, key))<<32|low)
		}
	}
	return entries
}

// indexKeys takes the message that is getting the next position.
func (s *Store) indexKeys(topic topicID, encoded []byte, logEnd wal.Address) {
	x, before := &s.keys, len(s.keys.entries)
	if before == 0 {
		x.open = generation{first: s.nextPosition, since: s.clock}
	}
	x.open.until, x.open.logEnd = s.clock, logEnd
	x.entries = appendKeyEntries(x.entries, topic, encoded, uint64(s.nextPosition-x.open.first))
	s.unsaved.heldBytes += 8 * (len(x.entries) - before)
}

func (s *Store) saveKeys() {
	switch x := &s.keys; {
	case len(x.entries) >= generationEntries, len(x.entries) > 0 && s.nextPosition-x.open.first > math.MaxInt32:
		s.sealKeys()
	case len(x.entries) > x.journaled:
		w := slices.Grow(x.open.encode(), 8*(len(x.entries)-x.journaled))
		for _, entry := range x.entries[x.journaled:] {
			w = binary.LittleEndian.AppendUint64(w, entry)
		}
		s.unsaved.set(binary.BigEndian.AppendUint32([]byte{keyJournal}, uint32(x.journaled)), w)
		x.journaled = len(x.entries)
	}
}

func (s *Store) sealKeys() {
	x := &s.keys
	var ends [257]int
	for _, entry := range x.entries {
		ends[entry>>56+1] += bucketEntryBytes
	}
	for i := range 256 {
		ends[i+1] += ends[i]
	}
	starts, dealt := ends, make([]byte, ends[256])
	for _, entry := range x.entries {
		to := dealt[ends[entry>>56]:][:bucketEntryBytes]
		binary.LittleEndian.PutUint32(to, uint32(entry))
		binary.LittleEndian.PutUint32(to[3:], uint32(entry>>24))
		ends[entry>>56] += bucketEntryBytes
	}
	for i := range 256 {
		s.unsaved.set(x.open.bucketKey(uint32(i)<<24), dealt[starts[i]:ends[i]])
		x.open.crowded = x.open.crowded || ends[i]-starts[i] > crowdedBytes
	}
	s.unsaved.set(generationKey(generationHead, x.open.first), x.open.encode())
	s.unsaved.deleteRange([]byte{keyJournal}, []byte{keyJournal + 1})
	*x = keyIndex{sealed: append(x.sealed, x.open), entries: make([]uint64, 0, generationEntries+generationEntries/4)}
}

func (s *Store) loadKeys() error {
	x := &s.keys
	return kv.Scan(s.db, []byte{keyJournal}, []byte{keyGeneration, generationHead + 1}, func(key, value []byte) error {
		r := codec.NewReader(value)
		if key[0] == keyGeneration {
			x.sealed = append(x.sealed, decodeGeneration(&r))
			return r.Err()
		}
		x.open = decodeGeneration(&r)
		for rest := r.Rest(); len(rest) >= 8; rest = rest[8:] {
			x.entries = append(x.entries, binary.LittleEndian.Uint64(rest))
		}
		x.journaled = len(x.entries)
		return r.Err()
	})
}

// trimKeys drops the generations whose messages have all left the log.
func (s *Store) trimKeys(logStart wal.Address) error {
	s.mu.Lock()
	var end Position
	for x := &s.keys; len(x.sealed) > 0 && x.sealed[0].logEnd <= logStart; x.sealed = x.sealed[1:] {
		end = x.sealed[0].first + 1
	}
	s.mu.Unlock()
	if end == 0 {
		return nil
	}
	// The buckets go first, so that a crash leaves none without its head.
	return errors.Join(
		s.db.DeleteRange(generationKey(generationBucket, 0), generationKey(generationBucket, end), pebble.NoSync),
		s.db.DeleteRange(generationKey(mergedBucket, 0), generationKey(mergedBucket, end), pebble.NoSync),
		s.db.DeleteRange(generationKey(generationHead, 0), generationKey(generationHead, end), pebble.NoSync))
}

func movedKeyPrefix(hash uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte{keyMovedKey}, hash)
}

// eachMovedKey visits the index's keys for a message that is out of the log.
func eachMovedKey(topic topicID, position Position, encoded []byte, visit func(key []byte) error) (err error) {
	for _, entry := range appendKeyEntries(nil, topic, encoded, 0) {
		err = errors.Join(err, visit(binary.BigEndian.AppendUint64(movedKeyPrefix(uint32(entry>>32)), uint64(position))))
	}
	return err
}

func keepKeys(batch *pebble.Batch, topic topicID, m *Stored) error {
	head := Message{ID: m.ID, Properties: m.Properties}
	return eachMovedKey(topic, m.Position, appendMessage(nil, &head), func(key []byte) error { return batch.Set(key, nil, nil) })
}

// dropKeys takes a key under keyMoved, and its value.
func (s *Store) dropKeys(key, value []byte) error {
	r := codec.NewReader(value)
	return eachMovedKey(topicID(binary.BigEndian.Uint32(key[1:])), Position(r.Uint()), r.Rest(), func(key []byte) error { return s.db.Delete(key, pebble.NoSync) })
}
