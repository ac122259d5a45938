package monitor

import (
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/wal"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	// jobsPerTask are decoded before the tasks take them: few enough to stay in the cache. Several
	// tasks get more, up to maxJobs, to be worth their start.
	jobsPerTask = 32
	maxJobs     = 512
	// maxKeptNodes is the room of a tree that is kept for the next.
	maxKeptNodes = 128
)

// analysis counts trees. The cursor's goroutine decodes and judges them in the order of
// the log, and has the tasks analyze a few hundred at a time. Memory holds only what was
// counted since the last save, so it does not grow with the number of reports, and a
// late tree costs no read.
type analysis struct {
	m         *Monitor
	decode    tree.Decoder
	published atomic.Pointer[api.Trees]

	// Whoever holds mu sees the store and unsaved add up to the log before state.Position,
	// and no task running.
	mu           sync.Mutex
	settings     *settings
	state        state
	savedAt      wal.Address
	reconfigured bool // since the last save
	failed       bool
	unsaved      *unsaved
	jobs         []job
	tasks        []*task
	place        place            // of the latest tree
	loggedAt     map[Reason]int64 // when each was last logged
}

func newAnalysis(m *Monitor, saved state, decode tree.Decoder) *analysis {
	a := &analysis{
		m: m, decode: decode, state: saved, savedAt: saved.Position, jobs: make([]job, 0, maxJobs),
		unsaved:  newUnsaved(m.store, m.metrics.overflows.WithLabelValues("domains")),
		loggedAt: map[Reason]int64{},
	}
	a.publish()
	return a
}

func (a *analysis) publish() {
	trees := a.state.Trees
	trees.Refused = maps.Clone(trees.Refused)
	a.published.Store(&trees)
}

// addBlock counts a block that ends at next. An error leaves part of the block
// counted, so from then on nothing is saved.
func (a *analysis) addBlock(b *block, next wal.Address) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	err := b.each(a.addFrame)
	for _, reason := range reasons {
		if frames := b.refused[reason]; frames > 0 && err == nil {
			j := a.nextJob(analyzer.Outcome{Frames: frames, Arrival: b.unixMilli})
			err = a.refuse(j, reason)
		}
	}
	err = errors.Join(err, a.runJobs())
	for _, t := range a.tasks {
		t.release()
	}
	if err != nil {
		a.unsaved.reset()
		a.failed = true
		return err
	}
	a.state.Position = next
	a.publish()
	return nil
}

func (a *analysis) saveIsDue() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.unsaved.isFull()
}

// nextJob returns a job with an empty tree, which queue must be given next.
func (a *analysis) nextJob(outcome analyzer.Outcome) *job {
	j := &a.jobs[:len(a.jobs)+1][len(a.jobs)]
	j.outcome = outcome
	j.tree.Reset()
	return j
}

func (a *analysis) addFrame(frame []byte, arrival int64) error {
	j := a.nextJob(analyzer.Outcome{Frames: 1, Bytes: len(frame), Arrival: arrival, Began: arrival})
	t := &j.tree
	if err := a.decode(t, frame, time.UnixMilli(arrival), a.state.Zones); err != nil {
		a.logRefusal(j, decodeReason(err), err)
		return a.refuse(j, decodeReason(err))
	}
	if milli, dated := t.UnixMilli(); dated {
		j.outcome.Began = milli
	}
	at := a.locate(j.outcome.Began)
	reason, late := a.settings.periods.judge(j.outcome.Began, at.period, arrival)
	if len(t.Domain) == 0 {
		reason = NoDomain
	} else if a.unsaved.excludes(t.Domain, a.settings.ExcludeDomains) {
		return a.refuse(j, Excluded)
	}
	if reason != accepted {
		a.logRefusal(j, reason, nil)
		return a.refuse(j, reason)
	}
	a.state.Trees.Counted++
	if j.outcome.Late = late; late {
		a.state.Trees.Late++
	}
	return a.queue(j, at.span, t.Domain, resident)
}

