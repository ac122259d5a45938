package controllers

import (
	"context"
	"slices"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// replaceNextPod replaces at most one pod that needs it: first one that is of no use to the
// group anyway, then the followers, and last the leader, which hands over as it stops.
func (g *brokerGroup) replaceNextPod(ctx context.Context) error {
	for _, m := range g.staying() {
		if m.info != nil && m.info.Removed {
			return g.replace(ctx, m, "it was removed from the group, and joins again only when it starts")
		}
	}

	var idle, followers, leader []member
	for _, m := range slices.Backward(g.members[:g.size]) {
		switch {
		case !m.present():
			return nil // one at a time
		case !g.outdated(m) && m.info == nil:
			return nil // the new revision may not work, and is kept to this pod
		case g.whyReplace(m) == "":
		case g.idle(m), g.straggles(m):
			idle = append(idle, m)
		case g.leader == nil || !g.canSpare(m):
		case m.name == g.leader.name:
			leader = append(leader, m)
		default:
			followers = append(followers, m)
		}
	}
	if next := slices.Concat(idle, followers, leader); len(next) > 0 {
		return g.replace(ctx, next[0], g.whyReplace(next[0]))
	}
	return nil
}

// whyReplace is empty for a pod that can stay.
func (g *brokerGroup) whyReplace(m member) string {
	waitsForOthers := g.joining || g.leader == nil && m.info != nil && m.info.Group == ""
	if why := g.whyRenew(m); why != "" || !waitsForOthers || !g.startedWithLongerLists(m) {
		return why
	}
	return "it is waiting for a pod or a group that has gone"
}

// idle reports whether the group loses nothing by m's stopping. Such a pod need not wait for
// the others to be well, since the new revision may be what cures them all.
func (g *brokerGroup) idle(m member) bool {
	if g.leader == nil {
		return !m.serving() && (m.info == nil || g.status.ReadyReplicas == 0)
	}
	return !slices.ContainsFunc(g.leader.info.Progress, func(p peer.Progress) bool { return p.Name == m.name && p.Active && !p.Learner })
}

// straggles reports whether m is behind while a majority is not. Two such pods would wait for each
// other, and the new revision may be their cure. One that has it must catch up first.
func (g *brokerGroup) straggles(m member) bool {
	behind := slices.DeleteFunc(slices.Clone(g.staying()), g.caughtUp)
	return g.size == g.Spec.Replicas && !g.caughtUp(m) && len(behind) > 1 && len(behind) <= len(g.staying())/2 &&
		!slices.ContainsFunc(behind, func(other member) bool { return !g.outdated(other) })
}

// canSpare reports whether all the others carry the group, and take clients, while m is away.
func (g *brokerGroup) canSpare(m member) bool {
	return g.size == g.Spec.Replicas && !slices.ContainsFunc(g.staying(), func(other member) bool {
		return other.name != m.name && (!g.caughtUp(other) || !other.serving() && !g.joining)
	})
}
