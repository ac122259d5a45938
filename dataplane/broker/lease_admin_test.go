package broker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
)

func (h *harness) setPaused(paused bool) {
	require.NoError(h.t, h.PutGroups(store.PutGroup{Name: "g", Settings: catalogue.ConsumerSettings{Paused: paused}}))
}

func (h *harness) progress(group string) broker.Progress {
	all, err := h.Progress(group, "t")
	require.NoError(h.t, err)
	require.Len(h.t, all, 1)
	return all[0]
}

func TestAPausedGroupThatKeepsAskingMissesNothing(t *testing.T) {
	for name, consumer := range map[string]string{"timed": "", "named": "c"} {
		t.Run(name, func(t *testing.T) {
			h := newHarnessWith(t, briefly)
			w := wantOf(consumer, -1, 9)
			w.Start = store.StartEnd
			ask := func() { require.Empty(t, receive(t, h.startLease(w, 0)).bodies) }
			h.send(sendOf("t", "before"))
			h.setPaused(true)
			ask()
			h.send(sendOf("t", "a"))
			h.send(sendOf("unwanted", "b"))
			until := h.clock.Now().Add(3 * briefly.Retention)
			h.runUntil("the retention time is long over", func() bool { ask(); return h.clock.Now().After(until) && h.emptied("unwanted")() })
			h.setPaused(false)
			h.expectLease(w, 0, "a")
		})
	}
}

func TestWhatIsConsumedByOffsetIsNoLongerLeased(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a", "b", "c", "d"))
	h.expectLease(wantOf("", 0, 1), 0, "a")
	h.expectLease(wantOf("c", -1, 2), 0, "b", "c")
	h.commit("g", "t", 2)
	h.cutPower()
	require.EqualValues(t, 2, h.progress("g").Lag)
	h.expectLease(wantOf("other", -1, 9), 0, "c", "d")
	h.commit("g", "t", 4)
	remains, err := h.Remains()
	require.NoError(t, err)
	require.Zero(t, remains.Unconsumed, "the broker group could never be drained")
}

func TestAMessageThatIsGivenBackWakesAWaitingMember(t *testing.T) {
	h := newHarness(t)
	h.lease(wantTags("a"))
	h.lease(wantTags("b"))
	h.sendTagged("a", "b")
	giveBack := func(d delivery) {
		extend := store.Extend{Topic: "t", Group: "g", Place: d.places[0], LeasedAt: h.clock.Now().UnixMilli()}
		require.NoError(t, h.settle(func(c broker.Confirmer) error { return h.Extend(extend, c, 0) }).Refusal)
	}
	a, b := h.lease(wantTags("a")), h.lease(wantTags("b"))
	giveBack(a) // which stays first among the free, since its member has gone
	waiting := h.startLease(wantTags("b"), time.Minute)
	h.lease(wantTags("b"))
	giveBack(b)
	require.Equal(t, []string{"b"}, receive(t, waiting).bodies)
}

func TestAQMQBroadcastGroupGoesByItsWholeName(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a"))
	for _, group := range []string{"host@@1", "host@@2", "host@member", "team@prod"} {
		w := wantOf(group, -1, 1)
		w.Group = group
		h.lease(w)
	}
	require.Equal(t, []string{"host", "host@@1", "host@@2", "team"}, h.Groups())
	require.EqualValues(t, 1, h.progress("host@@1").Lag)
	for _, group := range []string{"host", "host@@1", "team@prod"} {
		require.NoError(t, h.DeleteGroup(group, true))
	}
	require.Equal(t, []string{"host@@2"}, h.Groups())
}
