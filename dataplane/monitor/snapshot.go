package monitor

import (
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// snapshot is one analyzer's counts for one domain as of one position in the log.
type snapshot struct {
	spans            interval
	analyzer, domain string
	stored           *pebble.Snapshot
	unsaved          map[int64][]byte // by span
}

func (s *store) snapshot(spans interval, analyzer, domain string, unsaved map[int64][]byte) *snapshot {
	return &snapshot{spans: spans, analyzer: analyzer, domain: domain, stored: s.db.NewSnapshot(), unsaved: unsaved}
}

func (s *snapshot) close() error { return s.stored.Close() }

// each visits the encoded parts in order of span, and within a span in order of
// arrival. A part is valid during the call.
func (s *snapshot) each(visit func(part []byte) error) error {
	unsaved := slices.Sorted(maps.Keys(s.unsaved))
	for rest := s.spans; ; {
		span, found, err := nextSpan(s.stored, rest)
		for ; err == nil && len(unsaved) > 0 && (!found || unsaved[0] < span); unsaved = unsaved[1:] {
			err = visit(s.unsaved[unsaved[0]])
		}
		if err != nil || !found {
			return err
		}
		id := reportID{span: span, analyzer: s.analyzer, domain: s.domain}
		if err := id.scanParts(s.stored, func(_, part []byte) error { return visit(part) }); err != nil {
			return err
		}
		rest.start = span + 1
	}
}
