package monitor

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"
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
// total, so a crash may leave it undone.
func (s *store) foldAll(ctx context.Context, sealed func(interval) bool) error {
	l, err := readLedger(s.db)
	if err != nil {
		return err
	}
	for id, sealedWith := range s.takeFoldable(sealed) {
		if err := errors.Join(s.fold(id, sealedWith, l), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) fold(id reportID, sealedWith interval, l ledger) error {
	batch := s.db.NewBatch()
	defer batch.Close()
	report := id.analyzer.NewReport(id.layer.view)
	var newest []byte
	err := id.scan(s.db, func(key, piece []byte) error {
		if l.hides(key) {
			return nil
		}
		newest = append(newest[:0], partOfKey(key)...)
		overflowed, err := report.Merge(piece)
		if id.layer == spanMinutes { // the other layers would count them again
			s.overflows.Add(float64(overflowed))
		}
		return errors.Join(err, batch.Delete(key, nil))
	})
	if err != nil || newest == nil {
		return err
	}
	// As the newest part, it stays ahead of any that was saved meanwhile.
	size, err := id.write(batch, newest, report)
	if err != nil {
		return err
	}
	s.noteParts(map[reportID]growth{id: {foldedBytes: size, sealedWith: sealedWith}})
	return batch.Commit(pebble.NoSync)
}
