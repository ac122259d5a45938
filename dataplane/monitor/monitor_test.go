package monitor_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web/api"
)

func TestALateTreeAmendsItsSealedPeriod(t *testing.T) {
	h := newHarness(t)
	next := noon.Add(time.Hour)
	h.send(call(noon), call(next))
	h.clock.Advance(57 * time.Minute)
	h.send(call(next)) // its period has just opened
	h.settle()
	require.False(t, h.transactions(noon, next, analyzer.View{}).Sealed)

	h.clock.Advance(6 * time.Minute)
	require.True(t, h.transactions(noon, next, analyzer.View{}).Sealed)
	h.send(call(noon), call(noon.Add(-24*time.Hour)), call(time.UnixMilli(-1)), cattest.Tree{Root: call(next).Root})
	h.settle()
	require.EqualValues(t, 2, h.count(noon, next))
	require.EqualValues(t, 1, h.count(time.Time{}, time.Time{}))
	require.Equal(t, api.Trees{Counted: 3, Late: 1, Refused: map[string]uint64{"future": 1, "too_late": 2, "no_domain": 1}}, h.Status().Trees)
}

func TestAnotherDurationLeavesHistoryRight(t *testing.T) {
	h := newHarness(t)
	at := func(minutes int) time.Time { return noon.Add(time.Duration(minutes) * time.Minute) }
	require.Equal(t, at(60), h.Status().PeriodEnd)
	change := func(duration time.Duration) {
		h.settle()
		h.opts.Period.Duration = duration
		h.restart()
	}
	requireAnswer := func(from, to, wantFrom, wantTo int, want uint64) {
		t.Helper()
		report := h.transactions(at(from), at(to), analyzer.View{})
		require.Equal(t, []time.Time{at(wantFrom), at(wantTo)}, []time.Time{report.From, report.To})
		require.Equal(t, want, h.count(at(from), at(to)))
	}

	h.send(call(at(1)), call(at(12)))
	h.clock.Advance(12 * time.Minute)
	change(10 * time.Minute)
	require.Equal(t, at(20), h.Status().PeriodEnd, "the running hour ends at the first new boundary after its data")
	h.clock.Advance(63 * time.Minute)
	h.send(call(at(5)), call(at(30)), call(at(65)), call(at(75)))
	change(24 * time.Hour)
	h.clock.Advance(time.Hour)
	h.send(call(at(66)), call(at(85)), call(at(130)))
	h.settle()

	require.Equal(t, []time.Time{at(80), at(12 * 60)}, []time.Time{h.Status().PeriodStart, h.Status().PeriodEnd})
	require.EqualValues(t, 2, h.count(time.Time{}, time.Time{}))
	requireAnswer(10, 15, 0, 20, 3)
	requireAnswer(20, 35, 20, 40, 1)
	requireAnswer(60, 70, 60, 70, 2)
	requireAnswer(71, 72, 70, 80, 1)
	requireAnswer(90, 91, 80, 120, 1)
	requireAnswer(0, 180, 0, 180, 9)
}

func TestASendersZoneOutlivesARestart(t *testing.T) {
	for _, zone := range []time.Duration{330 * time.Minute, 6 * time.Hour} {
		h := newHarness(t)
		send := func(at time.Time) {
			require.NoError(t, h.Append(cattest.PT1Call(at, zone, time.Millisecond, at, "")))
			h.sent++
			h.settle()
		}
		send(noon)
		h.restart()
		h.clock.Advance(40 * time.Minute)
		send(noon.Add(10 * time.Minute))
		requireMinutes := func() {
			minutes := h.transactions(noon, time.Time{}, analyzer.View{ByMinute: true}).Rows[0].Minutes
			require.Equal(t, []api.Minute{{Start: noon, Count: 1, SumMs: 1, MeanMs: 1, MaxMs: 1}, {Start: noon.Add(10 * time.Minute), Count: 1, SumMs: 1, MeanMs: 1, MaxMs: 1}}, minutes)
		}
		requireMinutes()
		h.cutPower(0, 0)
		h.open()
		requireMinutes()
	}
}

