package monitor

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
)

// fill has the budget adapt to rows with the names from first on, in each of some domains.
func (b *budget) fill(domains, first, names int) int64 {
	b.adapt(func(yield func(int64, *reports) bool) {
		for domain := range domains {
			t := table{analyzer.Event, analyzer.Event.NewTable()}
			for n := range names {
				t.Add(&analyzer.Entry{Key: analyzer.Key{Name: fmt.Append(nil, first+n)}, Value: 1}, false)
			}
			yield(0, &reports{hash: uint64(domain) * 0x9e3779b97f4a7c15, tables: []table{t}})
		}
	})
	return b.bytes / leastBudget
}

func TestOnlyRowsThatComeBackGetMoreMemory(t *testing.T) {
	b := newBudget()
	b.most = 4 * leastBudget
	for _, want := range []int64{1, 2, 4, 4} {
		require.Equal(t, want, b.fill(50, 0, 100), "a large site")
	}
	for i, want := range []int64{2, 1, 1} {
		require.Equal(t, want, b.fill(50, 100+100*i, 100), "a flood of new names")
	}
	for range 2 {
		require.EqualValues(t, 1, b.fill(1, 1000, analyzer.MaxCells+1), "a flood that repeats")
	}
}
