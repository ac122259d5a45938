package monitor

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/wal"
	"github.com/millrace/millrace/dataplane/web/api"
)

// A save comes early once unsaved counts hold maxUnsavedBytes of memory, or once a
// restart would have to replay maxReplayBytes of frames, about a second's work.
const (
	maxUnsavedBytes = 32 << 20
	maxReplayBytes  = 256 << 20
)

// analysis counts trees. Memory holds only what was counted since the last save,
// so it does not grow with the number of reports, and a late tree costs no read.
type analysis struct {
	m         *Monitor
	decode    tree.Decoder
	published atomic.Pointer[api.Trees]

	// Whoever holds mu sees the store and unsaved add up to the log before state.Position.
	mu          sync.Mutex
	state       state
	savedAt     wal.Address
	unsaved     *unsaved
	replayBytes int
	tree        tree.Tree
	loggedAt    map[Reason]int64 // when each was last logged
}

func newAnalysis(m *Monitor, saved state, o Options) *analysis {
	a := &analysis{
		m: m, decode: o.Decode, state: saved, savedAt: saved.Position,
		unsaved:  newUnsaved(m.store, o.ExcludeDomains, m.metrics.overflows.WithLabelValues("domains")),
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
	if err := b.each(a.addFrame); err != nil {
		a.unsaved.reset()
		a.state.Position = a.savedAt
		return err
	}
	for reason, frames := range b.refused {
		a.state.Trees.Refused[string(reason)] += frames
	}
	a.state.Position = next
	a.publish()
	a.replayBytes += len(b.entries)
	return nil
}

func (a *analysis) saveIsDue() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.replayBytes >= maxReplayBytes || a.unsaved.bytes >= maxUnsavedBytes
}

func (a *analysis) addFrame(frame []byte, arrival int64) error {
	t := &a.tree
	if err := a.decode(t, frame, time.UnixMilli(arrival), a.state.Zones); err != nil {
		a.refuse(decodeReason(err), arrival, err)
		return nil
	}
	milli, dated := t.UnixMilli()
	if !dated {
		milli = arrival
	}
	reason, late := a.m.periods().judge(milli, arrival)
	if len(t.Domain) == 0 {
		reason = NoDomain
	} else if a.unsaved.excludes(t.Domain) {
		reason = Excluded
	}
	if reason != accepted {
		a.refuse(reason, arrival, nil)
		return nil
	}
	a.state.Trees.Counted++
	if late {
		a.state.Trees.Late++
	}
	return a.addNodes(t, milli, arrival)
}

// addNodes counts each node in the span of its own time. One whose time would be
// refused is counted at the root's, so that a tree is never counted in part.
func (a *analysis) addNodes(t *tree.Tree, rootMilli, arrival int64) error {
	rootSpan := a.m.periods().spanOf(rootMilli)
	var span interval
	var reports []analyzer.Report
	for i := range t.Nodes {
		node := &t.Nodes[i]
		milli := node.UnixMilli
		if !rootSpan.holds(milli) {
			if reason, _ := a.m.periods().judge(milli, arrival); reason != accepted {
				milli = rootMilli
			}
		}
		if !span.holds(milli) {
			span = a.m.periods().spanOf(milli)
			var err error
			if reports, err = a.unsaved.reportsFor(span.start, t.Domain); err != nil {
				return err
			}
		}
		minute := milli / minuteMillis
		a.state.Horizon = max(a.state.Horizon, (minute+1)*minuteMillis)
		for j, report := range reports {
			if analyzer.All[j].Wants == node.Kind {
				before := report.Size()
				report.Add(t, i, minute)
				a.unsaved.bytes += report.Size() - before
			}
		}
	}
	return nil
}

// refuse counts the current tree, and names its sender at most once a minute for
// each reason.
func (a *analysis) refuse(reason Reason, arrival int64, cause error) {
	a.state.Trees.Refused[string(reason)]++
	if reason == Excluded || arrival < a.loggedAt[reason]+minuteMillis {
		return
	}
	a.loggedAt[reason] = arrival
	log := a.m.env.Log.WithValues("reason", reason,
		"domain", analyzer.Clean(a.tree.Domain, analyzer.MaxLabelBytes), "ip", analyzer.Clean(a.tree.IP, analyzer.MaxLabelBytes))
	if cause != nil {
		log = log.WithValues("cause", cause.Error())
	}
	log.Info("Refusing CAT trees")
}

// save moves the unsaved counts into the store, and returns the position that it
// then includes.
func (a *analysis) save() (wal.Address, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.state.Position == a.savedAt {
		return a.savedAt, nil
	}
	if err := a.m.store.save(a.state, a.unsaved.all()); err != nil {
		return a.savedAt, err
	}
	a.savedAt, a.replayBytes = a.state.Position, 0
	a.unsaved.reset()
	return a.savedAt, nil
}

// snapshot returns all that has been counted of one report over whole spans.
func (a *analysis) snapshot(spans interval, analyzerIndex int, domain string) *snapshot {
	a.mu.Lock()
	defer a.mu.Unlock()
	return &snapshot{
		spans: spans, analyzer: analyzer.All[analyzerIndex], domain: domain,
		stored: a.m.store.db.NewSnapshot(), unsaved: a.unsaved.encode(spans, analyzerIndex, domain),
	}
}
