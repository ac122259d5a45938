package controllers

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// chooseSize keeps a pod for every Raft member, and brings back one that has gone: the group
// may need its vote even to remove it. Growing takes no more, since new pods ask to join.
func (g *brokerGroup) chooseSize(ctx context.Context) error {
	members := g.membership()
	g.size = max(g.size, g.span(func(m member) bool { return len(members.Named(m.name)) > 0 }))
	if g.leader != nil {
		return nil
	}

	// Without a leader's word, any volume in use may be a member's, as may any that an earlier object left.
	inUse := g.maxReplicas()
	set, err := lookUp(ctx, g.pass, g.names.base(), &appsv1.StatefulSet{})
	if set != nil {
		inUse = *set.Spec.Replicas
	}
	g.size = max(g.size, g.span(func(m member) bool { return m.ordinal < inUse && !m.empty() }))
	return err
}

// membership is the leader's, or else the newest that any pod knows.
func (g *brokerGroup) membership() peer.Members {
	if g.leader != nil {
		return g.leader.info.Members
	}
	var newest peer.Info
	for _, m := range g.members {
		if m.info != nil && m.info.MembersAt > newest.MembersAt {
			newest = *m.info
		}
	}
	return newest.Members
}

// empty reports whether the member is known to have no data.
func (m member) empty() bool {
	if m.info != nil {
		return m.info.Group == "" && !m.info.Occupied
	}
	return m.claim == nil || m.claim.Status.Phase == corev1.ClaimPending
}

// peerList names every pod that exists or is about to. An empty server founds a group when all
// in its list are empty, so a name is added before its pod starts, and dropped after that has gone.
func (g *brokerGroup) peerList() map[string]string {
	return g.names.podHosts(max(g.size, g.span(func(m member) bool { return m.pod != nil })))
}

// leaving returns the Raft members that the spec has no place for, in the order to remove them:
// those that the majority does not rest on, and then from the top, as the StatefulSet shrinks.
func (g *brokerGroup) leaving() []member {
	var weak, sound []member
	for _, m := range slices.Backward(g.members[g.Spec.Replicas:]) {
		switch {
		case len(g.membership().Named(m.name)) == 0:
		case g.caughtUp(m):
			sound = append(sound, m)
		default:
			weak = append(weak, m)
		}
	}
	return append(weak, sound...)
}

// removeLeavingMember asks for one removal. It keeps no record: a pod that restarts and joins
// again is simply a member again.
func (g *brokerGroup) removeLeavingMember(ctx context.Context) error {
	leaving := g.leaving()
	if g.leader == nil || len(leaving) == 0 || slices.ContainsFunc(g.staying(), func(m member) bool { return !g.caughtUp(m) }) {
		return nil // the checks say what is missing
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	leader := g.peers.Member(g.leader.address())
	if g.leader.ordinal >= g.Spec.Replicas {
		successor := g.members[0].name
		return notReady(v1alpha1.ReasonScaling, "passing the lead from %s, which is leaving, to %s%s",
			g.leader.name, successor, refusal(leader.HandOver(ctx, successor)))
	}
	return notReady(v1alpha1.ReasonScaling, "removing %s from the group before its pod goes%s",
		leaving[0].name, refusal(leader.Remove(ctx, leaving[0].name)))
}

// refusal quotes a server's error, if there is one.
func refusal(err error) string {
	if err == nil {
		return ""
	}
	return detail(err.Error())
}
