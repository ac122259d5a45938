package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
)

// One pass expires every topic together, so a topic that has emptied shows that the others were spared.

var briefly = broker.Options{Retention: time.Minute, MaxDiskBytes: 64 * mib}

func TestRetentionSparesWhatIsStillOwed(t *testing.T) {
	h := newHarnessWith(t, briefly)
	start := h.clock.Now()
	require.NoError(t, h.retry(broker.Retry{Message: store.Message{Body: []byte("dead")}, DeadTopic: "dead"}))
	h.sendDelayed("delayed", "later", 100*24*time.Hour)
	for _, topic := range []string{"live", "unread", "nobody", "silent"} {
		h.send(sendOf(topic, "a", "b", "c"))
	}
	h.commit("fast", "live", 3)
	h.commit("slow", "live", 1)
	h.commit("gone", "silent", 1)
	live := []store.Subscribe{{Topic: "live", Group: "fast"}, {Topic: "live", Group: "slow"}, {Topic: "unread", Group: "new"}}

	h.runUntil("anything expires", func() bool { return h.Status().Messages < 13 }, live...)
	require.GreaterOrEqual(t, h.clock.Since(start), briefly.Retention)
	h.runUntil("the silent group lets go", h.emptied("silent"), live...)
	h.cutPower()
	require.Empty(t, h.read("nobody"))
	require.Equal(t, []string{"b", "c"}, h.read("live"))
	require.Equal(t, []string{"a", "b", "c"}, h.read("unread"))
	require.Equal(t, []string{"dead"}, h.read("dead"))
	require.EqualValues(t, 3, h.resume("gone", queueOf("silent")), "it goes on at the oldest that is left")

	h.restartAfter(100 * 24 * time.Hour)
	h.clock.Advance(time.Second)
	h.awaitNext("delayed", 1)
	require.Equal(t, []string{"later"}, h.read("delayed"))
}

func TestGroupsGetAGraceAfterAnAbsence(t *testing.T) {
	for name, absence := range map[string]func(*harness){
		"restart":    func(h *harness) { h.restartAfter(time.Hour); h.clock.Advance(time.Second) },
		"clock leap": func(h *harness) { h.clock.Advance(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarnessWith(t, briefly)
			h.send(sendOf("nobody", "first"))
			h.runUntil("the first grace is over", h.emptied("nobody"))
			h.send(sendOf("t", "a"))
			h.commit("g", "t", 0)
			h.send(sendOf("nobody", "second"))

			absence(h)
			h.await("retention has run", h.emptied("nobody"))
			require.Equal(t, []string{"a"}, h.read("t"))
			h.runUntil("the grace is over", h.emptied("t"))
		})
	}
}

func TestALongSilentGroupIsForgotten(t *testing.T) {
	h := newHarnessWith(t, briefly)
	h.subscribe(store.Subscribe{Topic: "t", Group: "forgotten"})
	h.restartAfter(20 * 24 * time.Hour)
	h.subscribe(store.Subscribe{Topic: "t", Group: "kept"})
	h.restartAfter(11 * 24 * time.Hour)
	h.runUntil("a group is forgotten", func() bool { return h.Status().Groups < 2 })
	h.restartAfter(0)
	_, kept := h.Selector("kept", "t")
	require.True(t, kept)
	require.Equal(t, 1, h.Status().Groups)
}

func TestAFewHeldMessagesDoNotKeepTheirSegments(t *testing.T) {
	h := newHarnessWith(t, briefly)
	stuck := store.Subscribe{Topic: "held", Group: "stuck"}
	h.subscribe(stuck)
	var bodies []string
	var positions []store.Position
	for i := range 60 {
		bodies = append(bodies, numbered(i, 100))
		positions = append(positions, h.send(sendOf("held", bodies[i])).Position)
		require.NoError(t, h.retry(broker.Retry{Message: store.Message{Body: []byte(bodies[i])}, DeadTopic: "dead"}))
		h.send(sendOf("bulk", numbered(i, 100*kib)))
	}
	require.Greater(t, len(h.segments()), 5)
	old := h.segments()[4]
	h.runUntil("the segments are gone", func() bool { return !slices.Contains(h.segments(), old) }, stuck)

	for range 2 {
		require.Equal(t, bodies, h.read("held"))
		require.Equal(t, bodies, h.read("dead"))
		for i, position := range positions {
			queue, m, err := h.Lookup(position)
			require.NoError(t, err)
			require.Equal(t, queueOf("held"), queue)
			require.Equal(t, bodies[i], string(m.Body))
			_, _, err = h.Lookup(position + 2)
			require.ErrorIs(t, err, store.ErrNoMessage, "bulk has expired")
		}
		h.cutPower()
	}

	h.commit("stuck", "held", 10)
	h.runUntil("moved messages expire", func() bool { return h.bounds("held").Min == 10 }, stuck)
	require.Equal(t, bodies[10:], h.read("held"))
	_, _, err := h.Lookup(positions[9])
	require.ErrorIs(t, err, store.ErrNoMessage)
}
