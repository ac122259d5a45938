package broker

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
)

// The simulation runs whole broker groups on one goroutine. One seed drives the clock,
// the network, the disks, the clients and the faults, so it replays a failure:
//
//	go test ./dataplane/broker -run 'TestSimulation$' -sim.seed 17 -v
var (
	simSeed  = flag.Uint64("sim.seed", 0, "run only this seed, and print what happens")
	simSeeds = flag.Uint64("sim.seeds", 300, "how many seeds to run")
)

const (
	simStep     = 20 * time.Millisecond
	simFaulty   = 15 * time.Second
	simPatience = 5 * time.Minute
)

func TestSimulation(t *testing.T) {
	if *simSeed != 0 {
		require.NoError(t, newWorld(*simSeed, sabotage{}, t.Logf).run())
		return
	}
	t.Parallel()
	seeds := *simSeeds
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		seeds /= 20 // with one goroutine there is little for the race detector to find
	}
	seen := map[string]int{}
	for seed := uint64(1); seed <= seeds; seed++ {
		w := newWorld(seed, sabotage{}, nil)
		if err := w.run(); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
		for event, n := range w.events {
			seen[event] += n
		}
	}
	t.Logf("%d seeds: %v", seeds, seen)
	if seeds >= 300 {
		for _, event := range []string{
			"power cut", "power cut everywhere", "pause", "partition", "wipe", "flip", "grow", "shrink", "handover", "segment trimmed",
			"lease ran out", "resent", "ack lost", "lease shelved", "A consumer has fallen silent; its messages go to the others",
			"transaction decided", "queue locked",
			"Cutting a torn commit", "Making a learner a voter", "Removing a member", "Stored data is damaged",
			"Replacing the state with a verified copy", "Setting the damaged state aside, to fetch it again from the peers",
		} {
			require.NotZero(t, seen[event], "no seed reached %q", event)
		}
	}
}

func TestASeedReplays(t *testing.T) {
	t.Parallel()
	for seed := uint64(1); seed <= 5; seed++ {
		first, second := newWorld(seed, sabotage{}, nil), newWorld(seed, sabotage{}, nil)
		require.NoError(t, first.run())
		require.NoError(t, second.run())
		require.Equal(t, first.ledger.confirmed, second.ledger.confirmed, "seed %d", seed)
		require.Equal(t, first.events, second.events, "seed %d", seed)
	}
}

// sabotage takes away what a promise rests on.
type sabotage struct {
	// noSync makes the log's syncs do nothing.
	noSync bool
	// noMajority confirms entries to the leader in the name of followers that never got them.
	noMajority bool
}

func TestTheCheckerBites(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		broken sabotage
		// script confirms a message that does not survive.
		script func(w *world, a, b, c *simNode)
	}{
		"without the sync": {sabotage{noSync: true}, func(w *world, a, b, c *simNode) {
			w.put(a)
			for _, n := range w.nodes {
				n.disk.survivor.Store(n.disk.fs.CrashClone(vfs.CrashCloneCfg{}))
				n.halt()
			}
		}},
		"without the majority": {sabotage{noMajority: true}, func(w *world, a, b, c *simNode) {
			a.isolate(true)
			w.put(a)
			a.wipe()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			require.ErrorContains(t, playScript(t, func(w *world, a, b, c *simNode) {
				w.sabotage = tc.broken
				tc.script(w, a, b, c)
			}), lostMessage)

			caught := false
			for seed := uint64(1); seed <= 100 && !caught; seed++ {
				caught = newWorld(seed, tc.broken, nil).run() != nil
			}
			require.True(t, caught, "no random run noticed")
		})
	}
}

// world is one run.
type world struct {
	random   *rand.Rand
	clock    *clockwork.FakeClock
	began    time.Time
	sabotage sabotage
	logf     func(string, ...any)
	events   map[string]int

	nodes   []*simNode
	network simNetwork
	faults  simFaults
	ledger  *ledger
	crew    *crew
	teller  *teller
}

// violation ends a run by panic, from however deep it is found.
type violation struct{ error }

func (w *world) failf(format string, args ...any) {
	panic(violation{fmt.Errorf("at %s: %s", w.clock.Since(w.began), fmt.Sprintf(format, args...))})
}

func (w *world) must(n *simNode, err error) {
	if err != nil && !n.disk.cut() {
		w.failf("%s: %v", n.name, err)
	}
}

func (w *world) note(event, detail string) {
	w.events[event]++
	if w.logf != nil {
		w.logf("%8s %s %s", w.clock.Since(w.began), event, detail)
	}
}

func newWorld(seed uint64, broken sabotage, logf func(string, ...any)) *world {
	began := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), clock: clockwork.NewFakeClockAt(began), began: began, sabotage: broken, logf: logf, events: map[string]int{}}
	w.network = simNetwork{world: w, blocked: map[link]bool{}}
	w.faults = simFaults{world: w}
	w.ledger = newLedger(w)
	w.crew, w.teller = newCrew(w.ledger), newTeller(w.ledger)
	for i := range 5 {
		w.nodes = append(w.nodes, &simNode{world: w, name: fmt.Sprintf("n%d", i), disk: newSimDisk(&w.sabotage)})
	}
	for _, n := range w.nodes[:[]int{1, 3, 3, 3, 5}[w.random.IntN(5)]] {
		n.wanted = true
	}
	return w
}

func (w *world) run() error {
	return w.play(func() {
		for w.clock.Since(w.began) < simFaulty {
			w.faults.maybeStrike()
			w.ledger.act()
			w.crew.act()
			w.teller.act()
			w.step()
		}
	})
}

// play runs a script, and then checks that the group recovers and has kept its promises.
func (w *world) play(script func()) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
			for _, n := range w.nodes {
				n.stop()
			}
		case violation:
			err = failure.error
		default:
			err = fmt.Errorf("panic: %v\n%s", failure, debug.Stack())
		}
	}()
	script()
	w.faults.heal()
	// Twice, since a send that was under way may be confirmed only as the group recovers.
	for range 2 {
		w.crew.finish()
		w.teller.finish()
		quiet := 0
		w.until("the group has recovered", func() bool {
			if quiet++; !w.faults.settled() || !w.ledger.finished() || !w.faults.scrubbed() {
				quiet = 0
			}
			return quiet == 10
		})
	}
	w.ledger.audit()
	w.teller.audit()
	return nil
}

func (w *world) until(what string, done func() bool) {
	for began := w.clock.Now(); !done(); w.step() {
		if w.clock.Since(began) > simPatience {
			w.failf("gave up waiting until %s:\n%s", what, w.describe())
		}
	}
}

func (w *world) step() {
	w.clock.Advance(simStep)
	w.faults.pursue()
	for _, i := range w.random.Perm(len(w.nodes)) {
		w.nodes[i].step()
	}
}

func (w *world) running() (nodes []*simNode) {
	for _, n := range w.nodes {
		if n.awake() && n.broker() != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// leader returns any node that believes it serves, which may have been deposed.
func (w *world) leader() *simNode {
	for _, i := range w.random.Perm(len(w.nodes)) {
		if n := w.nodes[i]; n.awake() && n.broker() != nil && n.broker().leading() {
			return n
		}
	}
	return nil
}

func (w *world) describe() (text string) {
	for _, n := range w.nodes {
		if n.host != nil {
			text += fmt.Sprintf("%+v\n", *n.host.seat.Status())
		}
	}
	return text
}
