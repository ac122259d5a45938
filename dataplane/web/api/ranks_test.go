package api_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/web/api"
)

func TestRanksAreThoseOfAStableSort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOfN(rapid.IntRange(0, 9), rapid.IntRange(0, 100).Draw(t, "least"), 100).Draw(t, "rows")
		skip, size := rapid.IntRange(0, 110).Draw(t, "skip"), rapid.IntRange(1, 20).Draw(t, "size")
		compare := func(i, j int) int { return rows[i] - rows[j] }
		all := make([]int, len(rows))
		for i := range all {
			all[i] = i
		}
		slices.SortStableFunc(all, compare)
		require.Equal(t, all[min(skip, len(all)):min(skip+size, len(all))], api.Ranks(len(rows), skip, size, compare))
	})
}
