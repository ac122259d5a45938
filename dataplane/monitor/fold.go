package monitor

import (
	"context"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
)

// partSizes are the bytes of a report's folded part, and of the parts added since.
type partSizes struct{ folded, added int }

func (s *store) noteParts(added map[reportID]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, bytes := range added {
		sizes := s.growing[id]
		sizes.added += bytes
		s.growing[id] = sizes
	}
}

// takeFoldable returns the reports that are sealed or have doubled. Waiting for
// that keeps the work of folding in proportion to what was added.
func (s *store) takeFoldable(sealed func(span int64) bool) (due []reportID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, sizes := range s.growing {
		isSealed := sealed(id.span)
		if sizes.added > 0 && (isSealed || sizes.added >= sizes.folded) {
			due = append(due, id)
			delete(s.growing, id)
		} else if isSealed {
			delete(s.growing, id)
		}
	}
	return due
}

// foldAll merges the parts of each report that is due into one. That changes no
// total, so a crash may leave it undone. It returns how many entries met a limit.
func (s *store) foldAll(ctx context.Context, sealed func(span int64) bool) (overflowed int, err error) {
	for _, id := range s.takeFoldable(sealed) {
		if err != nil || ctx.Err() != nil {
			break
		}
		var n int
		n, err = s.fold(id)
		overflowed += n
	}
	return overflowed, err
}

func (s *store) fold(id reportID) (overflowed int, err error) {
	batch := s.db.NewBatch()
	defer batch.Close()
	report := analyzer.All[analyzerIndex(id.analyzer)].New(analyzer.Everything)
	var newest []byte
	err = id.scanParts(s.db, func(key, part []byte) error {
		newest = append(newest[:0], key...)
		n, err := report.Merge(part)
		overflowed += n
		return errors.Join(err, batch.Delete(key, nil))
	})
	if err != nil || newest == nil {
		return overflowed, err
	}
	// Under the newest key, it stays ahead of any part saved meanwhile.
	folded := report.Encode(nil)
	if err := batch.Set(newest, folded, nil); err != nil {
		return overflowed, err
	}
	s.mu.Lock()
	s.growing[id] = partSizes{folded: len(folded), added: s.growing[id].added}
	s.mu.Unlock()
	return overflowed, batch.Commit(pebble.NoSync)
}

// analyzerIndex returns a position in analyzer.All, or -1.
func analyzerIndex(name string) int {
	return slices.IndexFunc(analyzer.All, func(a analyzer.Analyzer) bool { return a.Name == name })
}
