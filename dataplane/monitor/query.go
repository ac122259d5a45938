package monitor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/glob"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	// maxQueries run at once, and the others wait.
	maxQueries = 2
	// catchUpPatience is how long a query waits for the cursor before it answers in part.
	catchUpPatience = 3 * time.Second
)

// Errors of Report that are the caller's to correct.
var (
	ErrUnknownAnalyzer = errors.New("there is no such analyzer")
	ErrEmptyRange      = errors.New("from must be before to, and the range must reach into the years 1970 to 9998")
	ErrAnswerTooLarge  = errors.New("the answer has too many rows or minutes: shorten the range, or select a domain, type, name or machine")
)

// Query selects a report.
type Query struct {
	Analyzer string
	// Domain may be empty, for all, or for those that match Among if that is set.
	Domain string
	Among  glob.Set
	// From and To, which is exclusive, default to the bounds of the current period. If
	// only To is given, From defaults to the start of the period that leads up to it.
	From, To time.Time
	View     analyzer.View
	// Hurried does not wait for analyzers that are behind.
	Hurried bool
}

// StoredDomain is the name under which the domain's reports are kept, and so the one
// to check access against.
func (q Query) StoredDomain() string { return analyzer.Clean([]byte(q.Domain), analyzer.MaxLabelBytes) }

// Report answers a query from this server's own trees.
func (m *Monitor) Report(ctx context.Context, q Query) (api.Report, error) {
	result, err := m.Local(ctx, q)
	if err != nil {
		return api.Report{}, err
	}
	return result.Report(), nil
}

// Resolve fixes a query's range by this server's clock, so that every shard answers for the same.
func (m *Monitor) Resolve(q Query) (Query, error) {
	spans, err := m.periods().spansFor(q, m.env.Clock.Now().UnixMilli())
	q.From, q.To = utc(spans.start), utc(spans.end)
	return q, err
}

// Local answers a query with every tree that was durable here when it was asked, or
// else marks the result as partial.
func (m *Monitor) Local(ctx context.Context, q Query) (*Result, error) {
	of := analyzer.Named(q.Analyzer)
	if of == nil {
		return nil, fmt.Errorf("%w as %.64q: choose from %s", ErrUnknownAnalyzer, q.Analyzer, strings.Join(Analyzers(), ", "))
	}
	p, now := m.periods(), m.env.Clock.Now().UnixMilli()
	spans, err := p.spansFor(q, now)
	if err != nil {
		return nil, err
	}
	result := newResult(q, of, spans, p.sealed(p.locate(spans.end-1).period, now))

	patient, cancel := context.WithTimeout(ctx, catchUpPatience)
	defer cancel()
	if q.Hurried {
		cancel()
	}
	if !m.analyzed.await(patient, m.synced.get()) {
		result.reasons = []string{fmt.Sprintf("the analyzers have yet to read %d bytes of the log", m.log.BytesFrom(m.analyzed.get()))}
	}
	select {
	case m.queries <- struct{}{}:
		defer func() { <-m.queries }()
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-m.ctx.Done():
		return nil, context.Cause(m.ctx)
	}

	spans.start = max(spans.start, p.expiredBefore(now))
	counts, err := m.analysis.snapshot(spans, of, q.StoredDomain(), q.View)
	if err == nil {
		err = counts.mergeInto(ctx, result)
	}
	// A monitor that has failed may have dropped its unsaved counts.
	return result, errors.Join(err, counts.close(), context.Cause(m.ctx))
}

// Analyzers returns the names that a Query may ask for.
func Analyzers() (names []string) {
	for _, a := range analyzer.All {
		names = append(names, a.Name)
	}
	return names
}

// spansFor widens a query's range to whole spans.
func (p *periods) spansFor(q Query, now int64) (interval, error) {
	from, to := q.From.UnixMilli(), q.To.UnixMilli()
	switch {
	case q.From.IsZero() && q.To.IsZero():
		return p.locate(now).period, nil
	case q.From.IsZero():
		from = p.locate(to - 1).period.start
	case q.To.IsZero():
		to = p.locate(max(from, now)).period.end
	}
	if max(from, 0) >= min(to, lastMilli) {
		return interval{}, ErrEmptyRange
	}
	return interval{start: p.locate(from).span.start, end: p.locate(to - 1).span.end}, nil
}
