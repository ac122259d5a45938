package monitor

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/wal"
)

// Fewer parts than foldParts, with less than foldBytes, are quicker read than folded. The layers
// with machines are the larger and the less read, so they wait for more.
const (
	foldParts        = 8
	foldBytes        = 64 << 10
	foldMachineBytes = 4 << 20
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
		enough := foldBytes
		if id.layer.view.ByMachine {
			enough = foldMachineBytes
		}
		doubled := g.addedBytes >= g.foldedBytes && (g.addedParts >= foldParts || g.addedParts > 1 && g.addedBytes >= enough)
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
func (s *store) foldAll(ctx context.Context, sealed func(interval) bool) (err error) {
	f := folding{store: s, due: s.takeFoldable(sealed), upTo: wal.Address(s.savedAt.Load())}
	if f.ledger, err = readLedger(s.db); err != nil {
		return err
	}
	// In the order of their keys, many small reports share a read of the disk.
	byPrefix := map[string]reportID{}
	for id := range f.due {
		byPrefix[string(id.prefix())] = id
	}
	for _, prefix := range slices.Sorted(maps.Keys(byPrefix)) {
		f.queue = append(f.queue, byPrefix[prefix])
	}
	for len(f.queue) > 0 && err == nil {
		err = errors.Join(f.foldBatch(), ctx.Err())
	}
	return err
}

// folding is one call of foldAll.
type folding struct {
	*store
	due   map[reportID]interval
	queue []reportID
	// Parts past upTo may be of a save that has yet to finish.
	upTo    wal.Address
	ledger  ledger
	encoded []byte
}

// foldBatch folds reports from the queue until they fill a batch.
func (f *folding) foldBatch() (err error) {
	it, err := f.db.NewIter(nil)
	if err != nil {
		return err
	}
	batch := f.db.NewBatch()
	defer func() { err = errors.Join(err, it.Close(), batch.Close()) }()
	for ; len(f.queue) > 0 && batch.Len() < batchBytes; f.queue = f.queue[1:] {
		if err := f.fold(f.queue[0], it, batch); err != nil {
			return f.queue[0].failure(err)
		}
	}
	return batch.Commit(pebble.NoSync)
}

func (f *folding) fold(id reportID, it *pebble.Iterator, batch *pebble.Batch) error {
	report, prefix := id.analyzer.NewReport(id.layer.view), id.prefix()
	var newest []byte
	for it.SeekGE(prefix); it.Valid() && bytes.HasPrefix(it.Key(), prefix); it.Next() {
		key := it.Key()
		if f.ledger.hides(key) || positionOfKey(key) > f.upTo {
			continue
		}
		newest = append(newest[:0], partOfKey(key)...)
		overflowed, err := report.Merge(it.Value())
		if id.layer == spanMinutes { // the other layers would count them again
			f.overflows.Add(float64(overflowed))
		}
		if err := errors.Join(err, it.Error(), batch.Delete(key, nil)); err != nil {
			return err
		}
	}
	if it.Error() != nil || newest == nil {
		return it.Error()
	}
	// As the newest part, it stays ahead of any that was saved meanwhile.
	f.encoded = report.Encode(f.encoded[:0], id.layer.view.ByMinute)
	size, err := id.write(batch, newest, f.encoded)
	f.noteParts(map[reportID]growth{id: {foldedBytes: size, sealedWith: f.due[id]}})
	return err
}
