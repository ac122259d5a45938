package analyzer

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMergedSketchesEqualOneOfAllTheirCalls(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var whole bins
		var merged sketch
		// Buckets lie in and about the window, and calls run over its counters.
		buckets := rapid.SliceOfN(rapid.IntRange(0, 2*windowBuckets), 0, 4*fewBins)
		for _, buckets := range rapid.SliceOf(buckets).Draw(t, "parts") {
			var part sketch
			for _, bucket := range buckets {
				calls := rapid.SampledFrom([]uint64{1, 50, 40_000, 1 << 16, 1 << 32}).Draw(t, "calls")
				part.add(bucket, calls)
				whole.add(bucket, calls)
			}
			require.True(t, merged.merge(part.all(new(bins)).encode(nil)))
		}
		require.Equal(t, whole.encode(nil), merged.all(new(bins)).encode(nil))
	})
}
