package monitor

import (
	"bytes"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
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
	for id, sealedWith := range s.takeFoldable(sealed) {
		if err := errors.Join(s.foldOne(id, sealedWith), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) foldOne(id reportID, sealedWith interval) error {
	s.rewriting.Lock()
	defer s.rewriting.Unlock()
	batch := s.db.NewIndexedBatch()
	defer batch.Close()
	size, overflowed, err := id.fold(batch, nil, nil)
	if err != nil {
		return err
	}
	s.overflows.Add(float64(overflowed))
	s.noteParts(map[reportID]growth{id: {foldedBytes: size, sealedWith: sealedWith}})
	return batch.Commit(pebble.NoSync)
}

// fold replaces the report's parts with one, within the limits. That includes more, under
// the name of its part, if there is more. It returns the size, and how many cells met a limit.
func (id reportID) fold(batch *pebble.Batch, more *analyzer.Table, part []byte) (size, overflowed int, err error) {
	report := id.analyzer.NewReport(id.layer.view)
	merge := func(piece []byte) error {
		n, err := report.Merge(piece)
		if id.layer == spanMinutes { // the other layers would count them again
			overflowed += n
		}
		return err
	}
	var newest []byte
	err = kv.Scan(batch, id.prefix(), append(id.prefix(), bytes.Repeat([]byte{0xff}, 8)...), func(key, piece []byte) error {
		newest = append(newest[:0], partOfKey(key)...)
		return errors.Join(merge(piece), batch.Delete(key, nil))
	})
	if more != nil {
		newest = part
		for _, piece := range more.Pieces(id.layer.view.ByMinute) {
			err = errors.Join(err, merge(piece))
		}
	}
	if err != nil {
		return 0, 0, id.failure(err)
	}
	size, err = id.write(batch, report, newest)
	return size, overflowed, err
}
