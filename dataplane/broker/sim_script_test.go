package broker

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// scenario plays a script on a group of three that a leads. Afterwards all three
// run again, and must recover with every confirmed message and equal digests.
func scenario(t *testing.T, script func(w *world, a, b, c *simNode)) {
	t.Helper()
	t.Parallel()
	require.NoError(t, playScript(t, script))
}

func playScript(t *testing.T, script func(w *world, a, b, c *simNode)) error {
	w := newWorld(1, sabotage{}, t.Logf)
	w.nodes = w.nodes[:3]
	for _, n := range w.nodes {
		n.wanted = true
	}
	return w.play(func() {
		w.until("the group is founded", func() bool { return w.faults.settled() && w.leader() != nil })
		a := w.leader()
		others := slices.DeleteFunc(slices.Clone(w.nodes), func(n *simNode) bool { return n == a })
		w.put(a)
		w.wait(time.Second)
		script(w, a, others[0], others[1])
		for _, n := range w.nodes {
			n.resume()
		}
	})
}

func (w *world) wait(d time.Duration) {
	for range d / simStep {
		w.step()
	}
}

// put returns as soon as n has confirmed a message, which nobody consumes.
func (w *world) put(n *simNode) {
	before := len(w.ledger.confirmed)
	w.ledger.send(n, simQueues[2], 1, 0)
	w.until(n.name+" confirms a send", func() bool { return len(w.ledger.confirmed) > before })
}

// fill gives the leader a backlog of some segments, which are never trimmed.
func (w *world) fill(leader *simNode, segments int) {
	for end := leader.broker().log.End().Segment() + uint32(segments); leader.broker().log.End().Segment() < end; w.step() {
		w.ledger.send(leader, simQueues[2], 3, 0)
	}
	w.wait(time.Second)
}

// outrun makes the leader trim all that a stopped member has, so that this needs a copy.
func (w *world) outrun(leader *simNode) {
	end := leader.broker().log.End().Segment()
	w.until("the log is trimmed", func() bool {
		w.ledger.act()
		return leader.broker().log.Start().Segment() > end+1
	})
}

func (w *world) staysLeaderless() {
	w.wait(3 * time.Second)
	for range 10 * time.Second / simStep {
		if w.step(); w.leader() != nil {
			w.failf("%s leads:\n%s", w.leader().name, w.describe())
		}
	}
}

func (w *world) awaitLeader(n *simNode) {
	w.until(n.name+" leads", func() bool { return w.leader() == n })
}

func (w *world) awaitEvent(event string) {
	before := w.events[event]
	w.until(event, func() bool { return w.events[event] > before })
}

const (
	eventDamage    = "Stored data is damaged"
	eventCopying   = "Copying a peer's state"
	eventInstalled = "Replacing the state with a verified copy"
)

func (n *simNode) status() *peer.Info { return n.host.seat.Status() }

// halt stops a server in good order, until resume.
func (n *simNode) halt() {
	n.stop()
	n.network.inFlight = slices.DeleteFunc(n.network.inFlight, func(p packet) bool { return p.to == n.name })
	n.startAt = n.clock.Now().Add(time.Hour)
}

// kill is halt by a power cut, between two commits.
func (n *simNode) kill() {
	n.disk.cutAfter(0, 0)
	n.halt()
}

func (n *simNode) resume() { n.startAt, n.wakeAt = time.Time{}, time.Time{} }

func (n *simNode) wipe() {
	n.halt()
	n.disk = newSimDisk(&n.sabotage)
}

// isolate cuts every link of n, or mends them.
func (n *simNode) isolate(cut bool) {
	for _, other := range n.nodes {
		n.network.blocked[link{n.name, other.name}], n.network.blocked[link{other.name, n.name}] = cut, cut
	}
}

func (n *simNode) handOver(to *simNode) {
	n.until(to.name+" takes over", func() bool {
		_ = n.host.seat.HandOver(context.Background(), to.name) // until it is fit
		return n.leader() == to
	})
}

func (n *simNode) damage(path string, place float64) {
	n.disk.flipAt(path, place)
	n.faults.noteDamage(n, path)
}

// damageSegment counts from the newest, which is 0.
func (n *simNode) damageSegment(back int, place float64) {
	paths := n.disk.segments()
	n.damage(paths[len(paths)-1-back], place)
}

func (n *simNode) remove(path string) {
	n.must(n, n.disk.fs.RemoveAll(path))
	n.faults.noteDamage(n, path)
}

func (n *simNode) has(name string) bool { return len(pathsIn(n.disk.fs, "broker", name)) > 0 }

// try returns what becomes of a record that the ledger need not know of.
func (n *simNode) try(record store.Record) error {
	done := make(awaited, 1)
	if err := n.broker().intake.add(record, waiter{confirmer: done}, maxPendingBytes); err != nil {
		return err
	}
	n.until(n.name+" answers", func() bool { return len(done) > 0 })
	return <-done
}

func untracked(bodyBytes int) *store.Send {
	return &store.Send{Topic: []byte("untracked"), Create: store.TopicSpec{Queues: 1}, Messages: []store.Message{{Body: make([]byte, bodyBytes)}}}
}
