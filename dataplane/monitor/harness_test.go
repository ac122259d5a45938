package monitor_test

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web/api"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

// tester is what testing.T and rapid.T share.
type tester interface {
	require.TestingT
	Cleanup(func())
}

// harness is a monitor on a disk that can lose power, and a clock that starts at noon.
type harness struct {
	*monitor.Monitor
	t     tester
	disk  *vfs.MemFS
	clock *clockwork.FakeClock
	env   env.Env
	opts  monitor.Options
	// sent is how many frames the monitor has to account for.
	sent uint64
}

func newHarness(t tester, adjust ...func(*harness)) *harness {
	defaults := config.Default().Monitor
	h := &harness{
		t: t, disk: vfs.NewCrashableMem(), clock: clockwork.NewFakeClockAt(noon),
		opts: monitor.Options{Decode: cat.Decode, Period: defaults.Period, Retention: defaults.Retention, MaxBytes: 16 << 20},
	}
	h.env = env.Env{Clock: h.clock, FS: h.disk}
	for _, f := range adjust {
		f(h)
	}
	h.open()
	t.Cleanup(func() { _ = h.Close() })
	return h
}

func (h *harness) open() {
	m, err := monitor.Open(h.env, "data", h.opts.Hurried())
	require.NoError(h.t, err)
	h.Monitor = m
}

func (h *harness) restart() {
	require.NoError(h.t, h.Close())
	h.open()
}

// configure gives the running monitor the harness's options.
func (h *harness) configure() {
	o := h.opts
	require.NoError(h.t, h.Configure(config.Monitor{Period: o.Period, Retention: o.Retention, ExcludeDomains: o.ExcludeDomains, Analysis: o.Analysis}))
}

// cutPower keeps a share of what was not synced, and leaves the monitor closed.
func (h *harness) cutPower(keepPercent int, seed uint64) {
	h.disk = h.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: keepPercent, RNG: rand.New(rand.NewPCG(seed, 0))})
	h.env.FS = h.disk
	require.NoError(h.t, h.Close())
}

func (h *harness) send(trees ...cattest.Tree) {
	for _, tree := range trees {
		require.NoError(h.t, h.Append(tree.NT1()))
		h.sent++
	}
}

func (h *harness) accounted() uint64 {
	trees := h.Status().Trees
	total := trees.Counted
	for _, n := range trees.Refused {
		total += n
	}
	return total
}

func (h *harness) await(what string, done func() bool) {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			require.FailNow(h.t, "timed out", "%s; status %+v", what, h.Status())
		}
	}
}

// settle waits until all that was sent is durable and analyzed.
func (h *harness) settle() {
	h.await("every frame is accounted for", func() bool { return h.accounted() >= h.sent })
	require.Equal(h.t, h.sent, h.accounted())
}

// query returns a whole answer, however long the replay takes.
func (h *harness) query(q monitor.Query) (report api.Report) {
	h.await("a whole answer", func() bool {
		var err error
		report, err = h.Report(context.Background(), q)
		require.NoError(h.t, err)
		return !report.Partial
	})
	return report
}

func (h *harness) transactions(from, to time.Time, view analyzer.View) api.Report {
	return h.query(monitor.Query{Analyzer: "transaction", Domain: "shop", From: from, To: to, View: view})
}

// count returns how many transactions of the shop lie in a range.
func (h *harness) count(from, to time.Time) (total uint64) {
	for _, row := range h.transactions(from, to, analyzer.View{}).Rows {
		total += row.Count
	}
	return total
}

// call returns a tree of one transaction.
func call(at time.Time) cattest.Tree {
	return cattest.Tree{Domain: "shop", IP: "192.0.2.1", Root: cattest.Node{At: at, Type: "URL", Name: "/", Status: "0", Duration: time.Millisecond}}
}
