package monitor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web/api"
)

type arrived struct {
	cattest.Tree
	at time.Time
}

type naiveKey struct {
	analyzer, domain, name, machine string
	minute                          time.Time
}

type naiveCounts struct {
	count, failures uint64
	sumMs           float64
}

// naive counts trees under the default policy, as the manual words it.
type naive struct {
	trees  api.Trees
	counts map[naiveKey]naiveCounts
}

func naiveRefusal(at, arrival time.Time) string {
	switch {
	case at.Truncate(time.Hour).Sub(arrival) > 3*time.Minute:
		return "future"
	case arrival.Sub(at) > 24*time.Hour:
		return "too_late"
	}
	return ""
}

func countNaively(history []arrived) naive {
	n := naive{trees: api.Trees{Refused: map[string]uint64{}}, counts: map[naiveKey]naiveCounts{}}
	for _, a := range history {
		reason := naiveRefusal(a.Root.At, a.at)
		if strings.HasPrefix(a.Domain, "test-") {
			reason = "excluded"
		}
		if reason != "" {
			n.trees.Refused[reason]++
			continue
		}
		n.trees.Counted++
		if a.at.Sub(a.Root.At.Truncate(time.Hour)) >= 63*time.Minute {
			n.trees.Late++
		}
		n.add(a, a.Root)
	}
	return n
}

func (n naive) add(a arrived, node cattest.Node) {
	if !node.At.Truncate(time.Hour).Equal(a.Root.At.Truncate(time.Hour)) && naiveRefusal(node.At, a.at) != "" {
		node.At = a.Root.At
	}
	key := naiveKey{"transaction", a.Domain, node.Name, a.IP, node.At.Truncate(time.Minute)}
	more := naiveCounts{count: 1, sumMs: float64(node.Duration.Milliseconds())}
	if node.Status != "0" {
		more.failures = 1
	}
	if node.Data != "" {
		_, _ = fmt.Sscanf(node.Data, "@%d;%d;%f", &more.count, &more.failures, &more.sumMs)
	}
	if node.Event {
		key.analyzer = "event"
	}
	sum := n.counts[key]
	n.counts[key] = naiveCounts{sum.count + more.count, sum.failures + more.failures, sum.sumMs + more.sumMs}
	for _, child := range node.Children {
		n.add(a, child)
	}
}

func drawNode(t *rapid.T, near time.Time, depth int) cattest.Node {
	const m, h = time.Minute, time.Hour
	shifts := []time.Duration{0, 0, 0, 0, -time.Second, -4 * m, -70 * m, -24 * h, -24*h - time.Millisecond, 2 * m, 2 * h}
	node := cattest.Node{
		Event: rapid.Bool().Draw(t, "event"), At: near.Add(rapid.SampledFrom(shifts).Draw(t, "shift")), Type: "T",
		Name: rapid.SampledFrom([]string{"a", "b", "名"}).Draw(t, "name"), Status: rapid.SampledFrom([]string{"0", "0", "", "-1"}).Draw(t, "status"),
	}
	batch := rapid.SampledFrom([]int{0, 0, 2, 90}).Draw(t, "batch")
	if batch > 0 {
		node.Data = fmt.Sprintf("@%d;1", batch)
	}
	if node.Event {
		return node
	}
	if node.Duration = time.Duration(rapid.IntRange(0, 5000).Draw(t, "ms")) * time.Millisecond; batch > 0 {
		node.Data += fmt.Sprintf(";%d;20,%d", 21*batch, batch)
	}
	for range rapid.IntRange(0, depth).Draw(t, "children") {
		node.Children = append(node.Children, drawNode(t, node.At, depth-1))
	}
	return node
}

func requireNaiveCounts(h *harness, history []arrived) {
	want := countNaively(history)
	got := map[naiveKey]naiveCounts{}
	for _, name := range []string{"transaction", "event"} {
		for _, domain := range []string{"shop", "pay", "test-1"} {
			for _, row := range h.query(monitor.Query{Analyzer: name, Domain: domain, From: time.Unix(0, 0), To: noon.AddDate(1, 0, 0), View: analyzer.Everything}).Rows {
				var count uint64
				for _, m := range row.Minutes {
					got[naiveKey{name, domain, row.Name, row.Machine, m.Start}] = naiveCounts{m.Count, m.Failures, m.SumMs}
					count += m.Count
				}
				require.Equal(h.t, row.Count, count)
			}
		}
	}
	require.Equal(h.t, want.counts, got)
	require.Equal(h.t, want.trees, h.Status().Trees)

	hour := h.clock.Now().Truncate(time.Hour)
	var thisHour uint64
	for key, counts := range want.counts {
		if key.analyzer == "transaction" && key.domain == "shop" && key.minute.Truncate(time.Hour).Equal(hour) {
			thisHour += counts.count
		}
	}
	require.Equal(h.t, thisHour, h.count(time.Time{}, time.Time{}))
}

// A power cut may take the frames that were not yet synced, from the end. All the
// others must be counted once, however the saves, folds and restarts fall.
func TestReportsEqualANaiveCount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHarness(t, func(h *harness) {
			h.opts.ExcludeDomains, h.opts.MaxBytes, h.opts.Retention.Traces = []string{"test-*"}, 4<<20, time.Hour
		})
		var history []arrived
		send := func(t *rapid.T) {
			for range rapid.IntRange(1, 4).Draw(t, "trees") {
				tree := cattest.Tree{
					Domain: rapid.SampledFrom([]string{"shop", "shop", "pay", "test-1"}).Draw(t, "domain"),
					IP:     rapid.SampledFrom([]string{"192.0.2.1", "192.0.2.2"}).Draw(t, "ip"),
					Root:   drawNode(t, h.clock.Now(), 2),
				}
				history = append(history, arrived{tree, h.clock.Now()})
				h.send(tree)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"send":       send,
			"send again": send,
			"settle":     func(*rapid.T) { h.settle() },
			"checkpoint": func(t *rapid.T) { require.NoError(t, h.Checkpoint()) },
			"restart":    func(*rapid.T) { h.restart() },
			"step the clock": func(t *rapid.T) {
				h.clock.Advance(rapid.SampledFrom([]time.Duration{time.Second, 3 * time.Minute, 57 * time.Minute, 5 * time.Hour, -10 * time.Minute}).Draw(t, "step"))
			},
			"cut the power": func(t *rapid.T) {
				shown := h.accounted()
				h.cutPower(rapid.SampledFrom([]int{0, 50, 100}).Draw(t, "kept"), rapid.Uint64().Draw(t, "seed"))
				h.clock.Advance(rapid.SampledFrom([]time.Duration{0, 30 * time.Hour}).Draw(t, "outage"))
				h.open()
				h.count(time.Time{}, time.Time{}) // waits for the replay
				require.GreaterOrEqual(t, h.accounted(), shown, "what was once shown is durable")
				require.LessOrEqual(t, h.accounted(), h.sent)
				h.sent = h.accounted()
				history = slices.Clip(history[:h.sent])
				requireNaiveCounts(h, history)
			},
		})
		h.settle()
		requireNaiveCounts(h, history)
	})
}
