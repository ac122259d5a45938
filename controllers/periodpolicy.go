package controllers

import (
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

func setupPeriodPolicies(mgr manager.Manager, o *operator) error {
	// After an update this is called with the old set too, so the policy that it has left hears of it.
	policyOf := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, set client.Object) []reconcile.Request {
		ref := set.(*v1alpha1.AnalyzerSet).Spec.PeriodPolicyRef
		if ref == nil {
			return nil
		}
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: set.GetNamespace(), Name: ref.Name}}}
	})
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.PeriodPolicy{}).
		Watches(&v1alpha1.AnalyzerSet{}, policyOf, specOnly).
		Complete(reconcile.AsReconciler(o.client, policyReconciler{o}))
}

type policyReconciler struct{ *operator }

// Reconcile reports whether a policy makes a usable configuration, and who uses it.
func (r policyReconciler) Reconcile(ctx context.Context, policy *v1alpha1.PeriodPolicy) (reconcile.Result, error) {
	before, status := policy.DeepCopy(), &policy.Status
	ready := metav1.Condition{Reason: v1alpha1.ReasonAccepted, Message: "AnalyzerSets can use this policy"}
	err := setReady(&status.Status, policy.Generation, ready, applyPolicy(policy.Spec, new(config.Default())))

	status.UsedBy = nil
	for _, user := range r.usersOfPolicy(ctx, policy) {
		status.UsedBy = append(status.UsedBy, user.Name)
	}
	if slices.Sort(status.UsedBy); len(status.UsedBy) > 0 {
		setCondition(&status.Status, v1alpha1.ConditionInUse, metav1.ConditionTrue, v1alpha1.ReasonReferenced, "used by AnalyzerSet "+strings.Join(status.UsedBy, ", "))
	} else {
		setCondition(&status.Status, v1alpha1.ConditionInUse, metav1.ConditionFalse, v1alpha1.ReasonUnused, "no AnalyzerSet names this policy in spec.periodPolicyRef")
	}
	return outcome(errors.Join(err, r.saveStatus(ctx, before, policy, before.Status.Conditions, status.Conditions)), 0)
}

func applyPolicy(policy v1alpha1.PeriodPolicySpec, cfg *config.Config) error {
	var parse parser
	cfg.Monitor.Period = config.Period{
		Duration:    parse.duration(policy.Duration),
		Ahead:       parse.duration(policy.Ahead),
		Grace:       parse.duration(policy.Grace),
		MaxLateness: parse.duration(policy.MaxLateness),
		TimeZone:    policy.TimeZone,
	}
	cfg.Monitor.Retention = config.MonitorRetention{
		Traces:  parse.duration(policy.Retention.Traces),
		Reports: parse.duration(policy.Retention.Reports),
	}
	return parse.check(cfg)
}
