package monitor_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
)

var (
	benchNames    = flag.Int("names", 2000, "names in BenchmarkReport")
	benchMachines = flag.Int("machines", 4, "machines that each name runs on")
	benchDays     = flag.Int("days", 30, "days of history")
	benchCalls    = flag.Int("calls", 100, "calls of each name in each hour")
)

// BenchmarkReport times whole answers, JSON included, from a store on disk. Durations are
// log-normal, 1% of calls fail, and the current hour is part saved and part in memory.
func BenchmarkReport(b *testing.B) {
	b.Chdir(b.TempDir())
	h := newHarness(b, func(h *harness) { h.env.FS, h.opts.MaxBytes = vfs.Default, 0 })
	random := rand.New(rand.NewPCG(1, 1))
	names := make([]string, *benchNames-1)
	for n := range names {
		names[n] = fmt.Sprint("shop.task-", n)
	}
	children := make([]cattest.Node, 0, len(names))
	sendRounds := func(rounds int) {
		for round := range rounds {
			at := h.clock.Now().Add(-time.Duration(round%30) * time.Minute)
			root := cattest.Node{At: at, Type: "Job", Name: "round", Status: "0", Children: children}
			for _, name := range names {
				root.Children = append(root.Children, cattest.Node{
					At: at, Type: "Task", Name: name, Status: []string{"0", "500"}[random.IntN(100)/99],
					Duration: time.Duration(float64(20*time.Millisecond) * math.Exp(random.NormFloat64())),
				})
			}
			h.send(cattest.Tree{Domain: "shop", IP: fmt.Sprint("192.0.2.", round%*benchMachines), Root: root})
		}
		h.settle()
	}
	hours := *benchDays * 24
	h.clock.Advance(30 * time.Minute)
	for left := hours; left > 0; {
		step := 1
		if h.clock.Now().Hour() == 0 && left >= 24 { // gives the day the same rollup, sooner
			step = 24
		}
		sendRounds(step * *benchCalls)
		left -= step
		h.clock.Advance(time.Duration(step) * time.Hour)
		require.NoError(b, h.Keep())
	}
	for range 4 {
		require.NoError(b, h.Keep())
		sendRounds(*benchCalls / 4)
	}

	history := monitor.Query{From: h.clock.Now().Add(-time.Duration(hours) * time.Hour)}
	byMachine := history
	byMachine.View = analyzer.View{ByMachine: true}
	for _, test := range []struct {
		name string
		monitor.Query
		hours int
	}{{"hour", monitor.Query{}, 0}, {"history", history, hours}, {"history by machine", byMachine, hours}} {
		b.Run(test.name, func(b *testing.B) {
			test.Analyzer, test.Domain = "transaction", "shop"
			var calls uint64
			for b.Loop() {
				report := h.query(test.Query)
				require.NoError(b, json.NewEncoder(io.Discard).Encode(report))
				calls = 0
				for _, row := range report.Rows {
					calls += row.Count
				}
			}
			require.EqualValues(b, *benchNames*(test.hours**benchCalls+*benchCalls/4*4), calls)
		})
	}
}
