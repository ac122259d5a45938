package controllers

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/api/v1alpha1"
)

// What Ready's reason means for the other conditions. Any other reason is a fault.
var (
	// underWay is a change that is being made.
	underWay = []string{
		v1alpha1.ReasonUpdating, v1alpha1.ReasonScaling, v1alpha1.ReasonJoining, v1alpha1.ReasonAddressPending,
		v1alpha1.ReasonResizing, v1alpha1.ReasonRestoring,
	}
	// passing is no fault while a pod is on its way in or out.
	passing = []string{
		v1alpha1.ReasonStarting, v1alpha1.ReasonStopping, v1alpha1.ReasonCatchingUp, v1alpha1.ReasonClaimUnbound,
		v1alpha1.ReasonUnschedulable, v1alpha1.ReasonNotServing, v1alpha1.ReasonNoLeader, v1alpha1.ReasonUnreachable,
	}
	// stalling is a fault that no waiting cures.
	stalling = []string{v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonNameTaken, v1alpha1.ReasonForeignVolume, v1alpha1.ReasonDuplicate}
)

const (
	// startPatience is how long a new pod may take to get a node, its image and its data.
	startPatience = 5 * time.Minute
	// stopPatience is how long a pod may outstay its grace period.
	stopPatience = 30 * time.Second
)

// report derives the rest of the status from Ready, and from what the pods have said.
func (p *pass) report(now time.Time) {
	p.status.Replicas, p.status.Selector = 0, p.names.labels().String()
	for _, m := range p.members {
		if m.pod != nil {
			p.status.Replicas++
		}
	}

	ready := *meta.FindStatusCondition(p.status.Conditions, v1alpha1.ConditionReady)
	switch {
	case ready.Status == metav1.ConditionTrue:
		p.set(v1alpha1.ConditionProgressing, metav1.ConditionFalse, v1alpha1.ReasonAsExpected, "the pods run the current spec")
		p.set(v1alpha1.ConditionDegraded, metav1.ConditionFalse, v1alpha1.ReasonAsExpected, "no pod is at fault")
	case slices.Contains(underWay, ready.Reason), slices.Contains(passing, ready.Reason) && p.inMotion(ready.LastTransitionTime.Time, now):
		p.set(v1alpha1.ConditionProgressing, metav1.ConditionTrue, ready.Reason, "%s", ready.Message)
		p.set(v1alpha1.ConditionDegraded, metav1.ConditionFalse, v1alpha1.ReasonAsExpected, "a change is under way")
	default:
		p.set(v1alpha1.ConditionProgressing, metav1.ConditionFalse, ready.Reason, "%s", ready.Message)
		p.set(v1alpha1.ConditionDegraded, metav1.ConditionTrue, ready.Reason, "%s", ready.Message)
	}
	p.server.report(p)
}

// inMotion reports whether a pod has been on its way in or out, and not for too long, since Ready turned False.
func (p *pass) inMotion(unreadySince, now time.Time) bool {
	// The first pods are made just before Ready is first written, and times are whole seconds.
	const slack = 2 * time.Second
	for _, m := range p.members {
		switch {
		case m.pod == nil:
			if m.ordinal < p.size && now.Sub(unreadySince) < startPatience {
				return true
			}
		case m.pod.DeletionTimestamp != nil: // which is when its grace ends
			if now.Sub(m.pod.DeletionTimestamp.Time) < stopPatience {
				return true
			}
		case unreadySince.Sub(m.pod.CreationTimestamp.Time) < slack && now.Sub(m.pod.CreationTimestamp.Time) < startPatience:
			return true
		}
	}
	return false
}

// reportPaused never leaves Ready True, since the pods may not run what the spec says.
func (p *pass) reportPaused(earlier []metav1.Condition) {
	const message = "the operator changes nothing until spec.paused is false"
	for _, kind := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionProgressing} {
		if last := meta.FindStatusCondition(earlier, kind); last != nil {
			*meta.FindStatusCondition(p.status.Conditions, kind) = *last // for the time of its transition
		}
		p.set(kind, metav1.ConditionFalse, v1alpha1.ReasonPaused, message)
	}
}

func (p *pass) set(kind string, is metav1.ConditionStatus, reason, format string, args ...any) {
	setCondition(&p.status.Status, kind, is, reason, fmt.Sprintf(format, args...))
}

// reportAvailable takes the pods' readiness for whether clients are served, since that is what the Service goes by.
func (p *pass) reportAvailable() {
	if p.status.ReadyReplicas == 0 {
		p.set(v1alpha1.ConditionAvailable, metav1.ConditionFalse, v1alpha1.ReasonNoReadyPod, "no pod takes clients; the Ready condition says why")
	} else {
		p.set(v1alpha1.ConditionAvailable, metav1.ConditionTrue, v1alpha1.ReasonServing, "%d of %d pods take clients", p.status.ReadyReplicas, p.size)
	}
}

func (g *brokerGroup) report(p *pass) {
	// A dead node's pod stays ready for a while, so here the operator wants a leader's word too.
	switch answered := slices.ContainsFunc(p.members, func(m member) bool { return m.info != nil }); {
	case g.leader != nil || p.status.ReadyReplicas == 0:
		p.reportAvailable()
	case answered:
		p.set(v1alpha1.ConditionAvailable, metav1.ConditionFalse, v1alpha1.ReasonNoLeader, "no pod leads, so clients wait; bring back a majority of the pods")
	default:
		p.set(v1alpha1.ConditionAvailable, metav1.ConditionUnknown, v1alpha1.ReasonUnreachable, "pods are ready, but none answers the operator")
	}
	g.reportHealth()
}

func (s analyzerSet) report(p *pass) {
	p.reportAvailable()
	s.reportHealth(p)
}
