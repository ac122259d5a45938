package controllers

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

func setupAnalyzerSets(mgr manager.Manager, image Image) error {
	b, r := newController(mgr, image, func() server { return analyzerSet{&v1alpha1.AnalyzerSet{}} })
	return b.Watches(&v1alpha1.PeriodPolicy{}, handler.EnqueueRequestsFromMapFunc(r.usersOfPolicy)).Complete(r)
}

func (r *reconciler) usersOfPolicy(ctx context.Context, policy client.Object) (users []reconcile.Request) {
	var sets v1alpha1.AnalyzerSetList
	if err := r.client.List(ctx, &sets, client.InNamespace(policy.GetNamespace())); err != nil {
		log.FromContext(ctx).Error(err, "cannot list the users of a PeriodPolicy")
	}
	for _, set := range sets.Items {
		if ref := set.Spec.PeriodPolicyRef; ref != nil && ref.Name == policy.GetName() {
			users = append(users, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&set)})
		}
	}
	return users
}

type analyzerSet struct{ *v1alpha1.AnalyzerSet }

func (s analyzerSet) object() client.Object { return s.AnalyzerSet }

func (analyzerSet) component() string { return "analyzer" }

func (s analyzerSet) replicas() int32 { return s.Spec.Replicas }

func (analyzerSet) pollDelay() time.Duration { return 0 }

func (analyzerSet) adaptPod(*corev1.PodSpec) {}

func (analyzerSet) converge(ctx context.Context, p *pass) error {
	return run(ctx, p.observeMembers, p.ensureServices, p.ensureConfig, p.ensureStatefulSet, p.awaitRevision, p.replaceOutdatedPod, p.checkPods)
}

// replaceOutdatedPod does not wait for the pod to be ready, since the new revision may be the cure.
func (p *pass) replaceOutdatedPod(ctx context.Context) error {
	if m := p.members[0]; m.present() && p.outdated(m) {
		return p.replace(ctx, m, whyOutdated)
	}
	return nil
}

func (analyzerSet) ports() []port { return []port{{"cat", defaultPorts.CAT}, httpPort} }

func (s analyzerSet) configure(ctx context.Context, p *pass, cfg *config.Config) error {
	var parse parser
	cfg.Monitor.Enabled = true
	cfg.Monitor.ExcludeDomains = s.Spec.ExcludeDomains
	cfg.Monitor.MaxDisk = p.diskBudget()
	cfg.Access.Anonymous.Reports = s.Spec.Access.Anonymous.Reports
	cfg.Access.Anonymous.Networks = parse.networks(s.Spec.Access.Anonymous.Networks)
	if err := parse.check(cfg); err != nil || s.Spec.PeriodPolicyRef == nil {
		return err
	}
	return configurePeriods(ctx, p, s.Spec.PeriodPolicyRef.Name, cfg)
}

func configurePeriods(ctx context.Context, p *pass, policyName string, cfg *config.Config) error {
	policy, err := find(ctx, p, policyName, &v1alpha1.PeriodPolicy{})
	if err != nil {
		return err
	}
	if policy != nil {
		return applyPolicy(policy.Spec, cfg)
	}

	// Keep the last values: the default retention could delete reports that the policy kept.
	p.fault = notReady(v1alpha1.ReasonPeriodPolicyNotFound,
		"PeriodPolicy %s does not exist in this namespace: create it, or change spec.periodPolicyRef", policyName)
	last, err := p.lastConfig(ctx)
	if last == nil || err != nil {
		return cmp.Or(err, p.fault)
	}
	cfg.Monitor.Period, cfg.Monitor.Retention = last.Monitor.Period, last.Monitor.Retention
	return nil
}

func (s analyzerSet) publish(host, ip string) {
	s.Status.Addresses = v1alpha1.AnalyzerAddresses{IP: ip, Host: host, HTTP: "http://" + hostPort(host, defaultPorts.HTTP)}
}

func (s analyzerSet) readyMessage() string {
	if len(s.Spec.Access.Anonymous.Reports) == 0 {
		return "taking telemetry, but every report is closed to readers: open some in spec.access.anonymous.reports"
	}
	return "serving"
}
