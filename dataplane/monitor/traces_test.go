package monitor_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/trace"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web/api"
)

func traceOf(t require.TestingT, m *monitor.Monitor, id string) api.Trace {
	answer, err := trace.Gather(context.Background(), m.Find, id, func(string) bool { return true })
	require.NoError(t, err)
	return answer
}

func numberedID(n int) string { return fmt.Sprintf("shop-c0000201-499692-%d", n) }

// sendNumbered sends trees of 2 KB that do not compress, so that a few fill a segment.
func (h *harness) sendNumbered(from, to int) {
	noise, random := make([]byte, 2000), rand.NewChaCha8([32]byte{byte(from)})
	for n := from; n < to; n++ {
		_, _ = random.Read(noise)
		tree := call(h.clock.Now())
		tree.ID, tree.Root.Data = numberedID(n), string(noise)
		if h.send(tree); n%20 == 0 {
			h.settle()
		}
	}
	h.settle()
}

// copies returns how many trees have each of the first ids.
func (h *harness) copies(ids int) (counts []int) {
	for n := range ids {
		answer := traceOf(h.t, h.Monitor, numberedID(n))
		require.False(h.t, answer.Partial, answer.PartialReason)
		counts = append(counts, len(answer.Trees))
	}
	return counts
}

func (h *harness) filesIn(dir string) []string {
	names, err := h.disk.List(dir)
	require.NoError(h.t, err)
	slices.Sort(names)
	return names
}

func (h *harness) overwrite(path string, offset int64) {
	file, err := h.disk.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	require.NoError(h.t, err)
	_, err = file.WriteAt(bytes.Repeat([]byte{0x55}, 8), offset)
	require.NoError(h.t, err)
	require.NoError(h.t, file.Close())
}

func TestEveryTreeIsFoundWhateverBefallsTheIndex(t *testing.T) {
	for name, befall := range map[string]func(h *harness){
		"nothing":   func(*harness) {},
		"restart":   (*harness).restart,
		"power cut": func(h *harness) { h.cutPower(50, 1); h.open() },
		"deleted": func(h *harness) {
			require.NoError(h.t, h.Close())
			require.NoError(h.t, h.disk.RemoveAll("data/index"))
			h.open()
		},
		"damaged header":  func(h *harness) { h.overwrite("data/index/00000001.idx", 20); h.restart() },
		"damaged entries": func(h *harness) { h.overwrite("data/index/00000001.idx", 200) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, func(h *harness) { h.opts.MaxBytes = 4 << 20 })
			h.sendNumbered(0, 300)
			require.GreaterOrEqual(t, len(h.filesIn("data/index")), 2)
			befall(h)
			h.sendNumbered(200, 400)
			want := slices.Concat(slices.Repeat([]int{1}, 200), slices.Repeat([]int{2}, 100), slices.Repeat([]int{1}, 100), []int{0})
			require.Equal(t, want, h.copies(401))
			require.Len(t, h.filesIn("data/index"), len(h.filesIn("data/log"))-1)
		})
	}
}

func TestOnAShortDiskTheOldestTracesGoVisibly(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.opts.MaxBytes = 2 << 20 })
	h.sendNumbered(0, 10)
	require.False(t, h.Status().Traces.DeletedEarly)
	h.clock.Advance(time.Minute)
	h.sendNumbered(10, 1500)

	copies := h.copies(1500)
	require.True(t, slices.IsSorted(copies), "no tree goes before an older one")
	require.Equal(t, []int{0, 1}, slices.Compact(copies))
	require.Equal(t, api.Traces{Oldest: noon.Add(time.Minute), DeletedEarly: true}, h.Status().Traces)
	require.Less(t, len(h.filesIn("data/index")), len(h.filesIn("data/log")))
	require.EqualValues(t, 1500, h.count(noon, noon.Add(time.Hour)))
}

func TestTracesGoAfterTheirRetention(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.opts.Retention.Traces = time.Hour })
	h.sendNumbered(0, 1)
	h.clock.Advance(59 * time.Minute)
	h.await("the next segment", func() bool { return len(h.filesIn("data/index")) == 1 })
	require.Equal(t, []int{1}, h.copies(1))

	h.clock.Advance(61 * time.Minute)
	h.await("the trace has gone", func() bool { return h.Checkpoint() == nil && h.Status().Traces.Oldest.After(noon) })
	require.Equal(t, []int{0}, h.copies(1))
	require.NotContains(t, h.filesIn("data/index"), "00000001.idx")
	require.False(t, h.Status().Traces.DeletedEarly)
}

