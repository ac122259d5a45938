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

// save adds a part to each report, atomically with the state. It is durable after flush.
func (s *store) save(st state, unsaved iter.Seq2[int64, *reports]) error {
	batch := s.db.NewBatch()
	defer batch.Close()
	encoded, err := json.Marshal(st)
	err = errors.Join(err, batch.Set([]byte{stateTag}, encoded, nil))
	added := map[reportID]growth{}
	for span, r := range unsaved {
		err = errors.Join(err, batch.Set(append(timeKey(domainTag, span), r.domain...), nil, nil))
		at := st.Schedule.locate(span)
		for _, t := range r.tables {
			full, totals, partErr := s.parts(reportID{spanMinutes, span, t.analyzer, r.domain}, t.Table)
			err = errors.Join(err, partErr)
			for _, l := range layers {
				id, more, part := reportID{l, span, t.analyzer, r.domain}, growth{addedParts: 1, sealedWith: at.period}, totals
				if l.daily {
					id.start, more.sealedWith = at.day.start, at.day
				}
				if l.view.ByMachine {
					part = full
				}
				key := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(id.prefix(), uint64(st.Position)), uint64(span))
				more.addedBytes, partErr = id.write(batch, key, part)
				added[id], err = added[id].plus(more), errors.Join(err, partErr)
			}
		}
	}
	if err == nil {
		err = batch.Commit(pebble.NoSync)
	}
	if err != nil {
		return fmt.Errorf("saving reports: %w", err)
	}
	s.noteParts(added)
	return nil
}

// parts returns what to add to a span's report for a table: in full, and without machines.
// That is the table itself, unless it alone is past the limits. Then it is cut down to
// what finds room in the report, which keeps a flood of names off the disk.
func (s *store) parts(id reportID, t *analyzer.Table) (full, totals *analyzer.Table, err error) {
	totals = id.analyzer.NewReport(spanTotals.view)
	if fits, err := totals.MergeIfFits(t); fits || err != nil {
		return t, totals, err
	}
	full, totals = id.analyzer.NewReport(id.layer.view), id.analyzer.NewReport(spanTotals.view)
	err = id.scan(s.db, func(_, piece []byte) error { return full.Reserve(piece) })
	for _, piece := range t.Pieces(true) {
		overflowed, mergeErr := full.Merge(piece)
		s.overflows.Add(float64(overflowed))
		err = errors.Join(err, mergeErr)
	}
	_, mergeErr := totals.MergeIfFits(full)
	return full, totals, errors.Join(err, mergeErr)
}

// write stores a table as a part of the report, and returns its size.
func (id reportID) write(batch *pebble.Batch, part []byte, t *analyzer.Table) (size int, err error) {
	for number, piece := range t.Pieces(id.layer.view.ByMinute) {
		size, err = size+len(piece), errors.Join(err, batch.Set(binary.BigEndian.AppendUint32(part, number), piece, nil))
	}
	return size, err
}
