package analyzer

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMergedSketchesEqualOneOfAllTheirCalls(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var whole, merged sketch
		for _, buckets := range rapid.SliceOf(rapid.SliceOf(rapid.IntRange(0, 24))).Draw(t, "parts") {
			var part sketch
			for _, bucket := range buckets {
				part.add(bucket, 50)
				whole.add(bucket, 50)
			}
			require.True(t, merged.merge(part.encode(nil)))
		}
		require.Equal(t, whole.encode(nil), merged.encode(nil))
	})
}
