package shard_test

import (
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/shard/shardtest"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web/api"
)

var (
	noon  = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	shop  = monitor.Query{Analyzer: "transaction", Domain: "shop"}
	anyOf = func(string) bool { return true }
)

func TestAnyShardAnswersAsOneServerWould(t *testing.T) {
	clock := clockwork.NewFakeClockAt(noon.Add(30 * time.Minute))
	shards, lone := shardtest.Start(t, clock, 3), shardtest.Start(t, clock, 1)[0]
	dealt := make([][]cattest.Tree, len(shards))
	for n := range 900 {
		dealt[n%7%3] = append(dealt[n%7%3], cattest.Request(n, noon.Add(time.Duration(n)*time.Second)))
	}
	for i, s := range shards {
		s.Send(dealt[i]...)
	}
	lone.Send(slices.Concat(dealt...)...)

	for _, view := range []analyzer.View{{}, {ByMachine: true, ByMinute: true}, {Type: "SQL", Name: "orders.find-3"}} {
		q := monitor.Query{Analyzer: "transaction", Domain: "shop", View: view}
		want, err := lone.Report(t.Context(), q)
		require.NoError(t, err)
		require.NotEmpty(t, want.Rows)
		for _, s := range shards {
			got, err := s.Report(t.Context(), q)
			require.NoError(t, err)
			require.Equal(t, want.Coverage, got.Coverage)
			require.Equal(t, counts(want), counts(got))
		}
	}
}

func counts(report api.Report) (rows []string) {
	for _, r := range report.Rows {
		rows = append(rows, fmt.Sprint(r.Type, r.Name, r.Machine, r.Count, *r.Latency, r.P99Ms, r.Minutes))
	}
	return rows
}

// sendChain gives each shard one tree, called by the one on the shard before.
func sendChain(shards []*shardtest.Shard) {
	for i, s := range shards {
		tree := cattest.Tree{Domain: "shop", ID: fmt.Sprint("id-", i), Root: cattest.Node{At: noon.Add(time.Duration(i) * time.Second), Type: "URL", Name: "/", Status: "0"}}
		if i > 0 {
			tree.ParentID, tree.RootID = fmt.Sprint("id-", i-1), "id-0"
		}
		if i+1 < len(shards) {
			tree.Root.Children = []cattest.Node{{Event: true, At: noon, Type: "RemoteCall", Status: "0", Data: fmt.Sprint("id-", i+1)}}
		}
		s.Send(tree)
	}
}

func TestATraceCrossesShards(t *testing.T) {
	shards := shardtest.Start(t, clockwork.NewFakeClockAt(noon), 3)
	sendChain(shards)
	for _, s := range shards {
		answer, err := s.Trace(t.Context(), "id-1", anyOf)
		require.NoError(t, err)
		require.False(t, answer.Partial)
		require.Len(t, answer.Related, 2)
		top, middle, leaf := answer.Related[0], answer.Trees[0], answer.Related[1]
		require.Equal(t, []string{"s0", "s1", "s2"}, []string{top.Shard, middle.Shard, leaf.Shard})
		require.Equal(t, []*api.Caller{nil, {Tree: top.Key, Node: 1}, {Tree: middle.Key, Node: 1}}, []*api.Caller{top.Caller, middle.Caller, leaf.Caller})
	}
}

func TestAnAnswerNamesTheShardThatItLacks(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = silent.Close() })
	for cause, lose := range map[string]func(shards []*shardtest.Shard) string{
		"refused":      func(shards []*shardtest.Shard) string { shards[1].Stop(); return shards[1].Address },
		"too long":     func([]*shardtest.Shard) string { return silent.Addr().String() },
		"is called s0": func(shards []*shardtest.Shard) string { return shards[0].Address },
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			shards := shardtest.Start(t, clockwork.NewFakeClockAt(noon), 3)
			sendChain(shards)
			shards[0].SetShards(map[string]string{"s0": shards[0].Address, "s1": lose(shards), "s2": shards[2].Address})

			report, err := shards[0].Report(t.Context(), shop)
			require.NoError(t, err)
			require.True(t, report.Partial)
			require.Equal(t, []string{"s1"}, report.MissingShards)
			require.Contains(t, report.PartialReason, cause)
			require.EqualValues(t, 2, report.Rows[0].Count)

			answer, err := shards[0].Trace(t.Context(), "id-0", anyOf)
			require.NoError(t, err)
			require.True(t, answer.Partial)
			require.Equal(t, []string{"s1"}, answer.MissingShards)
			require.Equal(t, "id-2", answer.Related[0].ID)
		})
	}
}
