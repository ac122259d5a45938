package monitor

import (
	"iter"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/dataplane/glob"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
)

// MaxDomains is how many domains a span has reports for. The rest share analyzer.Others.
const MaxDomains = 5_000

// What a remembered name and a domain's empty reports take of memory.
const (
	nameBytes   = 64 + analyzer.MaxLabelBytes
	domainBytes = 1 << 10
)

// unsaved holds the counts since the last save. Its lookups are by the bytes that a
// client sent, so that a known domain costs no allocation.
type unsaved struct {
	store     *store
	exclude   glob.Set
	overflows prometheus.Counter

	spans    map[int64]*unsavedSpan
	excluded map[string]bool
	bytes    int
}

type unsavedSpan struct {
	// domains counts those in the store too.
	domains int
	// Each value has one report for each of analyzer.All.
	byDomain, bySent map[string][]analyzer.Report
}

func newUnsaved(s *store, exclude glob.Set, overflows prometheus.Counter) *unsaved {
	u := &unsaved{store: s, exclude: exclude, overflows: overflows}
	u.reset()
	return u
}

func (u *unsaved) reset() {
	u.spans, u.excluded, u.bytes = map[int64]*unsavedSpan{}, map[string]bool{}, 0
}

func (u *unsaved) excludes(sent []byte) bool {
	if len(u.exclude) == 0 {
		return false
	}
	sent = analyzer.Clip(sent, analyzer.MaxLabelBytes)
	excluded, known := u.excluded[string(sent)]
	if !known {
		excluded = u.exclude.Match(string(sent))
		u.excluded[string(sent)] = excluded
		u.bytes += nameBytes
	}
	return excluded
}

// reportsFor returns the reports in which a domain is counted.
func (u *unsaved) reportsFor(spanStart int64, sent []byte) ([]analyzer.Report, error) {
	span := u.spans[spanStart]
	if span == nil {
		stored, err := u.store.countDomains(spanStart)
		if err != nil {
			return nil, err
		}
		span = &unsavedSpan{domains: stored, byDomain: map[string][]analyzer.Report{}, bySent: map[string][]analyzer.Report{}}
		u.spans[spanStart] = span
	}
	sent = analyzer.Clip(sent, analyzer.MaxLabelBytes)
	if reports, ok := span.bySent[string(sent)]; ok {
		return reports, nil
	}
	domain, err := u.admit(spanStart, span, analyzer.Clean(sent, analyzer.MaxLabelBytes))
	if err != nil {
		return nil, err
	}
	if span.byDomain[domain] == nil {
		for _, a := range analyzer.All {
			span.byDomain[domain] = append(span.byDomain[domain], a.New(analyzer.Everything))
		}
		u.bytes += domainBytes
	}
	span.bySent[string(sent)] = span.byDomain[domain]
	u.bytes += nameBytes
	return span.byDomain[domain], nil
}

// admit returns domain if the span has it or has room for it, and otherwise Others.
func (u *unsaved) admit(spanStart int64, span *unsavedSpan, domain string) (string, error) {
	if span.byDomain[domain] != nil {
		return domain, nil
	}
	if stored, err := u.store.hasDomain(spanStart, domain); stored || err != nil {
		return domain, err
	}
	if span.domains >= MaxDomains {
		u.overflows.Inc()
		return analyzer.Others, nil
	}
	span.domains++
	return domain, nil
}

func (u *unsaved) all() iter.Seq2[reportID, analyzer.Report] {
	return func(yield func(reportID, analyzer.Report) bool) {
		for start, span := range u.spans {
			for domain, reports := range span.byDomain {
				for i, report := range reports {
					if !yield(reportID{span: start, analyzer: analyzer.All[i].Name, domain: domain}, report) {
						return
					}
				}
			}
		}
	}
}

// encode returns one analyzer's counts for a domain, by the start of their span.
func (u *unsaved) encode(spans interval, analyzerIndex int, domain string) map[int64][]byte {
	encoded := map[int64][]byte{}
	for start, span := range u.spans {
		if reports := span.byDomain[domain]; reports != nil && spans.holds(start) {
			encoded[start] = reports[analyzerIndex].Encode(nil)
		}
	}
	return encoded
}
