package shard_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/shard/shardtest"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
)

// requireWhole asks each shard for the report and the trace of sendChain.
func requireWhole(t *testing.T, trees int, shards ...*shardtest.Shard) {
	t.Helper()
	for _, s := range shards {
		report, err := s.Report(t.Context(), shop)
		require.NoError(t, err)
		require.False(t, report.Partial, report.PartialReason)
		require.EqualValues(t, trees, report.Rows[0].Count, "asked of %s", s.Name())

		answer, err := s.Trace(t.Context(), "id-1", anyOf)
		require.NoError(t, err)
		require.Len(t, answer.Trees, 1)
		require.Len(t, answer.Related, 2)
	}
}

func leave(s *shardtest.Shard) {
	s.Leaving = true
	s.SetLeaving([]string{s.Name()})
}

func awaitHandOver(t *testing.T, s *shardtest.Shard, meanwhile func()) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !s.Status().HandedOver; time.Sleep(time.Millisecond) {
		require.True(t, time.Now().Before(deadline), s.Status().HandOver)
		meanwhile()
	}
	meanwhile()
}

func TestAnswersStayWholeWhileShardsLeaveAndComeBack(t *testing.T) {
	t.Parallel()
	shards := shardtest.Start(t, clockwork.NewFakeClockAt(noon), 3)
	sendChain(shards)
	whole := func() { requireWhole(t, 3, shards...) }

	// The last can only go to the second, which then passes both shares on.
	shards[0].SetLeaving([]string{"s0"})
	shards[0].SetShards(nil)
	leave(shards[2])
	awaitHandOver(t, shards[2], func() { requireWhole(t, 3, shards[1:]...) })
	shards[0].SetLeaving(nil)
	shards[2].Stop()
	shards[2].Restart()
	require.False(t, shards[2].TakesTrees())
	leave(shards[1])
	awaitHandOver(t, shards[1], whole)

	shards[0].SetShards(nil)
	requireWhole(t, 3, shards[0])

	shards[1].Stop()
	shards[1].Leaving = false
	shards[1].Restart()
	require.True(t, shards[1].TakesTrees())
	whole()
	shards[1].Send(cattest.Tree{Domain: "shop", Root: cattest.Node{At: noon, Type: "URL", Name: "/", Status: "0"}})
	leave(shards[1])
	awaitHandOver(t, shards[1], func() { requireWhole(t, 4, shards...) })
}

func awaitWords(t *testing.T, s *shardtest.Shard, words string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { require.Contains(c, s.Status().HandOver, words) }, time.Minute, 5*time.Millisecond)
}

func TestShardGoesOnServingUntilItCanLeave(t *testing.T) {
	t.Parallel()
	shards := shardtest.Start(t, clockwork.NewFakeClockAt(noon), 2)
	shards[0].Stop()
	leave(shards[1])
	awaitWords(t, shards[1], "waiting for s0, which does not answer")

	random := rand.NewChaCha8([32]byte{})
	for n := range 30 {
		noise := make([]byte, 100<<10)
		_, _ = random.Read(noise)
		shards[1].Send(cattest.Tree{Domain: "shop", ID: fmt.Sprint(n), Root: cattest.Node{At: noon, Type: "URL", Name: "/", Status: "0", Data: string(noise)}})
	}
	shards[0].MaxBytes = 2 << 20
	shards[0].Restart()
	awaitWords(t, shards[1], "no shard that stays has room")
	require.True(t, shards[1].TakesTrees())
}

func TestHandOverThatHasBegunIsFinished(t *testing.T) {
	t.Parallel()
	shards := shardtest.Start(t, clockwork.NewFakeClockAt(noon), 3)
	sendChain(shards)
	require.NoError(t, shards[2].Monitor.Depart(monitor.Stopped))
	shards[2].Stop()
	shards[2].Restart()
	awaitHandOver(t, shards[2], func() { requireWhole(t, 3, shards...) })
}
