package broker

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// tear kills a server and damages its last commit, which then looks as if it had never been synced.
func (n *simNode) tear() {
	n.kill()
	n.damageSegment(0, 0.9999)
}

func TestAMemberThatLostAConfirmedCommitDoesNotVote(t *testing.T) {
	scenario(t, func(w *world, a, b, c *simNode) {
		c.halt()
		w.put(a)
		a.kill()
		b.tear()
		b.resume()
		c.resume()
		w.staysLeaderless() // c would win, without the message
		require.Equal(t, peer.Torn, b.status().Loss)
	})
}

func TestAStoppingMemberDoesNotPassForAnEmptyOne(t *testing.T) {
	scenario(t, func(w *world, a, b, c *simNode) {
		c.halt()
		w.put(a)
		b.tear()
		seat := a.host.seat
		last := seat.Status().Last
		a.halt()
		require.Equal(t, last, seat.Status().Last, "its peer port may still answer, and b would take c's log for the longest")
	})
}

func TestALogThatEndsBeforeItsCheckpointSaysNothingOfWhatWasConfirmed(t *testing.T) {
	scenario(t, func(w *world, a, b, c *simNode) {
		c.halt()
		path := b.disk.segments()[0]
		old := readWhole(b.disk.fs, path)
		w.put(a)
		w.wait(time.Second)
		a.halt()
		b.halt()
		require.False(t, bytes.Equal(old, readWhole(b.disk.fs, path)))
		overwrite(b.disk.fs, path, 0, old) // the disk has dropped writes that it had synced
		b.resume()
		c.resume()
		w.staysLeaderless()
	})
}

func TestMembersThatAreAllTornKeepWhatSurvivesOnAny(t *testing.T) {
	scenario(t, func(w *world, a, b, c *simNode) {
		c.isolate(true)
		w.put(a)
		b.tear() // of the confirmed message
		c.tear()
		w.ledger.send(a, simQueues[2], 1, 0)
		w.step()
		a.tear() // of one that was never confirmed
		c.isolate(false)
		b.resume()
		c.resume()
		w.staysLeaderless()
		a.resume()
		w.step()
		require.Equal(t, 3, w.events["Cutting a torn commit"])
		w.awaitLeader(a)
	})
}

func TestATornFollowerTrustsItsLastLeaderWhileTheThirdIsDown(t *testing.T) {
	scenario(t, func(w *world, a, b, c *simNode) {
		c.halt()
		w.put(a)
		b.tear()
		w.staysLeaderless()
		b.resume()
		w.awaitLeader(a)
		w.put(a)
	})
}

func TestTheLastMemberRecoversFromACrashJustAfterShrinking(t *testing.T) {
	scenario(t, func(w *world, a, b, c *simNode) {
		for _, n := range []*simNode{c, b} {
			w.until(n.name+" is removed", func() bool {
				_ = a.host.seat.Remove(context.Background(), n.name) // until it is done
				return len(a.status().Members.Named(n.name)) == 0
			})
			n.halt()
		}
		a.kill()
		a.resume()
		w.awaitLeader(a)
		w.put(a)
	})
}

func TestAnEmptyVolumeFoundsNoRivalGroup(t *testing.T) {
	scenario(t, func(w *world, _, _, _ *simNode) {
		// The first name is the one that would found.
		first, second, keeper := w.nodes[0], w.nodes[1], w.nodes[2]
		group := keeper.status().Group
		second.halt()
		kept := second.disk
		keeper.halt()
		for _, n := range []*simNode{first, second} {
			n.wipe()
			n.resume()
		}
		refrains := func(reason string) {
			w.staysLeaderless()
			require.Empty(t, first.status().Group+second.status().Group)
			require.Contains(t, first.status().Waiting, reason)
		}
		refrains("[n2] have not said so")

		member := readWhole(keeper.disk.fs, "broker/member")
		require.NoError(t, keeper.disk.fs.Remove("broker/member"))
		keeper.resume()
		refrains("[n2] have not said so")
		require.True(t, keeper.status().Occupied)

		keeper.halt()
		require.NoError(t, keeper.disk.fs.Remove("broker/member"))
		overwrite(keeper.disk.fs, "broker/member", 0, member)
		keeper.resume()
		refrains("no leader to admit")

		second.halt()
		second.disk = kept
		second.resume()
		w.until("all are back", w.faults.settled)
		require.Equal(t, group, first.status().Group)
	})
}

func TestADeposedLeaderConfirmsNothingAndAnswersNoOffsetQuery(t *testing.T) {
	for name, ask := range map[string]func(*Broker) error{
		"send":   func(b *Broker) error { return b.write(untracked(1)) },
		"resume": func(b *Broker) error { _, _, err := b.Resume(simGroup, simQueues[2]); return err },
		"bounds": func(b *Broker) error { _, err := b.CurrentBounds(simQueues[2]); return err },
		"search": func(b *Broker) error { _, err := b.OffsetAt(simQueues[2], 1<<62); return err },
	} {
		depose := func(t *testing.T, w *world, a *simNode) {
			a.isolate(true)
			a.wakeAt = w.clock.Now().Add(time.Hour)
			w.until("another leads", func() bool { return w.leader() != nil })
			w.put(w.leader())
			answer := make(chan error, 1)
			go func() { answer <- ask(a.broker()) }()
			for a.broker().intake.pending() == 0 && len(answer) == 0 {
				time.Sleep(time.Millisecond)
			}
			require.True(t, a.broker().leading())
			a.resume()
			w.wait(3 * time.Second)
			require.Error(t, <-answer)
		}
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world, a, _, _ *simNode) { depose(t, w, a) })
		})
		t.Run(name+" on a full disk", func(t *testing.T) {
			scenario(t, func(w *world, a, _, _ *simNode) {
				a.exhaust()
				depose(t, w, a)
				a.disk.capacity = 0
			})
		})
	}
}
