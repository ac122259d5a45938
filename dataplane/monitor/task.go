package monitor

import (
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// job is a frame that has been judged, on its way to the analyzers.
type job struct {
	tree       tree.Tree // points into the block
	outcome    analyzer.Outcome
	thresholds *analyzer.Thresholds
	// Most of what the tree holds counts in these reports, of this span.
	reports *reports
	span    interval
}

// task analyzes the jobs of a share of the domains. While it runs it may read the
// analysis' settings and use unsaved; at other times it belongs to the analysis.
type task struct {
	a     *analysis
	input analyzer.Input
	jobs  []*job
	job   *job  // being analyzed
	place place // of the latest entry outside its job's span

	// own has entries for this task's domains. Those for the others' wait until no task runs.
	own, mirrored analyzer.Batch
	latest        *reports // of an entry for another span or domain

	horizon, refusalHorizon int64
	err                     error
}

func newTask(a *analysis) *task {
	t := &task{a: a}
	t.input.Sink = t.count
	return t
}

func (t *task) run() {
	for _, t.job = range t.jobs {
		t.input.Tree, t.input.Outcome, t.input.Thresholds = &t.job.tree, t.job.outcome, t.job.thresholds
		t.input.Run(t.a.settings.analyzers)
	}
	t.a.unsaved.flush(&t.own)
	t.jobs = t.jobs[:0]
}

// release lets go of the tables, which a save may drop.
func (t *task) release() {
	t.own.Release()
	t.mirrored.Release()
	t.latest = nil
}

func (t *task) count(a *analyzer.Analyzer, e *analyzer.Entry) {
	reports, batch := t.job.reports, &t.own
	if e.Domain != nil || !t.job.span.holds(e.UnixMilli) {
		if reports = t.elsewhere(e); reports == nil {
			return
		}
		if t.a.taskFor(reports) != t {
			batch = &t.mirrored
		}
	}
	horizon := &t.horizon
	if t.job.outcome.Refusal != "" {
		horizon = &t.refusalHorizon
	}
	if e.UnixMilli >= *horizon {
		*horizon = minuteAfter(e.UnixMilli)
	}
	if batch.Add(t.a.unsaved.tableFor(reports, a), e); t.own.Len() == analyzer.BatchEntries {
		t.a.unsaved.flush(&t.own)
	}
}

// elsewhere returns the reports for an entry of another span or domain, or nil if that
// domain is excluded. An entry whose time would be refused is moved to its root's, so
// that a tree is never counted in part.
func (t *task) elsewhere(e *analyzer.Entry) *reports {
	span, s := t.job.span, t.a.settings
	if !span.holds(e.UnixMilli) {
		if !t.place.span.holds(e.UnixMilli) {
			t.place = s.periods.locate(e.UnixMilli)
		}
		if reason, _ := s.periods.judge(e.UnixMilli, t.place.period, t.job.outcome.Arrival); reason == accepted {
			span = t.place.span
		} else {
			e.UnixMilli = t.job.outcome.Began
		}
	}
	domain, as := e.Domain, guest
	if domain == nil {
		if span == t.job.span {
			return t.job.reports
		}
		domain, as = t.job.tree.Domain, resident
	} else if t.a.unsaved.excludes(domain, s.ExcludeDomains) {
		return nil
	}
	reports, err := t.a.unsaved.reportsFor(t.latest, span.start, domain, as)
	if t.latest = reports; err != nil {
		t.err = err
	}
	return reports
}

func minuteAfter(milli int64) int64 { return (milli/minuteMillis + 1) * minuteMillis }
