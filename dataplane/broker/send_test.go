package broker_test

import (
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
)

func TestPipelinedSendsKeepTheirOrder(t *testing.T) {
	h := newHarness(t)
	const n = 3000 // several entries, segments and index blocks
	done := make(confirmations, n)
	var want []string
	for i := range n {
		want = append(want, numbered(i, kib))
		require.NoError(t, h.Send(sendOf("t", want[i]), done, uint64(i)))
		if i%700 == 0 {
			h.Flush()
		}
	}
	h.Flush()
	for i := range n {
		want := store.Outcome{Offset: store.Offset(i), Position: store.Position(i + 1), Count: 1}
		got := receive(t, done)
		got.FirstID = nil
		require.Equal(t, confirmation{want, uint64(i)}, got)
	}
	require.Equal(t, want, h.read("t"))
	h.cutPower()
	require.Equal(t, want, h.read("t"))
	h.restartAfter(0)
	require.Equal(t, want, h.read("t"))
	require.EqualValues(t, n, h.send(sendOf("t", "next")).Offset)
}

func TestABatchIsStoredWholeOrNotAtAll(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a"))
	require.ErrorIs(t, h.try(sendOf("t", "x", "", "z")).Refusal, broker.ErrIllegal)
	batch := sendOf("t", "b", "c", "d")
	batch.Messages[0].ID = []byte("first")
	require.Equal(t, store.Outcome{Offset: 1, Position: 2, Count: 3, FirstID: []byte("first")}, h.send(batch))
	require.Equal(t, []string{"a", "b", "c", "d"}, h.read("t"))
}

func TestAnyQueueUsesEveryQueue(t *testing.T) {
	h := newHarness(t)
	used := map[int]bool{}
	for range 40 {
		send := sendOf("t", "a", "b", "c", "d")
		send.Create.Queues, send.AnyQueue = 4, true
		used[h.send(send).Queue] = true
	}
	require.Len(t, used, 4)
}

func TestSendRefusals(t *testing.T) {
	h := newHarness(t)
	largest := strings.Repeat("x", broker.MaxBodyBytes)
	h.send(sendOf("t", largest))
	lastDue := h.clock.Now().Add(broker.MaxDelay).UnixMilli()
	one := sendOf("t", "x").Messages
	h.send(&store.Send{Topic: []byte("t"), DueAt: lastDue, Messages: one})
	for _, c := range []struct {
		name   string
		send   *store.Send
		want   error
		reason string
	}{
		{"no messages", sendOf("t"), broker.ErrIllegal, "illegal"},
		{"an empty body", sendOf("t", ""), broker.ErrIllegal, "illegal"},
		{"a large body", sendOf("t", largest+"x"), broker.ErrIllegal, "illegal"},
		{"a large batch", sendOf("t", largest, "x"), broker.ErrIllegal, "illegal"},
		{"a long delay", &store.Send{Topic: []byte("t"), DueAt: lastDue + 1, Messages: one}, broker.ErrIllegal, "illegal"},
		{"no topic", &store.Send{Topic: []byte("other"), Messages: one}, store.ErrNoTopic, "no_topic"},
		{"no queue", &store.Send{Topic: []byte("t"), Queue: 1, Messages: one}, store.ErrNoQueue, "no_queue"},
	} {
		before := h.metric("refused_writes_total", c.reason)
		require.ErrorIs(t, h.try(c.send).Refusal, c.want, c.name)
		require.Equal(t, before+1, h.metric("refused_writes_total", c.reason), c.name)
	}
	require.True(t, h.read("t")[0] == largest)
	require.Equal(t, store.Totals{Topics: 1, Messages: 1}, h.Status().Totals)
}

func TestAStalledDiskRefusesSendsBeforeCommits(t *testing.T) {
	h := newHarnessWith(t, broker.Options{Retention: time.Hour})
	h.send(sendOf("t", "first"))
	stall := make(chan struct{})
	resume := sync.OnceFunc(func() { close(stall) })
	defer resume()
	h.onLog(errorfs.OpFileSyncData, func() error { <-stall; return nil })

	done, send, taken := make(confirmations, 100), sendOf("t", numbered(0, mib)), 0
	for ; taken < cap(done) && h.Send(send, done, 0) == nil; taken++ {
		h.Flush()
	}
	require.Equal(t, 48, taken)
	require.ErrorIs(t, h.Send(send, done, 0), broker.ErrBusy)
	require.NoError(t, h.Commit(store.Commit{Group: "g", Queue: queueOf("t"), Offset: 1}, done, 0))
	require.Equal(t, []string{"first"}, h.read("t"), "only what is durable is served")
	require.Empty(t, done)

	resume()
	h.Flush()
	for range taken + 1 {
		require.NoError(t, receive(t, done).Refusal)
	}
	h.send(send)
}

