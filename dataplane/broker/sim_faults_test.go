package broker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// simFaults strikes about once a second. Crashes, pauses and partitions come at any time
// and in any number. Data is destroyed only where a group promises to survive that: on
// one member of three or more.
type simFaults struct {
	*world
	healAt time.Time
	// flipped is the node, if any, whose disk was last given damage.
	flipped *simNode
	// flippedAt is when its damage began.
	flippedAt time.Time
}

func (f *simFaults) within(most time.Duration) time.Time {
	return f.clock.Now().Add(time.Duration(f.random.Int64N(int64(most))))
}

func (f *simFaults) wanted() []*simNode {
	return slices.DeleteFunc(slices.Clone(f.nodes), func(n *simNode) bool { return !n.wanted })
}

// victim is the leader half of the time.
func (f *simFaults) victim() *simNode {
	if leader := f.leader(); leader != nil && leader.wanted && f.random.IntN(2) == 0 {
		return leader
	}
	wanted := f.wanted()
	return wanted[f.random.IntN(len(wanted))]
}

func (f *simFaults) maybeStrike() {
	if !f.clock.Now().Before(f.healAt) {
		clear(f.network.blocked)
		f.network.lossRate = 0.005
	}
	if f.random.IntN(int(time.Second/simStep)) != 0 {
		return
	}
	switch n := f.victim(); f.random.IntN(14) {
	case 0, 1, 2:
		f.note("power cut", n.name)
		f.cutPower(n, 1+f.random.IntN(12))
	case 3:
		f.note("power cut everywhere", "")
		for _, n := range f.nodes {
			f.cutPower(n, 2+f.random.IntN(2))
		}
	case 4:
		f.note("pause", n.name)
		n.wakeAt = f.within(4 * time.Second)
	case 5, 6:
		f.partition(n)
	case 7:
		f.note("lossy network", "")
		f.network.lossRate, f.healAt = 0.3, f.within(3*time.Second)
	case 8:
		if leader := f.leader(); leader != nil && leader.host.seat.HandOver(context.Background(), "") == nil {
			f.note("handover", leader.name)
		}
	case 9, 10:
		f.resize()
	default:
		f.destroy(n)
	}
}

func (f *simFaults) cutPower(n *simNode, writes int) {
	if n.wanted {
		n.disk.cutAfter(writes, f.random.Uint64())
		n.startAt = f.within(3 * time.Second)
	}
}

// partition cuts a node off in both directions or in one, from all others or from some.
func (f *simFaults) partition(n *simNode) {
	directions, all := 1+f.random.IntN(3), f.random.IntN(3) > 0
	for _, other := range f.nodes {
		if all || f.random.IntN(2) == 0 {
			f.network.blocked[link{n.name, other.name}] = directions&1 != 0
			f.network.blocked[link{other.name, n.name}] = directions&2 != 0
		}
	}
	f.note("partition", fmt.Sprint(n.name, " directions ", directions, " all ", all))
	f.healAt = f.within(5 * time.Second)
}

// resize goes between 1, 3 and 5 members. One that comes back brings its old volume.
func (f *simFaults) resize() {
	wanted := f.wanted()
	switch damaged := f.flipped != nil; {
	case !f.settled():
	case len(wanted) == 5 || len(wanted) == 3 && !damaged && f.random.IntN(2) == 0:
		for _, i := range f.random.Perm(len(wanted))[:2] {
			f.note("shrink", wanted[i].name)
			wanted[i].wanted = false
		}
	default:
		for _, n := range slices.DeleteFunc(slices.Clone(f.nodes), func(n *simNode) bool { return n.wanted })[:2] {
			f.note("grow", n.name)
			n.wanted = true
		}
	}
}

// pursue is the owner, who removes unwanted members and then stops their servers.
func (f *simFaults) pursue() {
	leader := f.leader()
	for _, n := range f.nodes {
		switch {
		case n.wanted && n.host != nil && n.host.seat.Status().Removed:
			n.stop() // and it starts again, to rejoin
		case n.wanted:
		case n.host == nil && leader == nil && f.needed(n):
			n.start()
		case leader == nil:
		case len(leader.host.seat.Status().Members.Named(n.name)) > 0:
			if n.host == nil {
				n.start()
			}
			_ = leader.host.seat.Remove(context.Background(), n.name) // again at the next step
		case n.host != nil && !f.needed(n):
			n.stop()
		}
	}
}

// needed reports whether any running server still counts on n.
func (f *simFaults) needed(n *simNode) bool {
	return slices.ContainsFunc(f.wanted(), func(other *simNode) bool {
		return other.host != nil && len(other.host.seat.Status().Members.Named(n.name)) > 0
	})
}

func (f *simFaults) destroy(n *simNode) {
	if f.flipped != nil {
		n = f.flipped
	}
	if len(f.wanted()) < 3 || !n.wanted || !f.settled() {
		return
	}
	kind := f.random.IntN(3)
	if kind > 0 {
		n.disk.cutAfter(0, f.random.Uint64())
		n.stop()
		n.startAt = f.within(2 * time.Second)
	}
	if kind == 1 {
		f.note("wipe", n.name)
		n.disk = newSimDisk(&f.sabotage)
		return
	}
	f.noteDamage(n, n.disk.flip(f.random))
}

func (f *simFaults) noteDamage(n *simNode, path string) {
	f.flipped, f.flippedAt, n.damaged = n, f.clock.Now(), true
	f.note("flip", n.name+" "+path)
}

func (f *simFaults) heal() {
	f.note("healing", "")
	clear(f.network.blocked)
	f.network.lossRate = 0
	for _, n := range f.nodes {
		n.disk.fuse = 0
	}
}

// settled reports whether the wanted nodes, and no others, are whole voters under one leader.
func (f *simFaults) settled() bool {
	wanted := f.wanted()
	for _, n := range f.nodes {
		if n.wanted != n.awake() || !n.wanted && n.host != nil {
			return false
		}
		if !n.wanted {
			continue
		}
		info := n.host.seat.Status()
		if info.Leader.ID == 0 || info.Loss != peer.NoLoss || info.Damage != "" || !info.Members.Has(info.Self.ID) ||
			len(info.Members) != len(wanted) || len(info.Members.Voters()) != len(wanted) || info.Applied < info.MembersAt {
			return false
		}
	}
	return true
}

// scrubbed reports whether the scrub has had time for a whole pass since the last flip.
func (f *simFaults) scrubbed() bool {
	return f.flipped == nil || f.clock.Since(f.flippedAt) > 40*time.Second
}
