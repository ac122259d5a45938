package monitor_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web/api"
)

func one[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

// vocabulary has, for each type of transaction, its names and the events that describe it.
var vocabulary = []struct {
	typ   string
	names []string
	notes [][2]string
}{
	{"URL", []string{"/item/7", "/item/8", "/名"}, nil},
	{"System", []string{"TransactionAggregator"}, nil},
	{"SQL", []string{"find"}, [][2]string{{"SQL.Method", "INSERT"}, {"SQL.Database", "jdbc:mysql://db:3306/orders"}, {"SQL.Database", "jdbc:mysql://db2:3306/users"}}},
	{"PigeonCall", []string{"pay"}, [][2]string{{"PigeonCall.app", "pay"}, {"Call.app", "shop"}, {"Call.app", "test-1"}, {"PigeonCall.server", "192.0.2.9:9000"}}},
	{"Service", []string{"pay"}, [][2]string{{"Service.app", "shop"}, {"Service.client", "192.0.2.1:40001"}}},
	{"Cache.redis", []string{"user:get", "user:set"}, [][2]string{{"Cache.redis.server", "192.0.2.60:6379"}}},
	{"MQ.Send", []string{"orders"}, [][2]string{{"MQ.Send.producer", "checkout"}}},
	{"MQ.Consume", []string{"orders:billing"}, nil},
	{"Job", []string{"a"}, [][2]string{{"Error", "Timeout"}, {"Exception", "IOError"}, {"Step", "one"}}},
}

func drawNode(t *rapid.T, near time.Time, depth int) cattest.Node {
	const m, h = time.Minute, time.Hour
	draw := func() cattest.Node {
		shift := one(t, "shift", 0, 0, 0, 0, -time.Second, -4*m, -70*m, -24*h, -24*h-time.Millisecond, 2*m, 2*h)
		return cattest.Node{At: near.Add(shift), Status: one(t, "status", "0", "0", "", "-1")}
	}
	node := draw()
	switch rapid.IntRange(0, 9).Draw(t, "kind") {
	case 8:
		node.Heartbeat, node.Type, node.Name = true, "Heartbeat", "ip"
		node.Data = fmt.Sprintf(`<status><extension id="jvm"><extensionDetail id="heap" value="%v"/><extensionDetail id="load" value="0.1"/></extension></status>`,
			one(t, "heap", 2.5e10, 0, -1.19))
		return node
	case 9:
		node.Metric, node.Name, node.Status, node.Data = true, "sales", "S,C", one(t, "metric", "1,0.1", "3,-7.25", "0,2")
		if tags := one(t, "tags", "", "city=上海", "city=b"); tags != "" {
			node.Status, node.Data = "TD", node.Data+","+tags
		}
		return node
	}
	words := one(t, "type", vocabulary...)
	node.Type, node.Name = words.typ, one(t, "name", words.names...)
	node.Duration = time.Duration(rapid.IntRange(0, 6_000_000).Draw(t, "micros")) * time.Microsecond
	if quick := one(t, "batch", 0, 0, 1, 90); quick > 0 {
		slow := one(t, "slow", 50, 1000)
		node.Data = fmt.Sprintf("@%d;1;%d;20,%d|%d,2;", quick+2, 21*quick+2*slow, quick, slow)
	}
	near = node.At
	for _, note := range words.notes {
		if rapid.Bool().Draw(t, "noted") {
			event := draw()
			event.Event, event.Type, event.Name, event.Data = true, note[0], note[1], one(t, "batch", "", "", "@5;2")
			node.Children = append(node.Children, event)
		}
	}
	for range rapid.IntRange(0, depth).Draw(t, "children") {
		node.Children = append(node.Children, drawNode(t, node.At, depth-1))
	}
	return node
}

// shard is a monitor with the trees that it has to account for.
type shard struct {
	*harness
	history []arrived
}

// ask merges the shards' answers, as the one that is asked would.
func ask(t require.TestingT, shards []*shard, q monitor.Query) api.Report {
	q, err := shards[0].Resolve(q)
	require.NoError(t, err)
	var merged *monitor.Result
	for _, s := range shards {
		result, err := s.Local(context.Background(), q)
		require.NoError(t, err)
		if merged == nil {
			merged = result
		} else {
			require.NoError(t, merged.Merge("another", result.Encode(nil)))
		}
	}
	return merged.Report()
}

type sums struct {
	count, failures, slow uint64
	micros, milliValue    int64
}

func sumsOf(count, failures, slow uint64, ms, value float64) sums {
	return sums{count, failures, slow, int64(math.Round(ms * 1e3)), int64(math.Round(value * 1e3))}
}

// requireFacts compares a report with the facts in the range that it claims to cover.
func requireFacts(t require.TestingT, facts []fact, q monitor.Query, report api.Report) {
	type timedKey struct {
		rowKey
		minute int64 // zero for the total
	}
	want, got, durations := map[timedKey]sums{}, map[timedKey]sums{}, map[rowKey][]time.Duration{}
	for _, f := range facts {
		if f.analyzer != q.Analyzer || f.at.Before(report.From) || !f.at.Before(report.To) ||
			q.Domain != "" && f.domain != q.Domain || q.View.Machine != "" && f.machine != q.View.Machine {
			continue
		}
		if !q.View.ByMachine {
			f.machine = ""
		}
		if !q.View.ByDetail {
			f.detail = ""
		}
		keys := []timedKey{{f.rowKey, 0}}
		if q.View.ByMinute {
			keys = append(keys, timedKey{f.rowKey, f.at.Unix() / 60})
		}
		for _, key := range keys {
			s := want[key]
			want[key] = sums{s.count + f.count, s.failures + f.failures, s.slow + f.slow, s.micros + f.sum.Microseconds(), s.milliValue + int64(math.Round(f.value*1e3))}
		}
		durations[f.rowKey] = append(durations[f.rowKey], f.durations...)
	}
	for _, row := range report.Rows {
		key := rowKey{q.Analyzer, row.Domain + q.Domain, row.Type, row.Name, row.Peer, row.Detail, row.Machine}
		var ms, value float64
		if row.Latency != nil {
			ms = row.SumMs
		}
		if row.Values != nil {
			value = row.Sum
		}
		require.NotContains(t, got, timedKey{key, 0})
		got[timedKey{key, 0}] = sumsOf(row.Count, row.Failures, row.Slow, ms, value)
		for _, m := range row.Minutes {
			got[timedKey{key, m.Start.Unix() / 60}] = sumsOf(m.Count, m.Failures, m.Slow, m.SumMs, m.Sum)
		}
		if sorted := slices.Sorted(slices.Values(durations[key])); analyzer.Named(q.Analyzer).Keeps&analyzer.Percentiles != 0 && len(sorted) > 0 {
			for per10000, ms := range map[int]float64{5000: row.P50Ms, 9000: row.P90Ms, 9500: row.P95Ms, 9900: row.P99Ms, 9990: row.P999Ms, 9999: row.P9999Ms} {
				exact := sorted[(per10000*len(sorted)+9999)/10_000-1].Seconds() * 1000
				require.InDelta(t, exact, ms, exact/100, "%v, %d in 10,000", key, per10000)
			}
		}
	}
	for key := range want {
		require.Equal(t, want[key], got[key], "%+v in %+v", key, q)
		delete(got, key)
	}
	require.Empty(t, got, "%+v", q)
}

func requireNaiveCounts(t *rapid.T, shards []*shard) {
	var facts []fact
	for _, s := range shards {
		s.settle()
		s.count(time.Time{}, time.Time{}) // waits for the cursor
		n := naive{zone: s.Location(), trees: api.Trees{Refused: map[string]uint64{}}}
		for _, a := range s.history {
			n.add(a)
		}
		require.Equal(t, n.trees, s.Status().Trees)
		facts = append(facts, n.facts...)
	}
	from := noon.Add(time.Duration(rapid.IntRange(-3000, 3000).Draw(t, "from")) * time.Minute)
	// Between them, these read every layer of the store.
	for _, q := range []monitor.Query{
		{From: time.Unix(0, 0), To: noon.AddDate(1, 0, 0), View: analyzer.Everything},
		{From: time.Unix(0, 0), To: noon.AddDate(1, 0, 0)},
		{From: from, To: from.Add(50 * time.Hour), View: analyzer.View{ByDetail: true}},
		{From: from, To: from.Add(50 * time.Hour), View: analyzer.View{Machine: "192.0.2.1"}, Domain: "shop"},
		{Domain: "pay", View: analyzer.View{ByMachine: true}},
	} {
		for _, q.Analyzer = range monitor.Analyzers() {
			requireFacts(t, facts, q, ask(t, shards, q))
		}
	}
}

// A power cut may take the frames that were not yet synced, from the end. All the others must
// be counted once in every report, however shards, tasks, saves, folds and restarts fall.
func TestEveryAnalyzerEqualsANaiveCount(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		clock, zone := clockwork.NewFakeClockAt(noon), one(t, "zone", "", "Asia/Kolkata", "America/New_York")
		shards := make([]*shard, rapid.IntRange(1, 3).Draw(t, "shards"))
		for i := range shards {
			shards[i] = &shard{harness: newHarness(t, func(h *harness) {
				h.clock, h.env.Clock = clock, clock
				h.opts.ExcludeDomains, h.opts.MaxBytes, h.opts.Retention.Traces = []string{"test-*"}, 4<<20, time.Hour
				h.opts.Period.TimeZone, h.opts.Analysis.Tasks = zone, rapid.IntRange(1, 4).Draw(t, "tasks")
			})}
		}
		some := func(t *rapid.T) *shard { return shards[rapid.IntRange(0, len(shards)-1).Draw(t, "shard")] }
		send := func(t *rapid.T) {
			for range rapid.IntRange(1, 6).Draw(t, "trees") {
				s, tree := some(t), cattest.Tree{
					Domain: one(t, "domain", "shop", "shop", "pay", "ads", "test-1"), IP: one(t, "ip", "192.0.2.1", "192.0.2.2"),
					Root: drawNode(t, clock.Now(), 2),
				}
				s.history = append(s.history, arrived{tree, clock.Now()})
				s.send(tree)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"send":          send,
			"send again":    send,
			"settle":        func(t *rapid.T) { some(t).settle() },
			"save and fold": func(t *rapid.T) { require.NoError(t, some(t).Keep()) },
			"restart":       func(t *rapid.T) { some(t).restart() },
			"change the tasks": func(t *rapid.T) {
				s := some(t)
				s.opts.Analysis.Tasks = rapid.IntRange(1, 4).Draw(t, "tasks")
				s.configure()
			},
			"step the clock": func(t *rapid.T) {
				clock.Advance(one(t, "step", time.Second, 3*time.Minute, 57*time.Minute, 5*time.Hour, -10*time.Minute))
			},
			"cut the power": func(t *rapid.T) {
				s := some(t)
				shown := s.accounted()
				s.cutPower(one(t, "kept", 0, 50, 100), rapid.Uint64().Draw(t, "seed"))
				clock.Advance(one(t, "outage", 0, 30*time.Hour))
				s.open()
				s.count(time.Time{}, time.Time{}) // waits for the replay
				require.GreaterOrEqual(t, s.accounted(), shown, "what was once shown is durable")
				require.LessOrEqual(t, s.accounted(), s.sent)
				s.sent = s.accounted()
				s.history = slices.Clip(s.history[:s.sent])
			},
		})
		requireNaiveCounts(t, shards)
	})
}

