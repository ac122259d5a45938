package controllers

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/millrace/millrace/api/v1alpha1"
)

// drainFinalizer keeps a deleted group running until it is drained and out of routes.
const drainFinalizer = "millrace.dev/drain"

// ensureFinalizer holds a group only while it has a cluster to leave. So a lone group goes at
// once, even without an operator, and so does a whole cluster or namespace.
func (g *brokerGroup) ensureFinalizer(ctx context.Context) error {
	hold := slices.ContainsFunc(g.others, func(other v1alpha1.BrokerGroup) bool { return other.DeletionTimestamp == nil })
	if g.DeletionTimestamp == nil || !hold {
		return g.setFinalizer(ctx, hold)
	}

	if controllerutil.ContainsFinalizer(g.BrokerGroup, metav1.FinalizerDeleteDependents) {
		return notReady(v1alpha1.ReasonStopping, "a foreground deletion is stopping the pods, which then start again to drain")
	}
	set, err := lookUp(ctx, g.pass, g.names.base(), &appsv1.StatefulSet{})
	if err != nil {
		return err
	}
	orphaned := controllerutil.ContainsFinalizer(g.BrokerGroup, metav1.FinalizerOrphanDependents) || set != nil && !metav1.IsControlledBy(set, g.BrokerGroup)
	hasData := slices.ContainsFunc(g.members, func(m member) bool { return !m.empty() })
	return g.setFinalizer(ctx, hasData && !orphaned)
}

// setFinalizer ends the pass if it changes anything.
func (g *brokerGroup) setFinalizer(ctx context.Context, hold bool) error {
	return g.changeFinalizer(ctx, g.BrokerGroup, drainFinalizer, hold)
}

func (o *operator) changeFinalizer(ctx context.Context, object client.Object, finalizer string, hold bool) error {
	change, after := controllerutil.RemoveFinalizer, object.DeepCopyObject().(client.Object)
	if hold {
		change = controllerutil.AddFinalizer
	}
	if !change(after, finalizer) {
		return nil
	}
	err := o.client.Patch(ctx, after, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	return errOwnerChanged
}
