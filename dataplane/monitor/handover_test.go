package monitor_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/trace"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web/api"
)

var errCut = errors.New("the connection is cut")

// everything is what every analyzer says of two days, from spans and from rollups.
func (h *harness) everything() (rows [][]api.Row) {
	for _, name := range monitor.Analyzers() {
		for _, view := range []analyzer.View{{}, {ByMachine: true}, {ByMinute: true, ByDetail: true}} {
			report := h.query(monitor.Query{Analyzer: name, From: noon.Add(-36 * time.Hour), To: noon.Add(12 * time.Hour), View: view})
			for i := range report.Rows {
				report.Rows[i].Samples = nil // equal times are ordered by arrival
			}
			rows = append(rows, report.Rows)
		}
	}
	return rows
}

func (h *harness) found(id string) []api.TraceTree {
	answer, err := trace.Gather(context.Background(), h.Find, id, func(string) bool { return true })
	require.NoError(h.t, err)
	return answer.Trees
}

func requests(from, to int) (trees []cattest.Tree) {
	for n := from; n < to; n++ {
		tree := cattest.Request(n, noon.Add(-time.Duration(n%20)*time.Hour))
		tree.ID = fmt.Sprint("id-", n)
		trees = append(trees, tree)
	}
	return trees
}

// piecemeal sends each record and each few pieces in a parcel of their own.
func piecemeal(heir monitor.Heir) monitor.Heir {
	return func(ctx context.Context, p monitor.Parcel) (monitor.Receipt, error) {
		var parcels []monitor.Parcel
		for records := range slices.Chunk(p.Records, 1) {
			parcels = append(parcels, monitor.Parcel{Records: records})
		}
		for pieces := range slices.Chunk(p.Pieces, 40) {
			parcels = append(parcels, monitor.Parcel{Pieces: pieces})
		}
		for _, part := range parcels {
			part.Share, part.Attempt = p.Share, p.Attempt
			if _, err := heir(ctx, part); err != nil {
				return monitor.Receipt{}, err
			}
		}
		p.Records, p.Pieces = nil, nil
		return heir(ctx, p)
	}
}

func TestHandOverSurvivesCrashesOfEitherSide(t *testing.T) {
	alone, whole := newHarness(t), newHarness(t)
	alone.send(requests(0, 20)...)
	whole.send(requests(0, 50)...)
	alone.settle()
	whole.settle()
	before, after := alone.everything(), whole.everything()

	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		heir, leaver := newHarness(t), newHarness(t, func(h *harness) { h.opts.Leaving = true })
		heir.send(requests(0, 20)...)
		heir.settle()
		for trees := range slices.Chunk(requests(20, 50), 10) {
			leaver.settle()
			leaver.send(trees...) // the last are still in memory
		}
		require.NoError(t, leaver.Depart(monitor.Stopped))

		for try := 0; ; try++ {
			steps := random.IntN(5 + 4*try)
			err := leaver.Bequeath(t.Context(), piecemeal(func(ctx context.Context, p monitor.Parcel) (monitor.Receipt, error) {
				receipt, err := heir.Inherit(ctx, p)
				if steps--; err == nil && steps < 0 {
					return receipt, errCut
				}
				return receipt, err
			}))
			if err == nil {
				break
			}
			require.ErrorIs(t, err, errCut)
			if random.IntN(2) == 0 {
				require.NoError(t, heir.Keep())
			}
			if victim := random.IntN(3); victim < 2 {
				h := []*harness{heir, leaver}[victim]
				h.cutPower(50, seed)
				h.open()
			}
			require.ErrorIs(t, leaver.Append(nil), monitor.ErrLeaving)

			result, err := heir.Local(t.Context(), monitor.Query{Analyzer: "state"})
			require.NoError(t, err)
			want := before
			if slices.Contains(result.Inherited(), leaver.Share()) {
				want = after
			}
			require.Equal(t, want, heir.everything(), "seed %d: all of the share or none", seed)
		}

		heir.cutPower(0, seed)
		heir.open()
		require.NoError(t, leaver.Bequeath(t.Context(), heir.Inherit), "once more")
		require.Equal(t, after, heir.everything(), "seed %d", seed)
		for n := range 50 {
			require.Equal(t, whole.found(fmt.Sprint("id-", n)), heir.found(fmt.Sprint("id-", n)))
		}
		require.Len(t, heir.found("id-49"), 1)
	}
}

func TestHeirWithOtherDaysKeepsItsRollupsRight(t *testing.T) {
	heir, leaver := newHarness(t, func(h *harness) { h.opts.Period.TimeZone = "Asia/Shanghai" }), newHarness(t)
	for hours := range 20 {
		leaver.send(call(noon.Add(-time.Duration(hours) * time.Hour)))
	}
	require.NoError(t, leaver.Depart(monitor.Stopped))
	require.NoError(t, leaver.Bequeath(t.Context(), heir.Inherit))

	midnight := noon.Add(-20 * time.Hour) // in Shanghai
	require.EqualValues(t, 20, heir.count(midnight, midnight.Add(24*time.Hour)))
	require.NoError(t, heir.Keep())
	heir.opts.Period.TimeZone = ""
	heir.configure()
	require.EqualValues(t, 20, heir.count(midnight, midnight.Add(24*time.Hour)))
	require.EqualValues(t, 13, heir.count(noon.Add(-12*time.Hour), noon.Add(12*time.Hour)))
}

func TestInheritedTracesDoNotAgeTheHeirsOwn(t *testing.T) {
	heir, leaver := newHarness(t), newHarness(t)
	leaver.send(requests(0, 1)...)
	require.NoError(t, leaver.Depart(monitor.Stopped))
	heir.clock.Advance(23 * time.Hour)
	require.NoError(t, leaver.Bequeath(t.Context(), heir.Inherit))
	require.True(t, noon.Equal(heir.found("id-0")[0].Arrived))
	heir.await("the log is dated by the hand-over", func() bool { return heir.Status().Traces.Oldest.Equal(heir.clock.Now()) })
}