func (a *analysis) locate(milli int64) place {
	if !a.place.span.holds(milli) {
		a.place = a.settings.periods.locate(milli)
	}
	return a.place
}

// refuse accounts for frames at the time of their arrival: a clock error under its
// domain, and the rest under Others.
func (a *analysis) refuse(j *job, reason Reason) error {
	o := &j.outcome
	a.state.Trees.Refused[string(reason)] += o.Frames
	o.Refusal, o.ClockError = string(reason), reason == TooLate || reason == FromFuture
	domain := j.tree.Domain
	if !o.ClockError {
		domain = []byte(analyzer.Others)
	}
	return a.queue(j, a.locate(o.Arrival).span, domain, guest)
}

// logRefusal names a sender at most once a minute for each reason.
func (a *analysis) logRefusal(j *job, reason Reason, cause error) {
	if since := j.outcome.Arrival - a.loggedAt[reason]; max(since, -since) < minuteMillis {
		return
	}
	a.loggedAt[reason] = j.outcome.Arrival
	log := a.m.env.Log.WithValues("reason", reason,
		"domain", analyzer.Clean(j.tree.Domain, analyzer.MaxLabelBytes), "ip", analyzer.Clean(j.tree.IP, analyzer.MaxLabelBytes))
	if cause != nil {
		log = log.WithValues("cause", cause.Error())
	}
	log.Info("Refusing CAT trees")
}

// queue gives a job to the task of its domain.
func (a *analysis) queue(j *job, span interval, domain []byte, as standing) (err error) {
	var latest *reports
	if len(a.jobs) > 0 {
		latest = a.jobs[len(a.jobs)-1].reports
	}
	if j.reports, err = a.unsaved.reportsFor(latest, span.start, domain, as); err != nil {
		return err
	}
	j.span, j.thresholds = span, j.reports.thresholdsUnder(a.settings)
	t := a.taskFor(j.reports)
	t.jobs = append(t.jobs, j)
	if a.jobs = a.jobs[:len(a.jobs)+1]; len(a.jobs) == min(jobsPerTask*len(a.tasks)*len(a.tasks), maxJobs) {
		return a.runJobs()
	}
	return nil
}

func (a *analysis) taskFor(r *reports) *task { return a.tasks[r.hash%uint64(len(a.tasks))] }

// runJobs returns once the tasks have analyzed all that was queued.
func (a *analysis) runJobs() (err error) {
	var running sync.WaitGroup
	var own *task
	for _, t := range a.tasks {
		switch {
		case len(t.jobs) == 0:
		case own == nil:
			own = t
		default:
			running.Go(t.run)
		}
	}
	if own != nil {
		own.run()
	}
	running.Wait()
	for _, t := range a.tasks {
		a.unsaved.flush(&t.mirrored)
		a.state.Horizon, a.state.RefusalHorizon = max(a.state.Horizon, t.horizon), max(a.state.RefusalHorizon, t.refusalHorizon)
		err = errors.Join(err, t.err)
	}
	for i := range a.jobs {
		j := &a.jobs[i]
		if j.reports = nil; cap(j.tree.Nodes)+cap(j.tree.Metrics) > maxKeptNodes {
			j.tree = tree.Tree{}
		}
	}
	a.jobs = a.jobs[:0]
	return err
}

// save moves the unsaved counts into the store. It returns the position that the store
// then includes, and whether it has taken new settings too.
func (a *analysis) save() (position wal.Address, reconfigured bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.failed || a.state.Position == a.savedAt && !a.reconfigured {
		return a.savedAt, false, nil
	}
	if a.unsaved.isFull() {
		a.unsaved.budget.adapt(a.unsaved.all())
	}
	if err := a.m.store.save(a.state, a.unsaved.all()); err != nil {
		// The store may hold some of the parts, so nothing may read it or add to it.
		a.failed = true
		a.m.fail(err)
		return a.savedAt, false, err
	}
	reconfigured = a.reconfigured
	a.savedAt, a.reconfigured = a.state.Position, false
	a.unsaved.reset()
	return a.savedAt, reconfigured, nil
}

func (a *analysis) horizon() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state.Horizon
}
