package controllers

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

func setupAnalyzerSets(mgr manager.Manager, o *operator) error {
	b, r := newController(mgr, o, func() server { return analyzerSet{&v1alpha1.AnalyzerSet{}} })
	return b.Watches(&v1alpha1.PeriodPolicy{}, handler.EnqueueRequestsFromMapFunc(r.usersOfPolicy)).Complete(r)
}

func (o *operator) usersOfPolicy(ctx context.Context, policy client.Object) (users []reconcile.Request) {
	var sets v1alpha1.AnalyzerSetList
	if err := o.client.List(ctx, &sets, client.InNamespace(policy.GetNamespace())); err != nil {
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

func (s analyzerSet) realm() string { return analyzerRealm(s.Name) }

// analyzerRealm is no cluster's name, which starts with a letter.
func analyzerRealm(set string) string { return "_" + set }

func (s analyzerSet) replicas() int32 { return s.Spec.Replicas }

func (analyzerSet) maxReplicas() int32 { return config.MaxShards }

func (s analyzerSet) pollDelay() time.Duration {
	if meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.ConditionReady) {
		return pollWhileReady
	}
	return pollWhileChanging
}

// adaptPod has the Service drop a shard that is leaving before that closes its port.
func (analyzerSet) adaptPod(pod *corev1.PodTemplateSpec) {
	pod.Spec.Containers[0].ReadinessProbe = buildProbe("/readyz", 1, 2)
}

func (analyzerSet) converge(ctx context.Context, p *pass) error {
	return run(ctx,
		p.observeMembers,
		p.adoptClaims,
		p.growClaims,
		p.chooseRestore,
		p.ensureCertificates,
		p.connect,
		p.askHealth,
		p.markHandedOver,
		p.chooseShards,
		p.ensureServices,
		p.ensureExternalService,
		p.ensureNetworkPolicy,
		p.ensureConfig,
		p.ensureStatefulSet,
		p.awaitRevision,
		p.awaitRestore,
		p.replaceNextShard,
		p.checkShards,
		p.checkHealthAnswers,
	)
}

func (analyzerSet) inspect(ctx context.Context, p *pass) error {
	return run(ctx, p.observeMembers, p.observeCertificates, p.connect, p.askHealth, p.checkPods, p.checkHealthAnswers)
}

func (analyzerSet) ports() []port { return []port{{"cat", defaultPorts.CAT}, httpPort, peerPort} }

func (s analyzerSet) configure(ctx context.Context, p *pass, cfg *config.Config) error {
	var parse parser
	cfg.Monitor.Enabled = true
	cfg.Monitor.MaxDisk = p.diskBudget()
	cfg.Monitor.Shards, cfg.Monitor.Leaving = p.names.podHosts(p.shards), p.leavingShards()
	transcode(&parse, s.Spec.Analysis, &cfg.Monitor)
	cfg.Monitor.Alerts = parse.alerts(s.Spec.Alerts)
	transcode(&parse, s.Spec.Access, &cfg.Access)
	p.configureAccess(cfg)
	if err := parse.check(cfg); err != nil || s.Spec.PeriodPolicyRef == nil {
		return err
	}
	return configurePeriods(ctx, p, s.Spec.PeriodPolicyRef.Name, cfg)
}

func (p *parser) alerts(spec v1alpha1.Alerts) (alerts config.Alerts) {
	receivers := spec.Receivers
	spec.Receivers = nil
	transcode(p, spec, &alerts)
	for _, from := range receivers {
		to := config.Receiver{TokenFile: tokenFile(from.TokenKey)}
		from.TokenKey = ""
		transcode(p, from, &to)
		alerts.Receivers = append(alerts.Receivers, to)
	}
	return alerts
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
	p.policyMissing = true
	p.fault = notReady(v1alpha1.ReasonPeriodPolicyNotFound,
		"PeriodPolicy %s does not exist in this namespace: create it, or change spec.periodPolicyRef", policyName)
	last, err := p.lastConfig(ctx)
	if last == nil || err != nil {
		return cmp.Or(err, p.fault)
	}
	cfg.Monitor.Period, cfg.Monitor.Retention = last.Monitor.Period, last.Monitor.Retention
	return nil
}

func (s analyzerSet) publish(host, ip, httpURL string) {
	s.Status.Addresses = v1alpha1.AnalyzerAddresses{IP: ip, Host: host, Port: int32(defaultPorts.CAT), HTTPPort: int32(defaultPorts.HTTP), HTTP: httpURL}
}

func (s analyzerSet) readyMessage() string {
	if len(s.Spec.Access.Anonymous.Reports) == 0 {
		return "serving readers with credentials, such as those in Secret " + adminSecret + "; for others, open reports in spec.access.anonymous.reports"
	}
	return "serving"
}