func TestDrainAnswersEverySendAndRefusesMore(t *testing.T) {
	h := newHarness(t)
	done := make(confirmations, 1)
	require.NoError(t, h.Send(sendOf("t", "a"), done, 0))
	h.Drain()
	require.Len(t, done, 1)
	require.NoError(t, (<-done).Refusal)
	require.ErrorIs(t, h.try(sendOf("t", "b")).Refusal, broker.ErrStopping)
	h.restartAfter(0)
	require.Equal(t, []string{"a"}, h.read("t"))
}

func TestLookupByPosition(t *testing.T) {
	h := newHarness(t)
	full := store.Message{
		ID: []byte("id"), Tags: store.Tags{}.Append([]byte("tag")), Properties: store.Properties{}.Append([]byte("k"), []byte("v")),
		Body: []byte("body"), Compression: store.Zstd, Flag: -1, Failures: 2, BornAt: 3, BornHost: netip.MustParseAddrPort("[2001:db8::1]:4"),
	}
	h.send(&store.Send{Topic: []byte("full"), Queue: 2, Create: store.TopicSpec{Queues: 3}, Messages: []store.Message{full}})
	const n = 1200 // several blocks of positions
	for i := range n {
		h.send(sendOf("t"+strconv.Itoa(i%3), strconv.Itoa(i)))
	}
	delayed := h.sendDelayed("t0", "later", time.Hour)

	for range 2 { // from memory, and then from the checkpoint
		queue, m, err := h.Lookup(1)
		require.NoError(t, err)
		require.Equal(t, store.QueueName{Topic: "full", Queue: 2}, queue)
		require.Equal(t, store.Stored{Message: full, Position: 1, StoredAt: h.clock.Now().UnixMilli()}, m)
		for i := range n {
			queue, m, err := h.Lookup(store.Position(i + 2))
			require.NoError(t, err)
			require.Equal(t, "t"+strconv.Itoa(i%3), queue.Topic)
			require.Equal(t, strconv.Itoa(i), string(m.Body))
		}
		for _, position := range []store.Position{0, delayed.Position, delayed.Position + 1, 1<<64 - 2, 1<<64 - 1} {
			_, _, err := h.Lookup(position)
			require.ErrorIs(t, err, store.ErrNoMessage, position)
		}
		h.restartAfter(0)
	}
}

func TestOffsetAt(t *testing.T) {
	h := newHarness(t)
	start := h.clock.Now().UnixMilli()
	h.send(sendOf("t", "a", "b"))
	h.restartAfter(time.Second)
	h.send(sendOf("t", "c"))
	for after, want := range map[int64]store.Offset{-1: 0, 0: 0, 1: 2, 1000: 2, 1001: 3} {
		got, err := h.OffsetAt(queueOf("t"), start+after)
		require.NoError(t, err)
		require.Equal(t, want, got, after)
	}
}

func (h *harness) sendDelayed(topic, body string, delay time.Duration) store.Outcome {
	send := sendOf(topic, body)
	send.DueAt = h.clock.Now().Add(delay).UnixMilli()
	return h.send(send)
}

func (h *harness) awaitNext(topic string, next store.Offset) {
	h.t.Helper()
	h.await("the timers have fired", func() bool { return h.bounds(topic).Next >= next })
}

func TestDelaysAreNeverEarlyAndFireOnce(t *testing.T) {
	h := newHarness(t)
	// Timers fire in order, so each one that comes shows that the broker has looked at the next.
	h.sendDelayed("t", "third", 20*time.Second)
	h.sendDelayed("t", "second", 10*time.Second+time.Millisecond)
	h.sendDelayed("t", "first", 10*time.Second)
	h.sendDelayed("t", "past", -time.Second)
	require.Equal(t, []string{"past"}, h.read("t"))

	waiting := h.park(pullOf("t", 1), time.Minute)
	h.clock.Advance(10 * time.Second)
	require.Equal(t, []string{"first"}, receive(t, waiting).bodies)

	h.cutPower()
	h.clock.Advance(time.Second)
	h.awaitNext("t", 3)
	require.Equal(t, []string{"past", "first", "second"}, h.read("t"))

	h.restartAfter(time.Minute)
	h.clock.Advance(time.Second)
	h.awaitNext("t", 4)
	require.Equal(t, []string{"past", "first", "second", "third"}, h.read("t"))
}

func TestRetriesEndAsADeadLetter(t *testing.T) {
	h := newHarness(t)
	r := broker.Retry{Message: store.Message{Body: []byte("poison")}, Topic: "retry", DeadTopic: "dead", Delay: time.Second, MaxFailures: 2}
	for failures := range r.MaxFailures {
		require.NoError(t, h.retry(r))
		require.EqualValues(t, failures, h.bounds("retry").Next, "the copy waits")
		h.clock.Advance(r.Delay)
		h.awaitNext("retry", store.Offset(failures+1))
		_, m, err := h.Lookup(store.Position(2 * (failures + 1))) // a delayed message takes two positions
		require.NoError(t, err)
		require.Equal(t, failures+1, m.Failures)
		r.Message = m.Message
	}
	require.NoError(t, h.retry(r))
	require.Equal(t, []string{"poison"}, h.read("dead"))
	require.Len(t, h.read("retry"), 2)
}