// Whatever the policy becomes, an answer holds exactly the trees of the range that it names.
func TestPolicyChangesLeaveHistoryExact(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		h := newHarness(t, func(h *harness) { h.opts.MaxBytes = 4 << 20 })
		var times []time.Time
		t.Repeat(map[string]func(*rapid.T){
			"send": func(t *rapid.T) {
				times = append(times, h.clock.Now().Add(-one(t, "age", 0, time.Minute, 7*time.Hour)))
				h.send(call(times[len(times)-1]))
			},
			"wait": func(t *rapid.T) { h.clock.Advance(one(t, "wait", 7*time.Minute, time.Hour, 13*time.Hour)) },
			"save": func(t *rapid.T) { require.NoError(t, h.Keep()) },
			"change": func(t *rapid.T) {
				h.opts.Period.Duration = one(t, "duration", time.Minute, 45*time.Minute, time.Hour, 8*time.Hour, 24*time.Hour)
				h.opts.Period.TimeZone = one(t, "zone", "", "Asia/Kathmandu", "America/Santiago")
				one(t, "how", h.configure, h.configure, h.restart)()
			},
		})
		h.settle()
		for range 10 {
			from := noon.Add(time.Duration(rapid.IntRange(-2000, 4000).Draw(t, "from")) * time.Minute)
			to := from.Add(one(t, "length", time.Minute, 5*time.Hour, 100*time.Hour))
			report := h.transactions(from, to, analyzer.View{})
			require.WithinRange(t, report.From, from.Add(-time.Hour), from)
			require.WithinRange(t, report.To, to, to.Add(time.Hour))
			inside := slices.DeleteFunc(slices.Clone(times), func(at time.Time) bool { return at.Before(report.From) || !at.Before(report.To) })
			require.EqualValues(t, len(inside), h.count(from, to))
		}
	})
}
