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
			r, t := newReports(0, fmt.Sprint(domain)), analyzer.Event.NewTable()
			r.tables[analyzer.Event.Number()].Store(t)
			var batch analyzer.Batch
			for n := range names {
				batch.Add(t, &analyzer.Entry{Key: analyzer.Key{Name: fmt.Append(nil, first+n)}, Measure: analyzer.Measure{Value: 1}})
			}
			batch.Flush(mostBudget)
			yield(0, r)
		}
	})
	return b.bytes / leastBudget
}

func TestOnlyRowsThatComeBackGetMoreMemory(t *testing.T) {
	b := newBudget()
	b.most = 8 * leastBudget
	for _, want := range []int64{1, 4, 8, 8} {
		require.Equal(t, want, b.fill(50, 0, 100), "a large site")
	}
	for i, want := range []int64{4, 2, 1} {
		require.Equal(t, want, b.fill(50, 100+100*i, 100), "a flood of new names")
	}
	for range 2 {
		require.EqualValues(t, 1, b.fill(1, 1000, analyzer.MaxCells+1), "a flood that repeats")
	}
}
