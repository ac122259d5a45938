package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
	"sort"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/kv"
)

// maxMisses bounds the work of a Search for a common key whose messages have expired.
const maxMisses = 10_000

// Search asks for the messages, of a topic or with none named of all, that have an id or a key.
type Search struct {
	Topic, Key string
	// OnlyID leaves out the messages that have it only as a key.
	OnlyID bool
	// From and To bound the time of storing, in Unix milliseconds, and are included.
	From, To int64
	// MaxMessages must be positive. MaxBytes gives way to the first message.
	MaxMessages, MaxBytes int
}

// Found is a message, which is the caller's to keep, and its queue.
type Found struct {
	Queue QueueName
	Stored
}

// finder is a Search under way.
type finder struct {
	Search
	store *Store
	// An entry is a candidate if it differs from hash by spread at most.
	hash, spread uint32
	found        []Found
	misses       int
	done         bool
}

// Search returns the newest messages that match, newest first. It reads the disk.
func (s *Store) Search(search Search) (_ []Found, err error) {
	s.mu.RLock()
	t, index, lastID := s.topics[search.Topic], s.keys, s.lastTopicID
	// The iterator keeps the buckets of these generations, though they be merged meanwhile.
	buckets, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte{keyGeneration, generationBucket}, UpperBound: []byte{keyGeneration + 1}})
	s.mu.RUnlock()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, buckets.Close()) }()
	f := finder{Search: search, store: s, hash: hashKey(0, []byte(search.Key)), spread: min(uint32(lastID), topicBits)}
	if t != nil {
		f.hash, f.spread = hashKey(t.id, []byte(search.Key)), 0
	} else if search.Topic != "" {
		return nil, nil
	}
	// The moved messages come last, since a generation may be trimmed meanwhile.
	if err = f.examine(s.keyChains.find(&index, f.hash, f.spread)); err == nil {
		err = f.searchSealed(index.sealed, buckets)
	}
	if err == nil && !f.done {
		err = f.searchMoved()
	}
	return f.found, err
}

// hashRange bounds the hashes that differ from hash by spread at most.
func hashRange(hash, spread uint32) (low, high uint32) {
	varying := uint32(1)<<bits.Len32(spread) - 1
	return hash &^ varying, hash | varying
}

func (f *finder) searchSealed(sealed []generation, it *pebble.Iterator) error {
	low, high := hashRange(f.hash, f.spread)
	for _, g := range slices.Backward(sealed) {
		if f.done || g.until < f.From {
			break
		}
		if g.since > f.To {
			continue
		}
		var candidates []Position
		first, last, seek := g.bucketKey(low), g.bucketKey(high), it.SeekGE
		if bytes.Equal(first, last) {
			seek = it.SeekPrefixGE // which the tables' filters spare most files
		}
		for seek(first); it.Valid() && bytes.Compare(it.Key(), last) <= 0; it.Next() {
			bucket, err := it.ValueAndErr()
			if err != nil {
				return err
			}
			for ; len(bucket) >= bucketEntryBytes; bucket = bucket[bucketEntryBytes:] {
				if binary.LittleEndian.Uint32(bucket[3:])>>8^f.hash&topicBits <= f.spread {
					candidates = append(candidates, g.first+Position(binary.LittleEndian.Uint32(bucket)))
				}
			}
			if bytes.Equal(it.Key(), last) {
				break // a step further would read another block
			}
		}
		slices.Sort(candidates)
		if err := errors.Join(it.Error(), f.examine(candidates)); err != nil {
			return err
		}
	}
	return nil
}

func (f *finder) searchMoved() error {
	var candidates []Position
	low, high := hashRange(f.hash, f.spread)
	prefix := movedKeyPrefix(low)
	err := kv.Scan(f.store.db, prefix, append(movedKeyPrefix(high), 0xff), func(key, _ []byte) error {
		candidates = append(candidates, Position(binary.BigEndian.Uint64(key[len(prefix):])))
		return nil
	})
	slices.Sort(candidates)
	return errors.Join(err, f.examine(candidates))
}

// examine takes positions in rising order, along which the time of storing never goes back.
func (f *finder) examine(candidates []Position) error {
	if len(candidates) > f.MaxMessages {
		candidates = candidates[:sort.Search(len(candidates), func(i int) bool {
			_, m, err := f.store.Lookup(candidates[i])
			return err == nil && m.StoredAt > f.To
		})]
	}
	for _, position := range slices.Backward(candidates) {
		if f.done {
			break
		}
		if slices.ContainsFunc(f.found, func(m Found) bool { return m.Position == position }) {
			continue
		}
		switch queue, m, err := f.store.Lookup(position); {
		case err != nil && !errors.Is(err, ErrNoMessage):
			return err
		case err == nil && m.StoredAt < f.From:
			return nil
		case err == nil && m.StoredAt <= f.To && (f.Topic == "" || queue.Topic == f.Topic) && f.names(&m.Message):
			f.take(Found{queue, m})
		default:
			f.misses++
			f.done = f.misses == maxMisses
		}
	}
	return nil
}

func (f *finder) take(m Found) {
	if f.MaxBytes -= len(m.Body) + len(m.Properties); f.MaxBytes >= 0 || len(f.found) == 0 {
		f.found = append(f.found, m)
	}
	f.done = f.MaxBytes <= 0 || len(f.found) == f.MaxMessages
}

func (f *finder) names(m *Message) bool {
	return string(m.ID) == f.Key || !f.OnlyID &&
		slices.ContainsFunc(bytes.Split(m.Properties.Get(KeysProperty), []byte{' '}), func(key []byte) bool { return string(key) == f.Key })
}
