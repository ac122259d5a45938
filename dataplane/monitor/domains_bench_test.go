package monitor_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
)

var benchDomains = flag.Int("domains", 2000, "domains in BenchmarkManyDomains; each keeps about 140 rows busy")

// BenchmarkManyDomains logs and analyzes typical trees that come evenly from many domains,
// each with ten URLs on two machines. Give it a count, such as -benchtime 1000000x.
func BenchmarkManyDomains(b *testing.B) {
	b.Chdir(b.TempDir())
	h := newHarness(b, func(h *harness) { h.env.FS, h.opts.MaxBytes = vfs.Default, 0 })
	var frames [][]byte
	for n := range *benchDomains * 20 {
		tree := cattest.Request(n%10+n/10%2*200, noon)
		tree.Domain = fmt.Sprint("app-", n/20)
		frames = append(frames, tree.NT1())
	}
	random := rand.New(rand.NewPCG(1, 1))
	b.ResetTimer()
	for range b.N {
		if err := h.Append(frames[random.IntN(len(frames))]); err != nil {
			b.Fatal(err)
		}
		if h.sent++; h.sent%50_000 == 0 {
			h.settle()
		}
	}
	h.settle()
	require.NoError(b, h.Keep())
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "trees/s")
}
