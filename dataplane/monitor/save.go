package monitor

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/wal"
)

// batchBytes fill a batch. One for a whole save would take as much memory as the counts.
const batchBytes = 1 << 20

// saving is one call of save.
type saving struct {
	*store
	state state
	batch *pebble.Batch
	added map[reportID]growth
	// The encoded parts of the latest table: in full, and without machines.
	full, totals []byte
}

// save moves the tables into a part of each report, and then adds the state. It is durable after flush.
// Until the state is there the parts do not count: no query may begin, and Open would delete them.
func (s *store) save(st state, unsaved iter.Seq2[int64, *reports]) error {
	w := &saving{store: s, state: st, batch: s.db.NewBatch(), added: map[reportID]growth{}}
	defer w.batch.Close()
	if err := w.run(unsaved); err != nil {
		return fmt.Errorf("saving reports: %w", err)
	}
	s.savedAt.Store(uint64(st.Position))
	s.noteParts(w.added)
	return nil
}

func (w *saving) run(unsaved iter.Seq2[int64, *reports]) error {
	var at place
	for span, r := range unsaved {
		if !at.span.holds(span) {
			at = w.state.Schedule.locate(span)
		}
		var err error
		if len(w.added) == 0 { // the spans are in order
			err = w.batch.Set([]byte{unfinishedTag}, binary.BigEndian.AppendUint64(nil, uint64(at.day.start)), nil)
		}
		err = errors.Join(err, w.batch.Set(append(timeKey(domainTag, span), r.domain...), nil, nil))
		for a, t := range r.each {
			err = errors.Join(err, w.add(reportID{spanMinutes, span, a, r.domain}, at, t))
			r.tables[a.Number()].Store(nil) // so that the save's own garbage finds room
		}
		if err != nil {
			return err
		}
	}
	encoded, err := json.Marshal(w.state)
	if err := errors.Join(err, w.batch.Set([]byte{stateTag}, encoded, nil), w.batch.Delete([]byte{unfinishedTag}, nil)); err != nil {
		return err
	}
	return w.batch.Commit(pebble.NoSync)
}

// add writes a table to every layer.
func (w *saving) add(of reportID, at place, t *analyzer.Table) error {
	if err := w.encode(of, t); err != nil {
		return err
	}
	for _, l := range layers {
		id, more, part := of, growth{addedParts: 1, sealedWith: at.period}, w.totals
		if id.layer = l; l.daily {
			id.start, more.sealedWith = at.day.start, at.day
		}
		if l.view.ByMachine {
			part = w.full
		}
		key := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(id.prefix(), uint64(w.state.Position)), uint64(of.start))
		var err error
		if more.addedBytes, err = id.write(w.batch, key, part); err != nil {
			return err
		}
		w.added[id] = w.added[id].plus(more)
	}
	if w.batch.Len() < batchBytes {
		return nil
	}
	defer w.batch.Reset()
	return w.batch.Commit(pebble.NoSync)
}

// encode makes the parts of a span's report for a table. They are the table itself, unless
// it alone is past the limits. Then it is cut down to what finds room in the report, which
// keeps a flood of names off the disk.
func (w *saving) encode(id reportID, t *analyzer.Table) error {
	w.full = t.Encode(w.full[:0], true)
	totals := id.analyzer.NewReport(spanTotals.view)
	overflowed, err := totals.Merge(w.full)
	if overflowed > 0 && err == nil {
		full := id.analyzer.NewReport(id.layer.view)
		reserveErr := id.scan(w.db, func(_, piece []byte) error { return full.Reserve(piece) })
		overflowed, mergeErr := full.Merge(w.full)
		w.overflows.Add(float64(overflowed))
		w.full, totals = full.Encode(w.full[:0], true), id.analyzer.NewReport(spanTotals.view)
		_, err = totals.Merge(w.full)
		err = errors.Join(reserveErr, mergeErr, err)
	}
	w.totals = totals.Encode(w.totals[:0], false)
	return err
}

// write stores an encoded table as a part of the report, and returns its size.
func (id reportID) write(batch *pebble.Batch, part, table []byte) (size int, err error) {
	for number, piece := range analyzer.Pieces(table, id.layer.view.ByMinute) {
		size, err = size+len(piece), errors.Join(err, batch.Set(binary.BigEndian.AppendUint32(part, number), piece, nil))
	}
	return size, err
}

// dropUnfinished deletes the parts of a save that a crash or a backup has cut short, which lie past the state's position.
func (s *store) dropUnfinished(savedAt wal.Address) error {
	s.savedAt.Store(uint64(savedAt))
	since, err := kv.Get(s.db, []byte{unfinishedTag})
	if since == nil {
		return err
	}
	for _, l := range layers {
		if err := kv.Scan(s.db, append([]byte{l.tag}, since...), []byte{l.tag + 1}, func(key, _ []byte) error {
			if positionOfKey(key) <= savedAt {
				return nil
			}
			return s.db.Delete(key, pebble.NoSync)
		}); err != nil {
			return err
		}
	}
	return s.db.Delete([]byte{unfinishedTag}, pebble.NoSync)
}
