package controllers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// askTimeout is for a call that a member answers from memory.
const askTimeout = 2 * time.Second

// address is the pod's peer port by IP, since DNS is late to learn of a new pod.
func (m member) address() string { return hostPort(m.pod.Status.PodIP, defaultPorts.Peer) }

// askMembers asks every pod for its view of the group, and finds the leader.
func (g *brokerGroup) askMembers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i := range g.members {
		if m := &g.members[i]; m.present() && m.pod.Status.PodIP != "" {
			asking.Go(func() { m.info, m.silence = g.ask(ctx, *m) })
		}
	}
	asking.Wait()

	g.leader, g.Status.Leader = findLeader(g.members), ""
	if g.leader != nil {
		g.Status.Leader = g.leader.name
	}
	return nil
}

func (g *brokerGroup) ask(ctx context.Context, m member) (*peer.Info, error) {
	info, err := g.peers.Member(m.address()).Info(ctx)
	if err != nil {
		return nil, err
	}
	if info.Self.Name != m.name { // the address has passed to another pod
		return nil, fmt.Errorf("%s answers at its address", info.Self.Name)
	}
	return &info, nil
}

// findLeader returns the serving leader of the newest term. Of two rival groups it believes neither.
func findLeader(members []member) (leader *member) {
	for i, m := range members {
		switch {
		case m.info == nil || !m.info.Serving:
		case leader != nil && leader.info.Group != m.info.Group:
			return nil
		case leader == nil || leader.info.Term < m.info.Term:
			leader = &members[i]
		}
	}
	return leader
}

// progress is the leader's view of the process that answered for m, and not of an earlier one of its name.
func (g *brokerGroup) progress(m member) (peer.Progress, bool) {
	if g.leader != nil && m.info != nil && m.info.Leader.ID == g.leader.info.Self.ID {
		for _, p := range g.leader.info.Progress {
			if p.ID == m.info.Self.ID {
				return p, true
			}
		}
	}
	return peer.Progress{}, false
}

// caughtUp reports whether m is a voter that the group can lean on.
func (g *brokerGroup) caughtUp(m member) bool {
	p, _ := g.progress(m)
	return p.CaughtUp && !p.Learner
}

// checkGroup says what the group lacks, causes before their effects.
func (g *brokerGroup) checkGroup(ctx context.Context) error {
	return run(ctx, g.checkAnswers, g.checkVolumes, g.checkLeader, g.checkVoters, g.checkSettled, g.checkPods)
}

func (g *brokerGroup) checkAnswers(context.Context) error {
	for _, m := range g.members[:g.size] {
		// One that is leaving matters only if there is no leader to remove it.
		if m.info == nil && (m.ordinal < g.Spec.Replicas || g.leader == nil) {
			return cmp.Or(m.diagnose(), notReady(v1alpha1.ReasonUnreachable,
				"pod %s is ready, but does not answer the operator on port %d%s", m.name, defaultPorts.Peer, detail(fmt.Sprint(m.silence))))
		}
	}
	return nil
}

func (g *brokerGroup) checkVolumes(context.Context) error {
	first := g.leader
	for i, m := range g.staying() {
		switch {
		case m.info.Group == "":
		case first == nil:
			first = &g.members[i]
		case m.info.Group != first.info.Group:
			return notReady(v1alpha1.ReasonForeignVolume,
				"pods %s and %s have the volumes of different groups, which cannot merge: delete the claim and the pod of the one whose messages you can do without",
				first.name, m.name)
		}
	}
	return nil
}

func (g *brokerGroup) checkLeader(context.Context) error {
	if g.leader != nil {
		return nil
	}
	for _, m := range g.staying() {
		if m.info.Waiting != "" {
			return notReady(v1alpha1.ReasonNoLeader, "no pod leads, and %s is waiting%s", m.name, detail(m.info.Waiting))
		}
	}
	return notReady(v1alpha1.ReasonNoLeader, "no pod leads; if this lasts, check that the pods reach each other on port %d", defaultPorts.Peer)
}

// toleratedLag, in log entries, keeps a burst of traffic from making a ready group unready.
const toleratedLag = 256

func (g *brokerGroup) checkVoters(context.Context) error {
	for _, m := range g.staying() {
		var lack string
		switch p, known := g.progress(m); {
		case m.info.Damage != "":
			lack = "has damage on its disk" + detail(m.info.Damage)
		case !known || !p.Active:
			lack = "is not in touch with leader " + g.leader.name
		case p.Learner:
			lack = fmt.Sprintf("has no vote until it has caught up, and lacks %d log entries", p.Lag)
		case p.Unfit || !p.CaughtUp && p.Lag > toleratedLag:
			lack = fmt.Sprintf("has yet to catch up, and lacks %d log entries", p.Lag)
		default:
			continue
		}
		return notReady(v1alpha1.ReasonCatchingUp, "pod %s %s%s", m.name, lack, detail(m.info.Waiting))
	}
	return nil
}

// checkSettled finds what the steps before have had to leave for a later pass.
func (g *brokerGroup) checkSettled(context.Context) error {
	if n := len(g.leader.info.Members); n != int(g.Spec.Replicas) {
		return notReady(v1alpha1.ReasonScaling, "the group has %d members, and is to have %d", n, g.Spec.Replicas)
	}
	if i := slices.IndexFunc(g.staying(), g.outdated); i >= 0 {
		return notReady(v1alpha1.ReasonUpdating, "pod %s is replaced once the others have caught up and are ready", g.members[i].name)
	}
	return g.fault
}
