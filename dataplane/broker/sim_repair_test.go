package broker

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// needCopy leaves b stopped, and with a copy of many chunks to make when it resumes.
func (w *world) needCopy(leader, b *simNode) {
	b.halt()
	w.outrun(leader)
	w.fill(leader, 6)
}

func TestACopyResumes(t *testing.T) {
	for name, interrupt := range map[string]struct{ strike, then func(a, b, c *simNode) }{
		"after a broken connection": {
			strike: func(a, b, _ *simNode) { b.network.blocked[link{b.name, a.name}] = true },
			then:   func(_, b, _ *simNode) { b.isolate(false) },
		},
		"after a restart": {
			strike: func(_, b, _ *simNode) { b.kill() },
			then:   func(_, b, _ *simNode) { b.resume() },
		},
		"after a restart, under another leader": {
			strike: func(_, b, _ *simNode) { b.kill() },
			then:   func(a, b, c *simNode) { a.handOver(c); b.resume() },
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world, a, b, c *simNode) {
				w.needCopy(a, b)
				fetched, manifests := map[peer.ChunkRequest]int{}, map[uint64]bool{}
				w.network.onChunk = func(r peer.ChunkRequest) {
					fetched[r], manifests[r.Manifest] = fetched[r]+1, true
					if len(fetched) == 5 {
						b.network.blocked[link{b.name, a.name}] = true
					}
				}
				b.resume()
				w.until("the copy is under way", func() bool { return len(fetched) >= 5 })
				b.isolate(false)
				interrupt.strike(a, b, c)
				w.wait(2 * time.Second)
				require.Zero(t, w.events[eventInstalled])
				interrupt.then(a, b, c)
				w.awaitEvent(eventInstalled)
				require.Len(t, manifests, 1)
				for request, times := range fetched {
					require.Equal(t, 1, times, "%+v", request)
				}
			})
		})
	}
}

func TestACopyLeavesASourceThatHasDied(t *testing.T) {
	scenario(t, func(w *world, a, b, c *simNode) {
		w.needCopy(a, b)
		w.network.onChunk = func(peer.ChunkRequest) { a.isolate(true) }
		b.resume()
		w.awaitEvent(eventInstalled)
		w.awaitLeader(c)
	})
}

func TestAnAbandonedCopyIsDeleted(t *testing.T) {
	scenario(t, func(w *world, a, b, _ *simNode) {
		_, err := a.host.seat.Export(context.Background(), b.status().Self.ID)
		require.NoError(t, err)
		require.NoError(t, b.disk.fs.MkdirAll("broker/incoming/left", 0o700))
		w.wait(3 * time.Minute)
		require.False(t, b.has("incoming"))
		require.Empty(t, pathsIn(a.disk.fs, "broker/outgoing", ""))
	})
}

func TestOnlyMembersAreGivenTheState(t *testing.T) {
	scenario(t, func(_ *world, a, _, _ *simNode) {
		_, err := a.host.seat.Export(context.Background(), 7)
		require.ErrorContains(t, err, "not a member")
		_, err = a.host.seat.Entries(context.Background(), peer.EntriesRequest{From: 7})
		require.ErrorContains(t, err, "not a member")
	})
}

func TestADamagedSourceSpreadsNothingAndIsRepaired(t *testing.T) {
	scenario(t, func(w *world, a, b, _ *simNode) {
		w.needCopy(a, b)
		a.damageSegment(3, 0.5)
		a.scrubAt = w.clock.Now().Add(time.Hour) // so that the copy is the first to meet it
		b.resume()
		w.awaitEvent(eventCopying)
		w.wait(time.Second)
		require.Empty(t, a.status().Damage)
		a.scrubAt = time.Time{}
		w.awaitEvent(eventDamage)
		// The audit reads every byte of b, which has no excuse for damage.
	})
}

// compact leaves Pebble no reason to replace a stopped server's tables behind a test's back.
func (n *simNode) compact() {
	db, err := pebble.Open(simCheckpointDir, &pebble.Options{FS: n.disk.fs, DisableWAL: true, Logger: quietPebble{pebble.DefaultLogger}})
	n.must(n, err)
	n.must(n, errors.Join(db.Compact(context.Background(), []byte{0}, []byte{0xff}, false), db.Close()))
}

type quietPebble struct{ pebble.Logger }

func (quietPebble) Infof(string, ...any) {}

func TestDamageIsRepaired(t *testing.T) {
	checkpoint := func(n *simNode, part string) []string { return pathsIn(n.disk.fs, simCheckpointDir, part) }
	for name, harm := range map[string]func(*simNode){
		"a flip in each table": func(n *simNode) {
			for _, path := range checkpoint(n, ".sst") {
				n.damage(path, 0.05)
			}
		},
		"no tables": func(n *simNode) {
			for _, path := range checkpoint(n, ".sst") {
				n.remove(path)
			}
		},
		"a flip in the manifest": func(n *simNode) {
			for _, path := range checkpoint(n, "/MANIFEST-") {
				n.damage(path, 0.5)
			}
		},
		"no oldest segment": func(n *simNode) { n.remove(n.disk.segments()[0]) },
	} {
		for state, stopped := range map[string]bool{"stopped": true, "running": false} {
			t.Run(name+", "+state, func(t *testing.T) {
				scenario(t, func(w *world, a, b, _ *simNode) {
					w.outrun(a)
					w.fill(a, 3)
					b.halt()
					b.compact()
					b.idle = true // the server must find it by itself
					if !stopped {
						b.start()
					}
					harm(b)
					b.resume()
					w.awaitEvent(eventInstalled)
					b.idle = false
				})
			})
		}
	}
}

func TestTwoOfThreeAreDamagedInDifferentPlaces(t *testing.T) {
	for name, back := range map[string]int{"found while running": 2, "found at the start": 0} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world, a, b, _ *simNode) {
				w.fill(a, 5)
				w.put(a)
				w.put(a)
				if back == 0 {
					a.halt()
					b.halt()
				}
				a.damageSegment(back, 0.3)
				b.damageSegment(2*back, 0.6)
			})
		})
	}
}

func TestALaggingMemberIsNoSourceForARepair(t *testing.T) {
	scenario(t, func(w *world, a, b, c *simNode) {
		c.halt()
		w.fill(a, 6)
		a.damageSegment(4, 0.5)
		b.damageSegment(2, 0.5)
		w.step()
		require.Equal(t, 2, w.events[eventDamage])
		c.resume()
		w.wait(20 * time.Second)
		require.Zero(t, w.events[eventInstalled], "each has the only good copy of what the other has lost")
		w.put(w.leader())

		a.halt()
		a.damageSegment(4, 0.5) // the same bit, back again
	})
}
