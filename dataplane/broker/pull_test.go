package broker_test

import (
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
)

// tagged gives each message its body for a tag.
func tagged(topic string, tags ...string) *store.Send {
	send := sendOf(topic, tags...)
	for i, m := range send.Messages {
		send.Messages[i].Tags = m.Tags.Append(m.Body)
	}
	return send
}

func TestPullLimits(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("small", slices.Repeat([]string{"x"}, 5000)...))
	h.send(sendOf("large", slices.Repeat([]string{numbered(0, 400*kib)}, 4)...))
	for _, c := range []struct {
		topic                       string
		maxMessages, maxBytes, want int
	}{
		{"small", 32, mib, 32},
		{"small", 0, mib, 1},
		{"small", 1 << 30, mib, broker.MaxPullMessages},
		{"large", 32, 1, 1},
		{"large", 32, gib, 2},
	} {
		p := pullOf(c.topic, 0)
		p.MaxMessages, p.MaxBytes = c.maxMessages, c.maxBytes
		a := h.pull(p)
		require.Len(t, a.bodies, c.want, c)
		require.EqualValues(t, c.want, a.next, c)
	}
}

func TestAPullOutsideTheQueueDoesNotWait(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a", "b"))
	for from, want := range map[store.QueueName]error{{Topic: "other"}: store.ErrNoTopic, {Topic: "t", Queue: 1}: store.ErrNoQueue, {Topic: "t", Queue: -1}: store.ErrNoQueue} {
		require.ErrorIs(t, h.pull(broker.Pull{Query: store.Query{From: from}, Wait: time.Minute}).err, want)
	}
	for offset, nearest := range map[store.Offset]store.Offset{-1: 0, 3: 2} {
		p := pullOf("t", offset)
		p.Wait = time.Minute
		require.Equal(t, answer{next: nearest}, h.pull(p))
	}
}

func TestTagFiltersAreExact(t *testing.T) {
	h := newHarness(t)
	var tags []string
	for i := range 2000 { // more tags than the index can tell apart
		tags = append(tags, "标签"+strconv.Itoa(i))
	}
	h.send(tagged("t", tags...))
	h.send(sendOf("t", "untagged"))
	p := pullOf("t", 0)
	p.Filter = store.AnyTag(tags[1500], tags[7])
	require.Equal(t, answer{bodies: []string{tags[7], tags[1500]}, next: 2001}, h.pull(p))

	p.Filter, p.Wait = store.AnyTag("absent"), time.Minute
	require.Equal(t, answer{next: 2001}, h.pull(p), "a consumer that is behind hears how far the filter got")
}

func TestALongPollWakesOnlyForWhatItWants(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "old"))
	p := pullOf("t", 1)
	forAll := h.park(p, time.Minute)
	p.Filter = store.AnyTag("b")
	forB := h.park(p, time.Minute)
	p.Filter = store.AnyTag("c")
	forC := h.park(p, time.Minute)

	h.send(sendOf("elsewhere", "x"))
	h.send(tagged("t", "a"))
	require.Equal(t, answer{bodies: []string{"a"}, next: 2}, receive(t, forAll))
	h.send(tagged("t", "b"))
	require.Equal(t, answer{bodies: []string{"b"}, next: 3}, receive(t, forB))
	h.clock.Advance(time.Minute)
	require.Equal(t, answer{next: 3}, receive(t, forC))
}

func TestALongPollEndsWithItsWait(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "old"))
	short, long := h.park(pullOf("t", 1), 15*time.Second), h.park(pullOf("t", 1), time.Hour)
	h.clock.Advance(15 * time.Second)
	require.Equal(t, answer{next: 1}, receive(t, short))
	require.Empty(t, long)
	h.clock.Advance(broker.MaxPullWait - 15*time.Second)
	require.Equal(t, answer{next: 1}, receive(t, long))
	h.await("no pull is left", func() bool { return h.metric("pulls", "") == 0 })
}

// The clock stands still, so a wake-up that is lost in the race hangs the test.
func TestNoWakeUpIsLost(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "first"))
	for offset := store.Offset(1); offset < 2000; offset++ {
		p := pullOf("t", offset)
		p.Wait = time.Minute
		require.NoError(t, h.Send(sendOf("t", "x"), make(confirmations, 1), 0))
		h.Flush()
		require.Equal(t, offset+1, receive(t, h.startPull(p, nil)).next)
	}
}

func TestACongestedConsumerWaitsAlone(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a"))
	var relieved atomic.Bool
	slow := h.startPull(pullOf("t", 0), func() bool { return !relieved.Load() })
	require.Equal(t, []string{"a"}, h.read("t"))
	require.Empty(t, slow)
	relieved.Store(true)
	h.runUntil("the pull is answered", func() bool { return len(slow) > 0 })
	require.Equal(t, []string{"a"}, (<-slow).bodies)
}

func TestAStuckGroupDoesNotHoldUpAnother(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a"))
	stall := make(chan struct{})
	resume := sync.OnceFunc(func() { close(stall) })
	defer resume()
	greedy := pullOf("t", 0)
	greedy.Group = "greedy"
	var stuck []<-chan answer
	for range 100 * runtime.GOMAXPROCS(0) { // far more than there are workers
		stuck = append(stuck, h.startPull(greedy, func() bool { <-stall; return false }))
	}
	require.Equal(t, []string{"a"}, h.read("t"))
	resume()
	for _, answers := range stuck {
		require.Equal(t, []string{"a"}, receive(t, answers).bodies)
	}
}

func TestOneGroupsPullsAreBounded(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a"))
	const limit = 10_000
	p := pullOf("t", 1)
	p.Group, p.Wait, p.Receiver = "greedy", time.Minute, receiver{answers: make(chan answer, limit)}
	for range limit {
		require.NoError(t, h.Pull(p))
	}
	require.ErrorIs(t, h.Pull(p), broker.ErrTooManyPulls)
	require.EqualValues(t, 1, h.metric("refused_pulls_total", ""))
	require.Equal(t, []string{"a"}, h.read("t"))
}

func TestDrainAnswersEveryPull(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a"))
	congested := h.startPull(pullOf("t", 0), func() bool { return true })
	parked := h.park(pullOf("t", 1), time.Minute)
	h.Drain()
	for name, answers := range map[string]<-chan answer{"parked": parked, "congested": congested} {
		require.Len(t, answers, 1, name)
		require.ErrorIs(t, (<-answers).err, broker.ErrStopping, name)
	}
	require.ErrorIs(t, h.Pull(pullOf("t", 0)), broker.ErrStopping)
}

func TestABacklogIsReadInShortAnswersWhileAnotherGroupKeepsUp(t *testing.T) {
	h := newHarness(t)
	for i := range 20 {
		h.send(sendOf("old", numbered(i, 100*kib)))
	}
	h.clock.Advance(time.Minute)
	answerSize := func() int { return len(h.pull(pullOf("old", 0)).bodies) }
	require.Equal(t, 10, answerSize())

	h.send(sendOf("new", "a"))
	live := pullOf("new", 0)
	live.Group = "live"
	h.pull(live)
	h.await("the answers are short", func() bool { return answerSize() == 1 })
	h.clock.Advance(time.Minute)
	require.Equal(t, 10, answerSize())
}
