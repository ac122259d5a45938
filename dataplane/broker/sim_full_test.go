package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker/store"
)

func (n *simNode) leaveRoom(bytes int64) { n.disk.capacity = n.disk.bytesIn("broker") + bytes }

// exhaust leaves a leader's log with no room for even the smallest entry.
func (n *simNode) exhaust() {
	n.idle = true
	n.leaveRoom(simSegmentBytes - 1)
	for size := simSegmentBytes; size > 0; {
		if n.try(untracked(size)) != nil {
			size /= 2
		}
	}
	n.until("a barrier is refused", func() bool { return n.try(store.Barrier{}) != nil })
}

// measure takes the place of the chore, and lets the leader hear the result.
func (w *world) measure() {
	for range 2 {
		for _, n := range w.running() {
			w.must(n, n.broker().measureRoom())
		}
		w.wait(time.Second)
	}
}

func TestAFollowerWithAFullDiskLagsAndStillVotes(t *testing.T) {
	scenario(t, func(w *world, a, b, c *simNode) {
		b.idle = true
		b.leaveRoom(8 * simSegmentBytes)
		w.fill(a, 12)
		require.Less(t, b.status().Applied, a.status().Applied)
		a.halt()
		w.until("c is elected", func() bool { return c.status().Leader.Name == c.name })
		b.disk.capacity = 0
	})
}

func TestSendsNeedRoomOnAMajority(t *testing.T) {
	scenario(t, func(w *world, a, b, c *simNode) {
		send := func() error { return a.broker().Send(untracked(1), nil, 0) }
		b.leaveRoom(10 << 20)
		w.measure()
		require.NoError(t, send())
		c.leaveRoom(10 << 20)
		w.measure()
		require.ErrorIs(t, send(), ErrDiskFull)
		require.NoError(t, a.try(store.Commit{Group: "other", Queue: simQueues[2]}), "consuming goes on")
		b.disk.capacity = 0
		w.measure()
		require.NoError(t, send())
	})
}

func TestALeaderThatAloneIsFullHandsOver(t *testing.T) {
	scenario(t, func(w *world, a, _, _ *simNode) {
		a.leaveRoom(10 << 20)
		w.measure()
		w.measure()
		require.NoError(t, w.leader().broker().Send(untracked(1), nil, 0))
	})
}

func TestACopyWithNoRoomForBothStates(t *testing.T) {
	scenario(t, func(w *world, a, b, c *simNode) {
		w.outrun(a)
		w.fill(a, 40)
		half := b.disk.bytesIn("broker/state") / 2
		holdsOn := func(why string) {
			applied := b.status().Applied
			w.wait(10 * time.Second)
			require.Equal(t, applied, b.status().Applied, why)
			require.NotEmpty(t, b.status().Damage, why)
			require.NotEmpty(t, b.status().Waiting, why)
		}
		b.leaveRoom(half)
		b.damageSegment(2, 0.5)
		w.awaitEvent(eventDamage)
		holdsOn("the copy would not fit in any case")

		first := pathsIn(a.disk.fs, "broker/outgoing", "")
		w.wait(3 * time.Minute)
		require.NotSubset(t, pathsIn(a.disk.fs, "broker/outgoing", ""), first, "an export that nobody reads pins the leader's segments")

		c.halt()
		w.wait(2 * time.Second)
		b.leaveRoom(4<<20 + half)
		holdsOn("the leader needs it for a majority")
		c.resume()
		w.awaitEvent(eventInstalled)
	})
}
