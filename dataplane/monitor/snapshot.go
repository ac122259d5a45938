package monitor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
)

// stretch is the reports of one layer that start in an interval.
type stretch struct {
	layer *layer
	interval
}

// plan covers whole spans with as few stored reports as a view allows: whole days from
// their rollups, unless those have been deleted, and the rest span by span.
func (s schedule) plan(spans interval, view analyzer.View, deletedBefore int64) []stretch {
	bySpan, byDay := spanTotals, dayTotals
	if view.ByMinute || view.ByMachine || view.Machine != "" {
		bySpan, byDay = spanMinutes, dayMachines
	}
	days := interval{start: max(spans.start, deletedBefore), end: s.locate(spans.end).day.start}
	if first := s.locate(days.start).day; first.start < days.start {
		days.start = first.end
	}
	if view.ByMinute || days.start >= days.end {
		return []stretch{{bySpan, spans}}
	}
	return []stretch{{bySpan, interval{spans.start, days.start}}, {byDay, days}, {bySpan, interval{days.end, spans.end}}}
}

// snapshot is what a query needs of the counts, as of one position in the log.
type snapshot struct {
	plan    []stretch
	stored  *pebble.Snapshot
	ledger  ledger
	unsaved map[reportID][]byte
}

// snapshot takes one analyzer's counts over whole spans, of a domain or of all.
func (a *analysis) snapshot(spans interval, of *analyzer.Analyzer, domain string, view analyzer.View) (*snapshot, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := &snapshot{stored: a.m.store.db.NewSnapshot(), unsaved: map[reportID][]byte{}}
	deleted, err := deletedBefore(s.stored)
	if err == nil {
		s.ledger, err = readLedger(s.stored)
	}
	if err == nil {
		spans.end, err = a.widen(s.stored, spans.end)
	}
	s.plan = a.state.Schedule.plan(spans, view, deleted)
	for _, stretch := range s.plan {
		for span, r := range a.unsaved.of(domain, stretch.interval) {
			id := reportID{stretch.layer, span, of, r.domain}
			if id.layer.daily {
				id.start = a.state.Schedule.locate(span).day.start
			}
			if t := r.table(of); t != nil {
				s.unsaved[id] = t.Encode(s.unsaved[id], view.ByMinute)
			}
		}
	}
	return s, err
}

// widen needs mu. It moves the end of a range to that of its day if nothing has been counted between
// them, so that a range that ends now can read today's rollup.
func (a *analysis) widen(stored pebble.Reader, end int64) (int64, error) {
	rest := interval{end, a.state.Schedule.locate(end - 1).day.end}
	if rest.start >= rest.end {
		return end, nil
	}
	for range a.unsaved.of("", rest) {
		return end, nil
	}
	err := kv.Scan(stored, timeKey(spanTotals.tag, rest.start), timeKey(spanTotals.tag, rest.end), func(_, _ []byte) error {
		rest.end = end
		return kv.ErrStop
	})
	return rest.end, err
}

func (s *snapshot) close() error { return s.stored.Close() }

// mergeInto gives a result each report's parts, in order of arrival.
func (s *snapshot) mergeInto(ctx context.Context, result *Result) error {
	result.inherited = s.ledger.held()
	var current reportID
	// turn ends a report with what is unsaved of it, and begins the next.
	turn := func(next reportID) (err error) {
		if part, ok := s.unsaved[current]; ok {
			delete(s.unsaved, current)
			err = result.add(current.domain, part)
		}
		if current = next; next.layer != nil {
			result.table(next.domain).Begin(next.layer.view)
		}
		return cmp.Or(err, ctx.Err())
	}
	for _, stretch := range s.plan {
		of := reportID{layer: stretch.layer, analyzer: result.analyzer, domain: result.query.StoredDomain()}
		err := s.scan(of, stretch.interval, func(id reportID, part []byte) error {
			if id != current {
				if err := turn(id); err != nil {
					return err
				}
			}
			return result.add(id.domain, part)
		})
		if err != nil {
			return err
		}
	}
	if err := turn(reportID{}); err != nil {
		return err
	}
	for _, id := range slices.SortedFunc(maps.Keys(s.unsaved), func(a, b reportID) int { return cmp.Compare(a.start, b.start) }) {
		if err := turn(id); err != nil {
			return err
		}
	}
	return turn(reportID{})
}

// scan visits the stored parts of the reports like id that start in an interval. It
// seeks from one start to the next that exists, so an empty range costs nothing.
func (s *snapshot) scan(id reportID, starts interval, visit func(id reportID, part []byte) error) (err error) {
	if starts.start >= starts.end {
		return nil
	}
	it, err := s.stored.NewIter(&pebble.IterOptions{LowerBound: timeKey(id.layer.tag, starts.start), UpperBound: timeKey(id.layer.tag, starts.end)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	for it.First(); it.Valid(); it.SeekGE(timeKey(id.layer.tag, id.start+1)) {
		id.start = timeOfKey(it.Key())
		prefix, found := id.prefix(), id
		for it.SeekGE(prefix); it.Valid() && bytes.HasPrefix(it.Key(), prefix); it.Next() {
			if s.ledger.hides(it.Key()) {
				continue
			}
			if _, domain := namesOfKey(it.Key()); string(domain) != found.domain {
				found.domain = string(domain)
			}
			if err := visit(found, it.Value()); err != nil {
				return err
			}
		}
		if err := it.Error(); err != nil { // which the next seek would clear
			return id.failure(err)
		}
	}
	return nil
}
