package monitor

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
)

// saving is a save under way.
type saving struct {
	state      *state
	batch      *pebble.Batch // indexed, so that a fold reads what this save has added
	added      map[reportID]growth
	overflowed int
}

// save adds a part to each report, atomically with the state. It is durable after flush.
func (s *store) save(st state, unsaved iter.Seq2[int64, *reports]) error {
	s.rewriting.Lock()
	defer s.rewriting.Unlock()
	sv := saving{state: &st, batch: s.db.NewIndexedBatch(), added: map[reportID]growth{}}
	defer sv.batch.Close()
	encoded, err := json.Marshal(st)
	err = errors.Join(err, sv.batch.Set([]byte{stateTag}, encoded, nil))
	for span, r := range unsaved {
		err = errors.Join(err, sv.batch.Set(append(timeKey(domainTag, span), r.domain...), nil, nil))
		for _, t := range r.tables {
			err = errors.Join(err, sv.add(span, r.domain, t))
		}
	}
	if err == nil {
		err = sv.batch.Commit(pebble.NoSync)
	}
	if err != nil {
		return fmt.Errorf("saving reports: %w", err)
	}
	s.overflows.Add(float64(sv.overflowed))
	s.noteParts(sv.added)
	return nil
}

// add puts a table into every layer.
func (sv *saving) add(span int64, domain string, t table) error {
	totals := t.analyzer.NewReport(spanTotals.view)
	flooded, err := mergeUntilFull(totals, t.Table)
	at := sv.state.Schedule.locate(span)
	for _, l := range layers {
		id, sealedWith := reportID{l, span, t.analyzer, domain}, at.period
		if l.daily {
			id.start, sealedWith = at.day.start, at.day
		}
		part := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(id.prefix(), uint64(sv.state.Position)), uint64(span))
		more := growth{addedParts: 1, sealedWith: sealedWith}
		var layerErr error
		switch {
		case flooded:
			// Only the report knows which of these names have room. Folding at once also
			// keeps a flood of them off the disk.
			var overflowed int
			_, overflowed, layerErr = id.fold(sv.batch, t.Table, part)
			sv.overflowed += overflowed
		case l.view.ByMachine:
			more.addedBytes, layerErr = id.write(sv.batch, t.Table, part)
		default:
			more.addedBytes, layerErr = id.write(sv.batch, totals, part)
		}
		sv.added[id], err = sv.added[id].plus(more), errors.Join(err, layerErr)
	}
	return err
}

// mergeUntilFull merges a table into a report, and gives up if that meets a limit.
func mergeUntilFull(report, t *analyzer.Table) (full bool, err error) {
	for _, piece := range t.Pieces(false) {
		if overflowed, err := report.Merge(piece); overflowed > 0 || err != nil {
			return true, err
		}
	}
	return false, nil
}

// write stores a table as a part of the report, and returns its size.
func (id reportID) write(batch *pebble.Batch, t *analyzer.Table, part []byte) (size int, err error) {
	for number, piece := range t.Pieces(id.layer.view.ByMinute) {
		size, err = size+len(piece), errors.Join(err, batch.Set(binary.BigEndian.AppendUint32(part, number), piece, nil))
	}
	return size, err
}
