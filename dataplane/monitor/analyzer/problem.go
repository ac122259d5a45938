package analyzer

import (
	"strconv"
	"time"
)

// Problem lists what went wrong. The type is the kind of problem: "error" for an
// exception, a failed transaction's own type, "long-url" and its like for a slow call,
// or "heartbeat", whose trees hold thread dumps. A slow call's detail is the highest
// step that it reached, in milliseconds.
var Problem = &Analyzer{
	Name:    "problem",
	Wants:   Transactions | Errors | Heartbeats,
	Keeps:   Durations | Samples | ThreadGroups,
	Analyze: findProblems,
}

var (
	errorKind, heartbeatKind = []byte("error"), []byte("heartbeat")

	longURL     = slowKind{[]byte("long-url"), []uint64{1000, 2000, 3000, 5000}}
	longSQL     = slowKind{[]byte("long-sql"), []uint64{100, 500, 1000, 3000, 5000}}
	longCall    = slowKind{[]byte("long-call"), []uint64{100, 500, 1000, 3000, 5000}}
	longService = slowKind{[]byte("long-service"), []uint64{50, 100, 500, 1000, 3000, 5000}}
	longCache   = slowKind{[]byte("long-cache"), []uint64{10, 50, 100, 500}}
)

// slowKind has CAT's steps. A domain's threshold is its first, and those above it follow.
type slowKind struct {
	name        []byte
	stepsMillis []uint64
}

func findProblems(in *Input) {
	in.Each(Transactions|Errors|Heartbeats, func(_ int, n *Node) {
		switch t := in.Thresholds; {
		case n.Class&Heartbeats != 0:
			countProblem(in, in.Entry(n, heartbeatKind, n.Name), 1, 0)
			return
		case n.Class&URL != 0:
			longURL.count(in, n, t.URL)
		case n.Class&SQL != 0:
			longSQL.count(in, n, t.SQL)
		case n.Class&Call != 0:
			longCall.count(in, n, t.Call)
		case n.Class&Service != 0:
			longService.count(in, n, t.Service)
		case n.Class&Cache != 0:
			longCache.count(in, n, t.Cache)
		}
		if failures := n.Calls.Failures; failures > 0 {
			e := in.Entry(n, n.Type, n.Name)
			if e.Untimed = true; n.Class&Errors != 0 {
				e.Type = errorKind
			}
			countProblem(in, e, failures, failures)
		}
	})
}

func (k *slowKind) count(in *Input, n *Node, threshold time.Duration) {
	if n.Calls.Count == 1 && n.Calls.Micros/1000 < uint64(threshold.Milliseconds()) {
		return
	}
	for micros, count := range n.Calls.Durations() {
		step := uint64(threshold.Milliseconds())
		if micros/1000 < step {
			continue
		}
		for _, higher := range k.stepsMillis {
			if micros/1000 >= higher {
				step = max(step, higher)
			}
		}
		e := in.Entry(n, k.name, n.Name)
		e.Detail, e.Slow, e.Calls = strconv.AppendUint(nil, step, 10), count, n.Calls.Lasting(micros, count)
		countProblem(in, e, count, 0)
	}
}

func countProblem(in *Input, e *Entry, count, failures uint64) {
	e.Count, e.Failures, e.Label, e.Labelled = count, failures, in.Tree.ThreadGroup, count
	in.Count(e)
}
