package monitor

import (
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/wal"
)

func TestASaveThatIsCutShortCountsForNothing(t *testing.T) {
	const domains, names = 20, 2000 // which fill several batches
	e := env.Env{FS: vfs.NewMem()}
	s, err := openStore(e, "reports", prometheus.NewCounter(prometheus.CounterOpts{Name: "overflows"}))
	require.NoError(t, err)
	defer s.close()

	save := func(position wal.Address, midway func()) {
		st := state{Position: position, Schedule: schedule{}.change(time.Hour, nil, 0)}
		require.NoError(t, s.save(st, func(yield func(int64, *reports) bool) {
			for domain := range domains {
				r, table := newReports(hourMillis, fmt.Sprint(domain)), analyzer.Event.NewTable()
				r.tables[analyzer.Event.Number()].Store(table)
				var batch analyzer.Batch
				for n := range names {
					batch.Add(table, &analyzer.Entry{Key: analyzer.Key{Name: fmt.Append(nil, n)}, Measure: analyzer.Measure{Calls: tree.Calls{Count: 1}}})
				}
				batch.Flush(mostBudget)
				require.True(t, yield(hourMillis, r))
			}
			midway()
		}))
	}
	counted := func(s *store) (total uint64) {
		report := analyzer.Event.NewReport(analyzer.View{TypesOnly: true})
		for _, l := range layers {
			require.NoError(t, kv.Scan(s.db, []byte{l.tag}, []byte{l.tag + 1}, func(_, piece []byte) error {
				_, err := report.Merge(piece)
				return err
			}))
		}
		return report.AppendRows(nil)[0].Count / uint64(len(layers))
	}

	save(1, func() {})
	save(2, func() {
		require.NoError(t, s.foldAll(t.Context(), func(interval) bool { return true }))
		require.NoError(t, s.db.Flush())
		require.NoError(t, kv.Freeze(s.db, "copy"))
	})
	require.EqualValues(t, 2*domains*names, counted(s))

	cut, err := openStore(e, "copy", s.overflows)
	require.NoError(t, err)
	defer cut.close()
	require.Greater(t, counted(cut), uint64(domains*names))
	saved, err := cut.loadState()
	require.NoError(t, err)
	require.NoError(t, cut.dropUnfinished(saved.Position))
	require.EqualValues(t, domains*names, counted(cut))
}
