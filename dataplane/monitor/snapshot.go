package monitor

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
)

// snapshot is one analyzer's counts for one domain as of one position in the log.
type snapshot struct {
	spans    interval
	analyzer analyzer.Analyzer
	domain   string
	stored   *pebble.Snapshot
	unsaved  map[int64][]byte // by span
}

func (s *snapshot) close() error { return s.stored.Close() }

// merge returns the report that a view makes of the snapshot.
func (s *snapshot) merge(ctx context.Context, view analyzer.View) (analyzer.Report, error) {
	report := s.analyzer.New(view)
	add := func(part []byte) error {
		_, err := report.Merge(part)
		if report.Size() > maxAnswerBytes {
			return ErrAnswerTooLarge
		}
		return errors.Join(err, ctx.Err())
	}
	return report, s.eachSpan(func(span int64) error {
		if !view.Filters() {
			return s.eachPart(span, add)
		}
		// Limits come before the filter. Otherwise a name that found no room would be
		// shown, with only the share of its calls that has yet to be folded.
		folded, err := s.fold(span)
		return errors.Join(err, add(folded))
	})
}

// fold returns a span's parts as one. Most spans have just one, which is not decoded.
func (s *snapshot) fold(span int64) ([]byte, error) {
	var parts int
	var only []byte
	err := s.eachPart(span, func(part []byte) error {
		parts, only = parts+1, append(only[:0], part...)
		return nil
	})
	if err != nil || parts <= 1 {
		return only, err
	}
	whole := s.analyzer.New(analyzer.Everything)
	err = s.eachPart(span, func(part []byte) error {
		_, err := whole.Merge(part)
		return err
	})
	return whole.Encode(only[:0]), err
}

// eachSpan visits, in order, the spans that may have parts.
func (s *snapshot) eachSpan(visit func(span int64) error) error {
	unsaved := slices.Sorted(maps.Keys(s.unsaved))
	for rest := s.spans; ; {
		span, found, err := nextSpan(s.stored, rest)
		if len(unsaved) > 0 && (!found || unsaved[0] <= span) {
			span, found, unsaved = unsaved[0], true, unsaved[1:]
		}
		if err != nil || !found {
			return err
		}
		if err := visit(span); err != nil {
			return err
		}
		rest.start = span + 1
	}
}

// eachPart visits a span's encoded parts in order of arrival. A part is valid during the call.
func (s *snapshot) eachPart(span int64, visit func(part []byte) error) error {
	id := reportID{span: span, analyzer: s.analyzer.Name, domain: s.domain}
	err := id.scanParts(s.stored, func(_, part []byte) error { return visit(part) })
	if part, ok := s.unsaved[span]; ok && err == nil {
		return visit(part)
	}
	return err
}
