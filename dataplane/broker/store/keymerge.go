package store

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// A search reads a block of each generation, so those that have lain a while are merged. The result
// has as many times more buckets, told apart by the top of the hash's second byte, as it had parts.
const (
	mergedBits        = 6
	mergedGenerations = 1 << mergedBits
	// mergeStepBytes is less than a memtable, which a step must not fill: the commit loop would wait.
	mergeStepBytes = 2 << 20
	// crowdedBytes bounds a bucket that is merged. One key's entries stay together, and are read at once.
	crowdedBytes = 128 << 10
)

// MergeKeys merges one run of the key index's generations from before a time, if there is a whole one.
// It must not overlap itself or Reclaim.
func (s *Store) MergeKeys(before int64) error {
	s.mu.RLock()
	sealed := s.keys.sealed
	s.mu.RUnlock()
	for i := 0; i+mergedGenerations < len(sealed); i++ {
		parts, next := sealed[i:][:mergedGenerations], sealed[i+mergedGenerations]
		if next.since < before && next.first-parts[0].first <= math.MaxUint32 && !slices.ContainsFunc(parts, func(g generation) bool { return g.merged || g.crowded }) {
			return s.mergeKeys(i, parts)
		}
	}
	return nil
}

func (s *Store) mergeKeys(at int, parts []generation) error {
	first, last := parts[0], parts[len(parts)-1]
	whole := generation{first: first.first, since: first.since, until: last.until, logEnd: last.logEnd, merged: true}
	// Until their head is there nothing reads these buckets. After a crash they are written again, or trimmed.
	for top := 0; top < 256; {
		batch := s.db.NewBatch()
		var err error
		for ; top < 256 && batch.Len() < mergeStepBytes && err == nil; top++ {
			err = s.mergeBucket(batch, whole, parts, uint32(top)<<24)
		}
		if err := errors.Join(err, batch.Commit(pebble.NoSync), batch.Close(), s.db.Flush()); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, part := range []byte{generationHead, generationBucket} {
		s.unsaved.deleteRange(generationKey(part, first.first), generationKey(part, last.first+1))
	}
	s.unsaved.set(generationKey(generationHead, whole.first), whole.encode())
	s.keys.sealed = slices.Concat(s.keys.sealed[:at], []generation{whole}, s.keys.sealed[at+len(parts):])
	return s.save()
}

// mergeBucket deals out the entries whose hashes have the same top byte as hash.
func (s *Store) mergeBucket(batch *pebble.Batch, whole generation, parts []generation, hash uint32) error {
	var dealt [mergedGenerations][]byte
	for _, part := range parts {
		bucket, closer, err := s.db.Get(part.bucketKey(hash))
		if err != nil {
			return err
		}
		for entry := range slices.Chunk(bucket, bucketEntryBytes) {
			to := &dealt[entry[bucketEntryBytes-1]>>(8-mergedBits)]
			*to = append(binary.LittleEndian.AppendUint32(*to, binary.LittleEndian.Uint32(entry)+uint32(part.first-whole.first)), entry[4:]...)
		}
		if err := closer.Close(); err != nil {
			return err
		}
	}
	for i, bucket := range dealt {
		if err := batch.Set(whole.bucketKey(hash|uint32(i)<<(24-mergedBits)), bucket, nil); err != nil {
			return err
		}
	}
	return nil
}