func TestADamagedTraceIsPartialNotAbsent(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.opts.MaxBytes = 4 << 20 })
	h.sendNumbered(0, 300)
	h.overwrite("data/log/00000001.wal", 100)
	require.True(t, traceOf(t, h.Monitor, numberedID(0)).Partial)
	require.Len(t, traceOf(t, h.Monitor, numberedID(100)).Trees, 1)
}

func TestOddTrees(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.opts.ExcludeDomains = []string{"test-*"} })
	excluded, garbled, deep := call(noon), call(time.UnixMilli(1<<60)), call(noon)
	excluded.ID, excluded.Domain = "excluded", "test-1"
	garbled.ID, deep.ID = "\xb5\xea-1", "deep"
	for range 100_000 {
		deep.Root = cattest.Node{At: noon, Type: "T", Children: []cattest.Node{deep.Root}}
	}
	h.send(excluded, garbled, deep)
	h.settle()
	require.Empty(t, traceOf(t, h.Monitor, "excluded").Trees)
	require.Equal(t, 9999, traceOf(t, h.Monitor, "\uFFFD-1").Trees[0].Start().Year())
	require.Equal(t, 99_999, traceOf(t, h.Monitor, "deep").Trees[0].Nodes[100_000].Parent)
}

func TestDataCountsAtTheSizeOfItsJSON(t *testing.T) {
	h := newHarness(t)
	binary := call(noon)
	binary.ID, binary.Root.Data = "binary", strings.Repeat("\x01", 3<<20)
	h.send(binary, binary, binary)
	h.settle()
	answer := traceOf(t, h.Monitor, "binary")
	require.Len(t, answer.Trees, 2)
	require.True(t, answer.Partial)
}

var benchTraces = flag.Int("traces", 500_000, "how many trees BenchmarkTrace searches; each takes about 110 bytes of disk")

// BenchmarkTrace looks up random requests of two trees each, from 200 clients. Numbered ids are
// what clients make. Scattered ones defeat the filters in memory, and are the worst case.
func BenchmarkTrace(b *testing.B) {
	for name, number := range map[string]func(n int) uint32{
		"numbered":  func(n int) uint32 { return uint32(n / 200) },
		"scattered": func(n int) uint32 { return uint32(n) * 2654435761 },
	} {
		b.Run(name, func(b *testing.B) {
			id := func(n int) string { return fmt.Sprintf("shop-%08x-499692-%010d", n%200, number(n)) }
			m := filledWithRequests(b, id)
			var took []time.Duration
			for b.Loop() {
				began := time.Now()
				answer := traceOf(b, m, id(rand.IntN(*benchTraces/2*2)))
				took = append(took, time.Since(began))
				require.Equal(b, []int{1, 1}, []int{len(answer.Trees), len(answer.Related)})
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
			b.ReportMetric(float64(m.Status().Disk.UsedBytes>>20), "disk-MiB")
		})
	}
}

func filledWithRequests(b *testing.B, id func(n int) string) *monitor.Monitor {
	defaults := config.Default().Monitor
	m, err := monitor.Open(env.System(), b.TempDir(), monitor.Options{
		Decode: cat.Decode, Period: defaults.Period, Retention: defaults.Retention,
		Analysis: config.Analysis{Analyzers: []string{"state"}}, // the others would only make filling slower
	})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, m.Close()) })

	// Frames are made once, with gaps for the ids.
	own, other := strings.Repeat("A", len(id(0))), strings.Repeat("B", len(id(0)))
	type template struct {
		frame      []byte
		own, other int
	}
	templates := make([]template, 8192)
	for n := range templates {
		tree := cattest.Request(n, time.Now())
		if tree.ID = own; n%2 == 0 {
			tree.Root.Children[0].Children[0] = cattest.Node{Event: true, At: tree.Root.At, Type: "RemoteCall", Status: "0", Data: other}
		} else {
			tree.ParentID = other
		}
		frame := tree.NT1()
		templates[n] = template{frame, bytes.Index(frame, []byte(own)), bytes.Index(frame, []byte(other))}
	}
	for n := range *benchTraces {
		t := templates[n%len(templates)]
		copy(t.frame[t.own:], id(n))
		copy(t.frame[t.other:], id(n^1))
		if err := m.Append(t.frame); err != nil {
			b.Fatal(err)
		}
	}
	require.Eventually(b, func() bool { return m.Status().Trees.Counted == uint64(*benchTraces) }, 30*time.Minute, 50*time.Millisecond)
	return m
}