func TestAFilterShowsNoShareOfANamePastTheLimit(t *testing.T) {
	h := newHarness(t)
	send := func(n int) {
		tree := call(noon)
		tree.Root.Name = fmt.Sprint("/p", n)
		h.send(tree)
	}
	for n := range analyzer.MaxNamesPerType + 1 {
		send(n)
	}
	h.settle()
	require.NoError(t, h.Keep())
	send(0)
	send(analyzer.MaxNamesPerType)
	h.settle()

	rows := func(name string) []api.Row { return h.transactions(noon, time.Time{}, analyzer.View{Name: name}).Rows }
	require.Empty(t, rows(fmt.Sprint("/p", analyzer.MaxNamesPerType)))
	require.EqualValues(t, 2, rows(analyzer.Others)[0].Count)
	require.EqualValues(t, 2, rows("/p0")[0].Count)
}

func TestAHalfReplayedAnswerSaysSo(t *testing.T) {
	h := newHarness(t)
	h.send(call(noon), call(noon))
	h.settle()
	h.cutPower(0, 0)

	gate := make(chan struct{})
	h.opts.Decode = func(t *tree.Tree, frame []byte, arrival time.Time, zones tree.Zones) error {
		if !t.HeaderOnly {
			<-gate
		}
		return cat.Decode(t, frame, arrival, zones)
	}
	h.open()
	require.Positive(t, h.Status().LagBytes)
	answered := make(chan api.Report)
	go func() {
		report, _ := h.Report(t.Context(), monitor.Query{Analyzer: "transaction", Domain: "shop"})
		answered <- report
	}()
	h.await("the query has given up waiting", h.Querying)
	close(gate)
	report := <-answered
	require.True(t, report.Partial)
	require.Contains(t, report.PartialReason, "yet to read")
	require.EqualValues(t, 2, h.count(time.Time{}, time.Time{}))
}

func TestDomainsPastTheLimitShareOthers(t *testing.T) {
	h := newHarness(t)
	sendAs := func(n int) {
		tree := call(noon)
		tree.Domain = fmt.Sprint("app-", n)
		h.send(tree)
	}
	for n := range monitor.MaxDomains + 5 {
		sendAs(n)
	}
	h.settle()
	h.restart()
	sendAs(0)
	sendAs(-1)
	h.settle()
	for domain, want := range map[string]uint64{"app-0": 2, "OTHERS": 6} {
		require.Equal(t, want, h.query(monitor.Query{Analyzer: "transaction", Domain: domain}).Rows[0].Count, domain)
	}
}

func TestAFloodOfNamesKeepsTotalsAndEarlierNamesExact(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.opts.MaxBytes = 128 << 20 })
	const flood = 100_000 // enough to force several early saves
	for n := range flood {
		tree := call(noon)
		if n%1000 != 0 {
			tree.Root.Name = fmt.Sprint("/item-", n)
		}
		h.send(tree)
	}
	h.settle()
	rows := h.transactions(time.Time{}, time.Time{}, analyzer.View{}).Rows
	require.Len(t, rows, analyzer.MaxNamesPerType+1)
	require.Equal(t, "/", rows[0].Name)
	require.EqualValues(t, flood/1000, rows[0].Count)
	require.EqualValues(t, flood, h.count(time.Time{}, time.Time{}))

	h.cutPower(50, 1)
	h.open()
	require.Equal(t, rows, h.transactions(time.Time{}, time.Time{}, analyzer.View{}).Rows)
}

func TestANameWithRoomStaysExactAtTheEndOfAFlood(t *testing.T) {
	h := newHarness(t)
	h.send(call(noon))
	h.settle()
	require.NoError(t, h.Keep())
	flood := call(noon)
	flood.Root.Name = "/flood"
	for n := range analyzer.MaxNamesPerType {
		flood.Root.Children = append(flood.Root.Children, cattest.Node{At: noon, Type: "URL", Name: fmt.Sprint("/p", n)})
	}
	h.send(flood, call(noon))
	h.settle()
	for range 2 {
		for _, to := range []time.Time{noon.Add(time.Hour), noon.Add(48 * time.Hour)} {
			for _, view := range []analyzer.View{{Name: "/"}, {Name: "/", ByMachine: true}} {
				require.EqualValues(t, 2, h.transactions(time.Unix(0, 0), to, view).Rows[0].Count)
			}
			require.EqualValues(t, analyzer.MaxNamesPerType+3, h.count(time.Unix(0, 0), to))
		}
		require.NoError(t, h.Keep())
	}
}

func TestOpenRefusesATinyBudget(t *testing.T) {
	h := newHarness(t)
	h.opts.MaxBytes = 1000
	_, err := monitor.Open(h.env, "other", h.opts)
	require.ErrorContains(t, err, "maxDisk")
}
