package controllers

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/web/api"
)

// annotationHandedOver marks the claim of a shard whose data another has, so that it needs no pod.
const annotationHandedOver = "millrace.dev/handed-over"

// shard is what the pod says of its part in the set, and zero if it has not answered.
func (m member) shard() api.Shard {
	if m.health == nil || m.health.Monitor == nil {
		return api.Shard{}
	}
	return m.health.Monitor.Shard
}

// holdsShare reports whether the member's claim may have the only copy of some reports.
func (m member) holdsShare() bool {
	return m.claim != nil && m.claim.DeletionTimestamp == nil && m.claim.Status.Phase != corev1.ClaimPending &&
		!metav1.HasAnnotation(m.claim.ObjectMeta, annotationHandedOver)
}

// answersQueries is true of a shard that is handing over too, although that is not ready.
func (m member) answersQueries() bool { return m.serving() || m.health != nil && m.shard().Leaving }

// markHandedOver keeps each claim's mark true. It goes before a pod can take trees there again.
func (p *pass) markHandedOver(ctx context.Context) error {
	for _, m := range p.members {
		if m.claim == nil {
			continue
		}
		was := metav1.HasAnnotation(m.claim.ObjectMeta, annotationHandedOver)
		is := was
		switch shard := m.shard(); {
		case m.ordinal < p.server.replicas():
			is = false
		case m.health != nil: // one that has not been told to leave would start empty, and take trees
			is = shard.HandedOver && (was || shard.Leaving)
		}
		if is == was {
			continue
		}
		err := p.patchClaim(ctx, m.claim, func() {
			if delete(m.claim.Annotations, annotationHandedOver); is {
				metav1.SetMetaDataAnnotation(&m.claim.ObjectMeta, annotationHandedOver, "true")
			}
		})
		if err != nil {
			return err
		}
		if is {
			p.events.Eventf(p.server.object(), m.pod, corev1.EventTypeNormal, "HandedOver", "RemoveShard",
				"Pod %s has handed its reports and traces over. Claim %s may be deleted", m.name, m.claim.Name)
		}
	}
	return nil
}

// chooseShards lists every shard that holds a share, even one that an earlier set of this name has
// left. One that has handed over keeps its pod until no other asks it, so that no answer is partial.
func (p *pass) chooseShards(context.Context) error {
	p.shards = max(p.size, p.restoring, p.span(member.holdsShare))
	p.size = max(p.shards, p.span(func(m member) bool {
		return m.present() && slices.ContainsFunc(p.staying(), func(other member) bool { return slices.Contains(other.shard().Others, m.name) })
	}))
	return nil
}

func (p *pass) leavingShards() (names []string) {
	for _, m := range p.members[p.server.replicas():p.shards] {
		names = append(names, m.name)
	}
	return names
}

// replaceNextShard replaces at most one pod. One that does not serve goes first, since the new
// revision may be the cure, and one that does only while all the others do.
func (p *pass) replaceNextShard(ctx context.Context) error {
	for _, m := range p.staying() {
		if m.shard().HandedOver {
			return p.replace(ctx, m, "it has handed its data over, and takes trees again only when it starts")
		}
	}

	var idle, working []member
	allWork := true
	for _, m := range slices.Backward(p.members[:p.shards]) {
		allWork = allWork && m.answersQueries()
		switch {
		case !m.present():
			return nil // one at a time
		case !p.outdated(m) && !m.answersQueries():
			return nil // the new revision may not work, and is kept to this pod
		case p.whyRenew(m) == "":
		case m.answersQueries():
			working = append(working, m)
		default:
			idle = append(idle, m)
		}
	}
	if allWork {
		idle = working
	}
	if len(idle) == 0 {
		return nil
	}
	return p.replace(ctx, idle[0], p.whyRenew(idle[0]))
}

// checkShards says what the set lacks. Shards leave from the top.
func (p *pass) checkShards(context.Context) error {
	for _, m := range p.staying() {
		if err := m.diagnose(); err != nil {
			return err
		}
	}
	for _, m := range slices.Backward(p.members[p.server.replicas():p.shards]) {
		switch shard := m.shard(); {
		case m.health == nil:
			return m.diagnose()
		case !shard.HandedOver:
			return notReady(v1alpha1.ReasonScaling, "pod %s stays until another has its reports and traces%s",
				m.name, detail(cmp.Or(shard.HandOver, "it has yet to read its new configuration")))
		}
	}
	if p.size > p.server.replicas() {
		return notReady(v1alpha1.ReasonScaling, "pod %s has handed over, and stops once no other asks it", p.members[p.size-1].name)
	}
	return nil
}
