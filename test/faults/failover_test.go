package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/faults/network"
	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/internal/server"
)

// A fault lasts longer than resumeBound, so that its end is not what lets sends resume in time.
const minFault, maxFault = resumeBound + 500*time.Millisecond, 5 * time.Second

// A fault is something that happens to one member. inject returns what undoes it.
type fault struct {
	name   string
	inject func(g *group, victim *member) (heal func())
}

var (
	kill = &fault{"SIGKILL", func(g *group, victim *member) func() {
		victim.Kill()
		return func() { g.launch(victim) }
	}}
	freeze = &fault{"SIGSTOP", func(g *group, victim *member) func() {
		g.signal(victim, syscall.SIGSTOP)
		return func() { g.signal(victim, syscall.SIGCONT) }
	}}
	isolate = partition("cut both ways", func(victim, other *member) []*network.Valve {
		return []*network.Valve{victim.valveTo(other), other.valveTo(victim)}
	})
	mute   = partition("cut outward", func(victim, other *member) []*network.Valve { return []*network.Valve{victim.valveTo(other)} })
	deafen = partition("cut inward", func(victim, other *member) []*network.Valve { return []*network.Valve{other.valveTo(victim)} })
)

// partition cuts a member off from its peers. Clients can still reach it.
func partition(name string, between func(victim, other *member) []*network.Valve) *fault {
	return &fault{name, func(g *group, victim *member) func() {
		var valves []*network.Valve
		for _, other := range g.without(victim) {
			valves = append(valves, between(victim, other)...)
		}
		for _, valve := range valves {
			valve.Shut()
		}
		return func() {
			for _, valve := range valves {
				valve.Open()
			}
		}
	}}
}

// A round is one fault.
type round struct {
	fault *fault
	role  role
	// victim and at are set once it has happened.
	victim *member
	at     time.Time
}

// deal returns rounds in which every fault hits the leader, in a random order, then every
// fault a follower, and so on. The leader is killed once more in between, as that is what is timed.
func deal(random *rand.Rand, count int) (plan []round) {
	faults := []*fault{kill, freeze, isolate, mute, deafen}
	for len(plan) < count {
		for _, r := range []role{leader, follower} {
			for _, i := range random.Perm(len(faults)) {
				plan = append(plan, round{fault: faults[i], role: r})
			}
		}
		plan = append(plan, round{fault: kill, role: leader})
	}
	return plan[:count]
}

func TestFailover(t *testing.T) {
	aloneIfTimed(t)
	clients, random := allClients(t), newRandom()
	g := startGroup(t, "")
	options := rmq.ProducerOptions{OwnTimeout: true}
	tr := startTraffic(g, options, clients...)
	tr.produce(options, clients...) // More connections, so that each member has some.

	plan := deal(random, *rounds)
	for i := range plan {
		r := &plan[i]
		r.victim = g.pick(r.role, random.IntN(2))
		tr.awaitFlowing()
		t.Logf("round %d at %s: %s, %s %s", i+1, time.Now().Format(time.StampMilli), r.fault.name, r.role, r.victim.name)
		heal := r.fault.inject(g, r.victim)
		r.at = time.Now()
		time.Sleep(minFault + time.Duration(random.Int64N(int64(maxFault-minFault))))
		eventually(t, func() error { return g.sendWithout(r.victim) })
		heal()
	}
	g.awaitWhole()
	fresh := tr.finish()
	g.awaitEqualDigests()

	outages := measure(tr, plan, carriers(g, tr, fresh))
	fmt.Print(outages.table())
	if *timed {
		outages.assertBound(t)
	}
}

// sendWithout shows that the others serve by themselves, and that the victim is given no new clients.
func (g *group) sendWithout(victim *member) error {
	if g.service.Lists(victim.Host) {
		return fmt.Errorf("%s is still ready", victim.name)
	}
	conn, err := remoting.Dial(g.host + server.BrokerPort)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Call(remoting.SendMessage, remoting.SendFields("probe"), []byte("probe"))
	return err
}

// carriers returns the member that each confirmed message came in by. The stable address calls
// each member from an address of its own, which a relay must have kept as the client's.
func carriers(g *group, tr *traffic, all *inbox) map[string]*member {
	byKey := map[string]*member{}
	for _, s := range tr.where(send.confirmed) {
		got, _ := all.find(s)
		i := slices.IndexFunc(g.members, func(m *member) bool { return m.source == got.bornHost })
		require.GreaterOrEqual(g.t, i, 0, "%s was born at %s, which is no client's address", s.key, got.bornHost)
		byKey[s.key] = g.members[i]
	}
	return byKey
}

// A stopping server gives its clients only seconds, so this runs before the parallel scenarios.
func TestPlannedRestart(t *testing.T) {
	clients := allClients(t)
	g := startGroup(t, "")
	options := rmq.ProducerOptions{OwnTimeout: *timed}
	tr := startTraffic(g, options, clients...)
	tr.produce(options, clients...)

	began := time.Now()
	// The first pass takes the leader last, as the operator does. The second takes each while it leads.
	leading := g.awaitWhole()
	for i, m := range slices.Concat(g.without(leading), []*member{leading}, g.members) {
		if i >= len(g.members) {
			g.handOver(m)
		}
		tr.awaitFlowing()
		t.Logf("stopping %s at %s", m.name, time.Now().Format(time.StampMilli))
		g.stop(m)
		g.launch(m)
		g.awaitWhole()
	}
	tr.finish()
	failed := tr.failedSince(began)
	for _, s := range failed[:min(len(failed), 10)] {
		t.Errorf("%s began a send at %s that failed after %s: %v", s.producer, s.began.Format(time.StampMilli), s.ended.Sub(s.began), s.err)
	}
	var slowest time.Duration
	for _, s := range tr.where(func(s send) bool { return s.began.After(began) }) {
		slowest = max(slowest, s.ended.Sub(s.began))
	}
	t.Logf("the slowest send took %.2f s", slowest.Seconds())
}
