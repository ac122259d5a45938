package broker_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
)

// delivery is a store.Delivery, copied.
type delivery struct {
	first  store.Sequence
	bodies []string
	places []store.Place
	err    error
}

type leaseReceiver struct {
	answers chan delivery
	gone    bool
}

func (leaseReceiver) Congested() bool { return false }
func (r leaseReceiver) Gone() bool    { return r.gone }

func (r leaseReceiver) Receive(d *store.Delivery, err error) {
	got := delivery{err: err}
	for i := 0; err == nil && i < len(d.Messages); i++ {
		got.first, got.bodies, got.places = d.First, append(got.bodies, string(d.Messages[i].Body)), append(got.places, d.Messages[i].Place())
	}
	r.answers <- got
}

// wantOf is by group g on topic t. Without a consumer's name, the lease lasts a minute.
func wantOf(consumer string, last store.Sequence, count int) store.Want {
	return store.Want{Topic: "t", Group: "g", Start: store.StartEarliest, Consumer: consumer, Last: last, MaxMessages: count, MaxBytes: mib, HoldMillis: 60_000}
}

func wantTags(tags ...string) store.Want {
	w := wantOf("", 0, 100)
	w.Filter = store.AnyTag(tags...)
	return w
}

func (h *harness) startLease(w store.Want, wait time.Duration) <-chan delivery {
	answers := make(chan delivery, 1)
	require.NoError(h.t, h.Lease(broker.Lease{Want: w, Wait: wait, Receiver: leaseReceiver{answers: answers}}))
	return answers
}

func (h *harness) lease(w store.Want) delivery {
	h.t.Helper()
	d := receive(h.t, h.startLease(w, 0))
	require.NoError(h.t, d.err)
	return d
}

func (h *harness) expectLease(w store.Want, first store.Sequence, bodies ...string) {
	h.t.Helper()
	d := h.lease(w)
	require.Equal(h.t, bodies, d.bodies)
	require.Equal(h.t, first, d.first)
}

func (h *harness) ack(d delivery) {
	acks := store.Acks{{Topic: "t", Group: "g", Places: d.places}}
	require.NoError(h.t, h.settle(func(c broker.Confirmer) error { return h.Ack(acks, c, 0) }).Refusal)
}

func (h *harness) ackRange(consumer string, first, last store.Sequence) {
	ack := store.AckRange{Topic: "t", Group: "g", Consumer: consumer, First: first, Last: last}
	require.NoError(h.t, h.settle(func(c broker.Confirmer) error { return h.AckRange(ack, c, 0) }).Refusal)
}

// sendTagged uses each tag as the body too.
func (h *harness) sendTagged(tags ...string) {
	send := sendOf("t", tags...)
	for i, tag := range tags {
		send.Messages[i].Tags = store.Tags{}.Append([]byte(tag))
	}
	h.send(send)
}

func TestPullSequences(t *testing.T) {
	// Each script starts with consumer c holding a, b and c as numbers 0 to 2, and d and e in the queue.
	for name, script := range map[string]func(*harness){
		"numbers run on": func(h *harness) { h.expectLease(wantOf("c", 2, 9), 3, "d", "e") },
		"a lost reply is sent again under its numbers, and nothing new with it": func(h *harness) {
			h.expectLease(wantOf("c", 0, 9), 1, "b", "c")
		},
		"a restarted process gets what it had not acked": func(h *harness) {
			h.ackRange("c", 0, 0)
			h.cutPower()
			h.expectLease(wantOf("c", -1, 1), 1, "b")
			h.expectLease(wantOf("c", 1, 9), 2, "c")
		},
		"numbers from a lost state are continued": func(h *harness) {
			h.expectLease(wantOf("c", 1000, 9), 1001, "d", "e")
			h.expectLease(wantOf("c", 1002, 9), 1003, "a", "b", "c")
		},
		"an ack past a hole frees the hole": func(h *harness) {
			h.ackRange("c", 2, 2)
			h.expectLease(wantOf("other", -1, 9), 0, "a", "b", "d", "e")
		},
		"senseless acks confirm nothing": func(h *harness) {
			for _, r := range [][2]store.Sequence{{-1, -1}, {1000, 2}, {3, 4}, {-5, 2}} {
				h.ackRange("c", r[0], r[1])
			}
			h.ackRange("stranger", 0, 2)
			h.expectLease(wantOf("c", -1, 9), 0, "a", "b", "c")
		},
		"an ack beyond the last number confirms nothing later": func(h *harness) {
			h.ackRange("c", 0, 99)
			h.ackRange("c", 0, 99)
			h.expectLease(wantOf("c", 2, 1), 3, "d")
			h.expectLease(wantOf("c", -1, 9), 3, "d")
			require.EqualValues(h.t, 3, h.resume("g", queueOf("t")))
		},
		"a silent consumer's messages go to another, and its numbers stay used": func(h *harness) {
			h.expectLease(wantOf("other", -1, 9), 0, "d", "e")
			h.ackRange("other", 0, 1)
			start := h.clock.Now()
			var got delivery
			h.runUntil("they come", func() bool { got = h.lease(wantOf("other", 1, 2)); return got.bodies != nil })
			require.GreaterOrEqual(h.t, h.clock.Since(start), broker.DefaultConsumerTimeout)
			require.Equal(h.t, []string{"a", "b"}, got.bodies)
			h.ackRange("c", 0, 2)
			h.expectLease(wantOf("c", -1, 9), 3, "c")
		},
		"a consumer that is heard keeps its messages": func(h *harness) {
			h.expectLease(wantOf("silent", -1, 1), 0, "d")
			h.runUntil("the other is evicted", func() bool {
				h.Renew("t", "g", "c")
				return h.Consumers("t", "g")[1].Unacked == 0
			})
			h.expectLease(wantOf("other", -1, 9), 0, "d", "e")
		},
		"a restart gives everybody a fresh lease": func(h *harness) {
			h.restartAfter(10 * time.Minute)
			start := h.clock.Now()
			h.runUntil("it is evicted", func() bool { return h.Consumers("t", "g")[0].Unacked == 0 })
			require.GreaterOrEqual(h.t, h.clock.Since(start), broker.DefaultConsumerTimeout)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.send(sendOf("t", "a", "b", "c", "d", "e"))
			h.expectLease(wantOf("c", -1, 3), 0, "a", "b", "c")
			script(h)
		})
	}
}

