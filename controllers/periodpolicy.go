package controllers

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

func setupPeriodPolicies(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.PeriodPolicy{}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), policyReconciler{mgr.GetClient()}))
}

type policyReconciler struct{ client client.Client }

// Reconcile reports whether a policy makes a usable configuration.
func (r policyReconciler) Reconcile(ctx context.Context, policy *v1alpha1.PeriodPolicy) (reconcile.Result, error) {
	before := policy.DeepCopy()
	ready := metav1.Condition{Reason: v1alpha1.ReasonAccepted, Message: "AnalyzerSets can use this policy"}
	err := setReady(&policy.Status, policy.Generation, ready, applyPolicy(policy.Spec, new(config.Default())))
	return outcome(errors.Join(err, patchStatus(ctx, r.client, before, policy)), 0)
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
