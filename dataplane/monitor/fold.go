package monitor

import (
	"bytes"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/kv"
)

// Fewer parts than foldParts, with less than foldBytes, are quicker read than folded.
const (
	foldParts = 8
	foldBytes = 64 << 10
)

// growth describes a report's folded part, and the parts added since.
type growth struct {
	foldedBytes, addedBytes, addedParts int
	// sealedWith is its period or day.
	sealedWith interval
}

func (g growth) plus(more growth) growth {
	return growth{g.foldedBytes + more.foldedBytes, g.addedBytes + more.addedBytes, g.addedParts + more.addedParts, more.sealedWith}
}

func (s *store) noteParts(added map[reportID]growth) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, more := range added {
		s.growing[id] = s.growing[id].plus(more)
	}
}

// takeFoldable returns the reports that are sealed or have doubled. Waiting for
// that keeps the work of folding in proportion to what was added.
func (s *store) takeFoldable(sealed func(interval) bool) map[reportID]interval {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := map[reportID]interval{}
	for id, g := range s.growing {
		isSealed := sealed(g.sealedWith)
		doubled := g.addedBytes >= g.foldedBytes && (g.addedParts >= foldParts || g.addedBytes >= foldBytes)
		if g.addedParts > 0 && (isSealed || doubled) {
			due[id] = g.sealedWith
		}
		if isSealed || doubled {
			delete(s.growing, id)
		}
	}
	return due
}

// foldAll merges the parts of each report that is due into one. That changes no
// total, so a crash may leave it undone. It returns how many rows met a limit.
func (s *store) foldAll(ctx context.Context, sealed func(interval) bool) (overflowed int, err error) {
	for id, sealedWith := range s.takeFoldable(sealed) {
		size, n, err := s.fold(id)
		if err != nil {
			return overflowed, id.failure(err)
		}
		s.noteParts(map[reportID]growth{id: {foldedBytes: size, sealedWith: sealedWith}})
		if id.layer == spanMinutes {
			overflowed += n
		}
		if ctx.Err() != nil {
			break
		}
	}
	return overflowed, nil
}

func (s *store) fold(id reportID) (size, overflowed int, err error) {
	batch := s.db.NewBatch()
	defer batch.Close()
	report := id.analyzer.NewReport(id.layer.view)
	var newest []byte
	err = kv.Scan(s.db, id.prefix(), append(id.prefix(), bytes.Repeat([]byte{0xff}, 8)...), func(key, part []byte) error {
		newest = append(newest[:0], key...)
		n, err := report.Merge(part)
		overflowed += n
		return errors.Join(err, batch.Delete(key, nil))
	})
	if err != nil || newest == nil {
		return 0, 0, err
	}
	// Under the newest key, it stays ahead of any part saved meanwhile.
	folded := report.Encode(nil, id.layer.view.ByMinute)
	if err := batch.Set(newest, folded, nil); err != nil {
		return 0, 0, err
	}
	return len(folded), overflowed, batch.Commit(pebble.NoSync)
}