func TestEveryWaitingConsumerGetsWork(t *testing.T) {
	h := newHarness(t)
	var waiting []<-chan delivery
	for i := range 200 {
		waiting = append(waiting, h.startLease(wantOf(strconv.Itoa(i), -1, 50), time.Minute))
	}
	h.await("all are known", func() bool { return len(h.Consumers("t", "g")) == len(waiting) })
	for i, answers := range waiting {
		h.send(sendOf("t", strconv.Itoa(i)))
		require.Equal(t, []string{strconv.Itoa(i)}, receive(t, answers).bodies, "the longest waiting is first")
	}
}

func TestAWaitingLeaseEnds(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a"))
	h.expectLease(wantOf("", 0, 1), 0, "a")

	brief, long := h.startLease(wantOf("", 0, 1), 10*time.Second), h.startLease(wantOf("", 0, 1), time.Minute)
	h.lease(wantOf("", 0, 1))
	h.clock.Advance(10 * time.Second)
	require.Equal(t, delivery{}, receive(t, brief), "at its time")
	h.Settle()
	require.Equal(t, delivery{}, receive(t, long), "when the broker settles")

	next := h.startLease(wantOf("", 0, 1), time.Minute)
	h.runUntil("the first lease has run out", func() bool { return len(next) > 0 })
	require.Equal(t, []string{"a"}, receive(t, next).bodies)

	last := h.startLease(wantOf("", 0, 1), time.Minute)
	h.lease(wantOf("", 0, 1))
	h.Drain()
	require.ErrorIs(t, receive(t, last).err, broker.ErrStopping)
}

func TestNoMessageIsWastedOnAClosedConnection(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a"))
	gone := leaseReceiver{answers: make(chan delivery, 1), gone: true}
	require.NoError(t, h.Lease(broker.Lease{Want: wantOf("", 0, 1), Wait: time.Minute, Receiver: gone}))
	require.Empty(t, receive(t, gone.answers).bodies)
	h.expectLease(wantOf("", 0, 1), 0, "a")
}

func TestAGroupCanBeginAtTheEnd(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "old"))
	w := wantOf("c", -1, 9)
	w.Start = store.StartEnd
	h.expectLease(w, 0)
	h.cutPower()
	h.send(sendOf("t", "new"))
	h.expectLease(w, 0, "new")
}

func TestMembersWithDifferentFiltersLoseAndRepeatNothing(t *testing.T) {
	h := newHarness(t)
	ab, bc := wantTags("a", "b"), wantTags("b", "c")
	h.expectLease(ab, 0)
	h.expectLease(bc, 0)
	h.sendTagged("a", "b", "c", "d")
	first := h.lease(ab)
	require.Equal(t, []string{"a", "b"}, first.bodies)
	h.cutPower()
	require.Zero(t, h.resume("g", queueOf("t")))
	second := h.lease(bc)
	require.Equal(t, []string{"c"}, second.bodies)
	h.ack(second)

	h.clock.Advance(time.Minute)
	second = h.lease(bc)
	require.Equal(t, []string{"b"}, second.bodies, "what comes back goes to any member that wants it")
	h.ack(first)
	require.EqualValues(t, 4, h.resume("g", queueOf("t")))
}

