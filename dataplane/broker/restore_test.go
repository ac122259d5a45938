package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/env"
)

// backUp returns the disk as a power cut would leave it now.
func (h *harness) backUp() *vfs.MemFS { return h.disk.CrashClone(vfs.CrashCloneCfg{}) }

func (h *harness) restore(backup *vfs.MemFS) {
	require.NoError(h.t, h.stop())
	h.clock.Advance(time.Second)
	h.disk = backup.CrashClone(vfs.CrashCloneCfg{})
	_, err := broker.Restore(env.Env{Clock: h.clock, FS: h.disk}, "broker")
	require.NoError(h.t, err)
	h.disk = h.backUp()
	h.start()
}

// readFrom follows a queue as a consumer would.
func (h *harness) readFrom(topic string, offset store.Offset) (bodies []string) {
	for {
		a := h.pull(pullOf(topic, offset))
		require.NoError(h.t, a.err)
		if a.next == offset {
			return bodies
		}
		bodies, offset = append(bodies, a.bodies...), a.next
	}
}

func TestAConsumerThatOutlivesTheOriginalSkipsNothing(t *testing.T) {
	h := newHarness(t)
	kept := h.send(sendOf("t", "a", "b"))
	h.commit("reader", "t", 1)
	backup, group := h.backUp(), h.GroupID()

	// The second restore must also clear what the first one's group has given out.
	for range 2 {
		lost := h.send(sendOf("t", "lost", "lost too"))
		lostTopic := h.send(sendOf("later", "lost", "lost too"))
		h.restore(backup)
		require.NotEqual(t, group, h.GroupID())
		group = h.GroupID()

		fresh := h.send(sendOf("t", "c", "d"))
		h.send(sendOf("later", "e"))
		require.Greater(t, fresh.Position, lostTopic.Position+2)
		require.Equal(t, []string{"c", "d"}, h.readFrom("t", lost.Offset+2))
		require.Equal(t, []string{"e"}, h.readFrom("later", lostTopic.Offset+2))
		require.Equal(t, []string{"b", "c", "d"}, h.readFrom("t", h.resume("reader", queueOf("t"))))

		_, _, err := h.Lookup(lost.Position)
		require.ErrorIs(t, err, store.ErrNoMessage)
		for position, body := range map[store.Position]string{kept.Position: "a", fresh.Position: "c"} {
			_, m, err := h.Lookup(position)
			require.NoError(t, err)
			require.Equal(t, body, string(m.Body))
		}
	}
}

func TestAGapIsNoMessages(t *testing.T) {
	h := newHarnessWith(t, briefly)
	h.send(sendOf("t", "a", "b"))
	h.commit("reader", "t", 1)
	h.expectLease(wantOf("c", -1, 1), 0, "a")
	h.restore(h.backUp())
	h.restore(h.backUp())
	restoredAt := h.clock.Now()
	first := h.send(sendOf("t", "c"))
	h.restore(h.backUp())
	h.send(sendOf("t", "d"))

	require.EqualValues(t, 4, h.Status().Messages)
	for group, lag := range map[string]int64{"reader": 3, "g": 4} {
		progress, err := h.Progress(group)
		require.NoError(t, err)
		require.Equal(t, lag, progress[0].Lag, group)
	}
	offset, err := h.OffsetAt(queueOf("t"), restoredAt.UnixMilli())
	require.NoError(t, err)
	require.Equal(t, first.Offset, offset)
	_, err = h.Seat().Digest(t.Context())
	require.NoError(t, err)
	h.expectLease(wantOf("c", 0, 9), 1, "b", "c", "d")
	h.ackRange("c", 0, 3)

	for i := range 30 {
		h.send(sendOf("bulk", numbered(i, 100*kib)))
	}
	reader, oldest := store.Subscribe{Topic: "t", Group: "reader"}, h.segments()[0]
	h.runUntil("what is held has been moved", func() bool { return !slices.Contains(h.segments(), oldest) }, reader)
	require.Equal(t, []string{"b", "c", "d"}, h.readFrom("t", 1))
	h.commit("reader", "t", 77)
	h.runUntil("the gap has expired", func() bool { return h.bounds("t").Min == first.Offset }, reader)
	h.cutPower()
	require.Equal(t, []string{"c", "d"}, h.read("t"))
}

func TestAGroupAtAGapWaitsForWhatFollowsIt(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a"))
	h.commit("reader", "t", 1)
	h.restore(h.backUp())
	require.Zero(t, h.progress("reader").WaitingSince)
	h.send(sendOf("t", "b"))
	require.Equal(t, h.clock.Now().UnixMilli(), h.progress("reader").WaitingSince)
}

func TestAYoungQueueIsStillYoungAfterARestore(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a"))
	h.restore(h.backUp())
	h.send(sendOf("t", "b"))
	require.Equal(t, []string{"a", "b"}, h.readFrom("t", h.resume("unheard of", queueOf("t"))))
	h.subscribe(store.Subscribe{Topic: "t", Group: "new", Start: store.StartLatest})
	require.Equal(t, []string{"a", "b"}, h.readFrom("t", h.resume("new", queueOf("t"))))
}

func TestAGroupOfAClusterKeepsItsStartInARestore(t *testing.T) {
	h := newHarness(t)
	require.NoError(t, h.Enrol(catalogue.Group{ID: h.GroupID(), Name: "a", State: catalogue.Active, Retention: time.Hour}))
	h.send(sendOf("t", "before"))
	h.clock.Advance(time.Second)
	h.subscribe(store.Subscribe{Topic: "t", Group: "g", Start: store.StartEnd})
	h.send(sendOf("t", "after"))
	h.restore(h.backUp())
	h.expectLease(wantOf("c", -1, 9), 0, "after")
}
