package controllers

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/cluster/admin"
)

// clusterTimeout is for calls in which one group waits for the others.
const clusterTimeout = 10 * time.Second

// othersInCluster returns the rest of a group's cluster, in order of name. They share memory with the cache.
func (r *reconciler) othersInCluster(ctx context.Context, group *v1alpha1.BrokerGroup) ([]v1alpha1.BrokerGroup, error) {
	var list v1alpha1.BrokerGroupList
	err := r.client.List(ctx, &list, client.InNamespace(group.Namespace), client.UnsafeDisableDeepCopy)
	// A slice of its own, or every waiting pass would hold the whole namespace's groups.
	var others []v1alpha1.BrokerGroup
	for _, other := range list.Items {
		if other.Name != group.Name && other.Spec.Cluster == group.Spec.Cluster {
			others = append(others, other)
		}
	}
	slices.SortFunc(others, func(a, b v1alpha1.BrokerGroup) int { return strings.Compare(a.Name, b.Name) })
	return others, err
}

func (r *reconciler) groupsInCluster(ctx context.Context, changed client.Object) (requests []reconcile.Request) {
	others, err := r.othersInCluster(ctx, changed.(*v1alpha1.BrokerGroup))
	if err != nil {
		log.FromContext(ctx).Error(err, "cannot list the groups of a cluster")
	}
	for _, other := range others {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&other)})
	}
	return requests
}

func (g *brokerGroup) observeOthers(ctx context.Context) (err error) {
	g.others, err = g.othersInCluster(ctx, g.BrokerGroup)
	return err
}

func (g *brokerGroup) namesOf(group string) names { return names{g.Namespace, group, g.component()} }

// joinList has the younger groups too, so that the oldest, should it lose its volumes, does not
// take sends without the cluster's subscriptions.
func (g *brokerGroup) joinList() (hosts []string) {
	for _, other := range g.others {
		hosts = append(hosts, g.namesOf(other.Name).host())
	}
	return hosts
}

func (g *brokerGroup) draining() bool { return g.Spec.Draining || g.DeletionTimestamp != nil }

// tendCluster makes the group's part in its cluster what the spec says. What goes wrong here
// is a fault that keeps no change from the pods, since a change may be the cure.
func (g *brokerGroup) tendCluster(ctx context.Context) error {
	if !g.draining() {
		meta.RemoveStatusCondition(&g.Status.Conditions, v1alpha1.ConditionDrained)
	}
	if g.leader == nil {
		g.setDrained(v1alpha1.ReasonUnknown, "the group has no leader to say what is left")
		return nil
	}
	calls, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()
	port := g.peers.Cluster(g.leader.address())
	view, err := port.List(calls)
	if err != nil {
		g.fault = notReady(v1alpha1.ReasonUnreachable, "leader %s does not say what its cluster holds%s", g.leader.name, refusal(err))
		g.setDrained(v1alpha1.ReasonUnknown, g.fault.Error())
		return nil
	}

	self := view.Self()
	g.joining = self.State == admin.Joining
	switch deleting := g.DeletionTimestamp != nil; {
	case deleting && (g.joining || self.State == admin.Removed):
		return g.setFinalizer(ctx, false)
	case g.joining:
		g.fault = notReady(v1alpha1.ReasonJoining, "the group takes no sends until it has joined cluster %s%s", g.Spec.Cluster, detail(self.Problem))
		g.setDrained(v1alpha1.ReasonUnknown, g.fault.Error())
	case self.State == admin.Removed || self.State == admin.Draining && !g.draining():
		g.fault = notReady(v1alpha1.ReasonJoining, "the group is %s, and is being put back into routes%s", self.State, refusal(port.Undrain(calls, g.Name)))
		g.setDrained(v1alpha1.ReasonUnknown, g.fault.Error())
	case g.draining():
		g.drain(calls, port, self)
	}
	return g.forgetDeletedGroups(calls, port, view)
}

func (g *brokerGroup) drain(ctx context.Context, port ClusterPort, self admin.Group) {
	var refused error
	switch {
	case self.State != admin.Draining || self.Left == nil:
		refused = port.Drain(ctx, g.Name)
		if refused == nil {
			g.setDrained(v1alpha1.ReasonUnknown, "the group has yet to say what is left"+detail(self.Problem))
		}
	case !self.Drained():
		g.setDrained(v1alpha1.ReasonMessagesLeft, "left in the group"+detail(self.Left.String()))
	default:
		if g.DeletionTimestamp != nil {
			refused = port.Remove(ctx, admin.Removal{Group: g.Name})
		}
		if refused == nil {
			g.setDrained(v1alpha1.ReasonEmpty, "nothing is left in the group")
		}
	}
	if refused != nil {
		g.setDrained(v1alpha1.ReasonRefused, "the cluster cannot let the group go"+refusal(refused))
	}
}

// setDrained does nothing on a group that is not to drain.
func (g *brokerGroup) setDrained(reason, message string) {
	if !g.draining() {
		return
	}
	drained := metav1.Condition{Type: v1alpha1.ConditionDrained, Status: metav1.ConditionFalse, Reason: reason, Message: message, ObservedGeneration: g.Generation}
	if reason == v1alpha1.ReasonEmpty {
		drained.Status = metav1.ConditionTrue
	} else if g.DeletionTimestamp != nil {
		drained.Message += "; deletion waits for this, unless you remove the finalizer " + drainFinalizer
	}
	meta.SetStatusCondition(&g.Status.Conditions, drained)
}

// forgetDeletedGroups takes out of routes each group that went without draining. That deletes
// no data: an object of its name finds the claims, and is put back.
func (g *brokerGroup) forgetDeletedGroups(ctx context.Context, port ClusterPort, view admin.Cluster) error {
	for _, listed := range view.Groups {
		hasObject := slices.ContainsFunc(g.others, func(other v1alpha1.BrokerGroup) bool { return other.Name == listed.Name })
		if listed.Name == g.Name || listed.Reachable || hasObject {
			continue
		}
		gone := g.namesOf(listed.Name)
		if orphan, err := find(ctx, g.pass, gone.base(), &appsv1.StatefulSet{}); err != nil {
			return err
		} else if orphan != nil {
			continue
		}
		if err := port.Remove(ctx, admin.Removal{Group: listed.Name, Force: true}); err != nil {
			g.events.Eventf(g.BrokerGroup, nil, corev1.EventTypeWarning, "GroupNotDropped", "DropGroup",
				"BrokerGroup %s is gone, and cannot be taken out of routes: %.500q", listed.Name, err)
		} else if listed.State != admin.Joining {
			g.events.Eventf(g.BrokerGroup, nil, corev1.EventTypeWarning, "GroupDropped", "DropGroup",
				"BrokerGroup %s went without draining, and is now out of routes. Its messages are still on the claims %s-*: create it again to have them consumed",
				listed.Name, dataVolume+"-"+gone.base())
		}
	}
	return nil
}