func TestAnAbandonedFilterHoldsOnlyWhatNoOtherWants(t *testing.T) {
	h := newHarnessWith(t, briefly)
	h.expectLease(wantTags("a"), 0)
	h.sendTagged("a", "b")
	h.ack(h.lease(wantTags("a", "b")))
	require.EqualValues(t, 2, h.resume("g", queueOf("t")), "a wider filter stands in for it")

	h.sendTagged("a", "b", "a")
	h.expectLease(wantOf("", 0, 1), 0, "a")
	h.ack(h.lease(wantTags("b")))
	require.EqualValues(t, 2, h.resume("g", queueOf("t")))
	h.runUntil("it is forgotten like a silent group", func() bool { h.lease(wantTags("b")); return h.resume("g", queueOf("t")) == 5 })
}

func TestAStuckConsumerDoesNotKeepTheLog(t *testing.T) {
	h := newHarnessWith(t, briefly)
	h.send(sendOf("t", "first", "second"))
	h.expectLease(wantOf("stuck", -1, 2), 0, "first", "second")
	for i := range 60 {
		h.send(sendOf("t", numbered(i, 100*kib)))
		h.ack(h.lease(wantOf("", 0, 1)))
	}
	old := h.segments()[4]
	h.runUntil("the segments are gone", func() bool {
		h.ackRange("stuck", -1, -1)
		return !slices.Contains(h.segments(), old) && h.emptied("t")()
	})
	remains, err := h.Remains()
	require.NoError(t, err)
	require.EqualValues(t, 2, remains.Unconsumed)

	h.cutPower()
	h.expectLease(wantOf("stuck", -1, 9), 0, "first", "second")
	h.ackRange("stuck", 0, 1)
	remains, err = h.Remains()
	require.NoError(t, err)
	require.Zero(t, remains.Unconsumed)
}

func TestLongGoneConsumersAndBroadcastGroupsAreForgotten(t *testing.T) {
	h := newHarnessWith(t, briefly)
	broadcast := wantOf("pod", -1, 1)
	broadcast.Group, broadcast.Broadcast = "pod", true
	h.expectLease(broadcast, 0)
	h.expectLease(wantOf("gone", -1, 1), 0)
	h.runUntil("they are", func() bool {
		h.lease(wantOf("live", -1, 1))
		return h.Status().Groups == 1 && len(h.Consumers("t", "g")) == 1
	})
	h.restartAfter(0)
	require.Equal(t, "live", h.Consumers("t", "g")[0].Name)
	h.send(sendOf("t", "a"))
	h.expectLease(wantOf("gone", 41, 1), 42, "a")
}

func TestAGroupThatNeverAcksStopsAtTheLimit(t *testing.T) {
	h := newHarnessWith(t, broker.Options{Retention: time.Hour})
	for range store.MaxLeases/10_000 + 1 {
		h.send(sendOf("t", slices.Repeat([]string{"x"}, 10_000)...))
	}
	var last delivery
	leased := 0
	for d := h.lease(wantOf("", 0, 4096)); d.bodies != nil; d = h.lease(wantOf("", 0, 4096)) {
		last, leased = d, leased+len(d.bodies)
	}
	require.Equal(t, store.MaxLeases, leased)
	waiting := h.startLease(wantOf("", 0, 4096), time.Minute)
	h.ack(last)
	require.Len(t, receive(t, waiting).bodies, len(last.bodies))
}

func TestFiltersHaveALimit(t *testing.T) {
	h := newHarness(t)
	for i := range store.MaxLanes {
		h.lease(wantTags(strconv.Itoa(i)))
	}
	require.ErrorIs(t, receive(t, h.startLease(wantTags("more"), 0)).err, store.ErrTooManyFilters)
}

func TestDeadLettersGoAgainOnce(t *testing.T) {
	h := newHarness(t)
	for _, body := range []string{"a", "b", "c"} {
		require.NoError(t, h.retry(broker.Retry{Message: store.Message{Body: []byte(body), Failures: 7}, DeadTopic: "dead"}))
	}
	listed := func() (bodies []string) {
		letters, err := h.DeadLetters("dead", 0, 10)
		require.NoError(t, err)
		for _, m := range letters {
			bodies = append(bodies, string(m.Body))
		}
		return bodies
	}
	moved, err := h.SendAgain("dead", "retry", []store.Offset{1, 1, 9})
	require.ErrorIs(t, err, store.ErrNoDeadLetter)
	require.Equal(t, 1, moved)
	h.restartAfter(0)
	require.Equal(t, []string{"a", "c"}, listed())

	moved, err = h.SendAgain("dead", "retry", []store.Offset{0})
	require.NoError(t, err)
	require.Equal(t, 1, moved)
	h.cutPower()
	require.Equal(t, []string{"c"}, listed())
	require.Equal(t, store.Bounds{Min: 2, Next: 3}, h.bounds("dead"))
	require.Equal(t, []string{"b", "a"}, h.read("retry"))

	_, err = h.DeadLetters("retry", 0, 10)
	require.ErrorIs(t, err, store.ErrNoDeadLetter)
}
