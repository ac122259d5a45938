package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// Export saves a checkpoint, and gives dir a frozen copy of it.
func (s *Store) Export(dir string) error {
	if _, err := s.Checkpoint(); err != nil {
		return err
	}
	return kv.Freeze(s.db, dir)
}

// Verify reads all of a checkpoint that is not open, and returns what it includes.
func Verify(e env.Env, dir string) (replica.Applied, error) {
	value, err := kv.Verify(e, dir, checkpointFormat, []byte{keyProgress})
	r := codec.NewReader(value)
	return replica.DecodeApplied(&r), err
}

// Digest sums up all that a client could learn, and nothing about where it is kept.
// It reads every message.
func (s *Store) Digest() (digest peer.Digest, err error) {
	sum := sha256.New()
	queues := s.allQueues()
	s.mu.Lock()
	digest.Index = s.applied.Index
	sum.Write(s.encodeCounters(nil))
	spans := make([]span, len(queues))
	for i, q := range queues {
		spans[i] = span{queue: q, Bounds: q.bounds()}
	}
	err = s.save()
	snapshot := s.db.NewSnapshot()
	s.mu.Unlock()

	add := func(key, value []byte) error {
		sum.Write(codec.Writer{}.Bytes(key).Bytes(value))
		return nil
	}
	err = errors.Join(err,
		kv.Scan(snapshot, []byte{keyProgress + 1}, []byte{'z' + 1}, add),
		kv.Scan(snapshot, []byte{keyShelf}, []byte{keyShelf + 1}, add),
		kv.Scan(snapshot, []byte{keyTimer}, []byte{keyTimer + 1}, add),
		kv.Scan(snapshot, []byte{keyPrepared}, []byte{keyPrepared + 1}, add),
		snapshot.Close())
	for i := 0; i < len(spans) && err == nil; i++ {
		err = s.sumMessages(sum, spans[i])
	}
	digest.Sum = hex.EncodeToString(sum.Sum(nil))
	return digest, err
}

func (s *Store) sumMessages(sum hash.Hash, sp span) error {
	var w codec.Writer
	return s.readSpan(sp, func(page *Page) error {
		for _, m := range page.Messages {
			w = appendMessage(w[:0].Uint(uint64(m.Position)).Int(m.StoredAt), &m.Message)
			sum.Write(w)
		}
		return nil
	})
}
