package monitor

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/dataplane/glob"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
)

// MaxDomains is how many domains a span has reports for. The rest share analyzer.Others.
const MaxDomains = 5_000

// standing is how many domains a span may have for another to find room.
type standing int

const (
	// resident is a domain whose own trees are counted.
	resident standing = MaxDomains
	// guest is one that has only been called or refused, and must not crowd those out.
	guest standing = MaxDomains * 4 / 5
)

const (
	// What a remembered name, a domain's reports and an empty table take of memory.
	nameBytes   = 64 + analyzer.MaxLabelBytes
	domainBytes = 320
	tableBytes  = 512
)

// unsaved holds the counts since the last save. Its lookups are by the bytes that a
// client sent, so that a known domain costs no allocation. Tasks may call excludes,
// reportsFor, tableFor and flush; the rest is for when none runs.
type unsaved struct {
	store     *store
	overflows prometheus.Counter
	budget    *budget
	bytes     atomic.Int64

	mu       sync.Mutex
	spans    map[int64]*unsavedSpan
	excluded map[string]bool
}

type unsavedSpan struct {
	// byDomain has nil for a domain that is only in the store.
	byDomain, bySent map[string]*reports
}

// reports are one domain's counts in one span.
type reports struct {
	span   int64
	domain string
	hash   uint64

	// Only the cursor's goroutine uses these.
	thresholds   *analyzer.Thresholds
	thresholdsOf *settings

	// tables has a place for each analyzer. Any task may make one, but only the domain's fills it.
	tables []atomic.Pointer[analyzer.Table]
}

func newReports(span int64, domain string) *reports {
	return &reports{span: span, domain: domain, hash: xxhash.Sum64String(domain), tables: make([]atomic.Pointer[analyzer.Table], len(analyzer.All))}
}

func newUnsaved(s *store, overflows prometheus.Counter) *unsaved {
	u := &unsaved{store: s, overflows: overflows, budget: newBudget()}
	u.reset()
	return u
}

func (u *unsaved) reset() {
	u.spans, u.excluded = map[int64]*unsavedSpan{}, map[string]bool{}
	u.bytes.Store(0)
}

func (u *unsaved) isFull() bool { return u.bytes.Load() >= u.budget.bytes }

func (u *unsaved) excludes(sent []byte, patterns glob.Set) bool {
	if len(patterns) == 0 {
		return false
	}
	sent = analyzer.Clip(sent, analyzer.MaxLabelBytes)
	u.mu.Lock()
	defer u.mu.Unlock()
	excluded, known := u.excluded[string(sent)]
	if !known {
		excluded = patterns.Match(string(sent))
		u.excluded[string(sent)] = excluded
		u.bytes.Add(nameBytes)
	}
	return excluded
}

// reportsFor returns the reports in which a domain is counted. They are often the latest that the caller got since a reset.
func (u *unsaved) reportsFor(latest *reports, spanStart int64, sent []byte, as standing) (*reports, error) {
	if latest != nil && latest.span == spanStart && latest.domain == string(sent) {
		return latest, nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	span, err := u.span(spanStart)
	if err != nil {
		return nil, err
	}
	sent = analyzer.Clip(sent, analyzer.MaxLabelBytes)
	if r := span.bySent[string(sent)]; r != nil {
		return r, nil
	}
	domain := analyzer.Clean(sent, analyzer.MaxLabelBytes)
	_, known := span.byDomain[domain]
	if known = known || len(span.byDomain) < int(as) || domain == analyzer.Others; !known {
		u.overflows.Inc()
		domain = analyzer.Others
	}
	r := span.byDomain[domain]
	if r == nil {
		r = newReports(spanStart, domain)
		span.byDomain[domain] = r
		u.bytes.Add(domainBytes)
	}
	if known || as == resident { // a guest may yet come back as a resident
		span.bySent[string(sent)] = r
		u.bytes.Add(nameBytes)
	}
	return r, nil
}

func (u *unsaved) span(start int64) (*unsavedSpan, error) {
	if span := u.spans[start]; span != nil {
		return span, nil
	}
	span := &unsavedSpan{byDomain: map[string]*reports{}, bySent: map[string]*reports{}}
	u.spans[start] = span
	return span, u.store.eachDomain(start, func(domain string) {
		span.byDomain[domain] = nil
		u.bytes.Add(int64(64 + len(domain)))
	})
}

// tableFor returns the table in which an analyzer counts for some reports.
func (u *unsaved) tableFor(r *reports, a *analyzer.Analyzer) *analyzer.Table {
	if r.table(a) == nil && r.tables[a.Number()].CompareAndSwap(nil, a.NewTable()) {
		u.bytes.Add(tableBytes)
	}
	return r.table(a)
}

// flush counts a batch, whose tables no other goroutine may be filling.
func (u *unsaved) flush(b *analyzer.Batch) {
	// Only a huge tree of distinct names goes so far past the budget, before a save can come.
	u.bytes.Add(b.Flush(u.budget.bytes + leastBudget - u.bytes.Load()))
}

func (r *reports) table(a *analyzer.Analyzer) *analyzer.Table { return r.tables[a.Number()].Load() }

// each yields the tables that there are.
func (r *reports) each(yield func(*analyzer.Analyzer, *analyzer.Table) bool) {
	for _, a := range analyzer.All {
		if t := r.table(a); t != nil && !yield(a, t) {
			return
		}
	}
}

func (r *reports) thresholdsUnder(s *settings) *analyzer.Thresholds {
	if r.thresholdsOf != s {
		r.thresholds, r.thresholdsOf = analyzer.ThresholdsFor(r.domain, s.Thresholds), s
	}
	return r.thresholds
}

// all yields the reports with the start of their span, in the order of the spans.
func (u *unsaved) all() iter.Seq2[int64, *reports] { return u.of("", interval{end: 2 * lastMilli}) }

// of is like all, for the spans that start in an interval, and one domain unless that is empty.
func (u *unsaved) of(domain string, spans interval) iter.Seq2[int64, *reports] {
	return func(yield func(int64, *reports) bool) {
		for _, start := range slices.Sorted(maps.Keys(u.spans)) {
			if !spans.holds(start) {
				continue
			}
			chosen := u.spans[start].byDomain
			if domain != "" {
				chosen = map[string]*reports{domain: chosen[domain]}
			}
			for _, r := range chosen {
				if r != nil && !yield(start, r) {
					return
				}
			}
		}
	}
}
