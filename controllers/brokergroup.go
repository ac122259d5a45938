package controllers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

func setupBrokerGroups(mgr manager.Manager, o *operator) error {
	b, r := newController(mgr, o, func() server { return newBrokerGroup() })
	return b.Owns(&policyv1.PodDisruptionBudget{}).
		Watches(&v1alpha1.BrokerGroup{}, handler.EnqueueRequestsFromMapFunc(r.groupsInCluster), specOnly).
		Watches(&v1alpha1.Topic{}, handler.EnqueueRequestsFromMapFunc(r.groupsOfTopic), specOnly).
		Complete(r)
}

// brokerGroup is a BrokerGroup, and what one pass learns of it.
type brokerGroup struct {
	*v1alpha1.BrokerGroup
	*pass

	// others are the cluster's other groups, those being deleted included.
	others []v1alpha1.BrokerGroup
	// leader is nil unless a pod serves as one.
	leader *member
	// joining is set while the group waits for its cluster.
	joining bool
	// unmonitored is set if analyzerSetRef names nothing.
	unmonitored bool
}

func newBrokerGroup() *brokerGroup {
	return &brokerGroup{BrokerGroup: &v1alpha1.BrokerGroup{}}
}

func (g *brokerGroup) converge(ctx context.Context, p *pass) error {
	g.pass = p
	return run(ctx,
		g.observeMembers,
		g.adoptClaims,
		g.growClaims,
		g.chooseRestore,
		g.observeOthers,
		g.ensureFinalizer,
		g.ensureCertificates,
		g.connect,
		g.askMembers,
		g.askHealth,
		g.ensureServices,
		g.ensureClusterService,
		g.ensureExternalService,
		g.ensureNetworkPolicy,
		g.tendCluster,
		g.chooseSize,
		g.ensureConfig,
		g.ensureStatefulSet,
		g.ensureDisruptionBudget,
		g.awaitRevision,
		g.awaitRestore,
		g.removeLeavingMember,
		g.replaceNextPod,
		g.checkGroup,
	)
}

func (g *brokerGroup) inspect(ctx context.Context, p *pass) error {
	g.pass = p
	return run(ctx, g.observeMembers, g.observeCertificates, g.connect, g.askMembers, g.askHealth,
		g.checkAnswers, g.checkVolumes, g.checkLeader, g.checkVoters, g.checkPods)
}

func (g *brokerGroup) object() client.Object { return g.BrokerGroup }

func (*brokerGroup) component() string { return "broker" }

func (g *brokerGroup) realm() string { return g.Spec.Cluster }

func (g *brokerGroup) replicas() int32 { return g.Spec.Replicas }

func (*brokerGroup) maxReplicas() int32 { return 5 }

func (*brokerGroup) ports() []port {
	return []port{
		{"nameserver", defaultPorts.NameServer}, {"broker", defaultPorts.Broker}, {"vip", defaultPorts.VIP},
		{"qmq", defaultPorts.QMQ}, httpPort, peerPort,
	}
}

func (g *brokerGroup) pollDelay() time.Duration {
	if meta.IsStatusConditionTrue(g.Status.Conditions, v1alpha1.ConditionReady) && g.DeletionTimestamp == nil {
		return pollWhileReady
	}
	return pollWhileChanging
}

func (g *brokerGroup) configure(ctx context.Context, p *pass, cfg *config.Config) error {
	var parse parser
	cfg.Peers = g.peerList()
	cfg.Broker.Enabled = true
	cfg.Broker.Name = g.Name
	cfg.Broker.Cluster = g.Spec.Cluster
	cfg.Broker.Join = g.joinList()
	cfg.Broker.Retention = parse.duration(g.Spec.Retention)
	cfg.Broker.MaxDisk = p.diskBudget()
	transcode(&parse, g.Spec.Access, &cfg.Access)
	if !slices.ContainsFunc(cfg.Access.Users, func(u config.User) bool { return u.Key == applicationKey }) {
		all := []string{"*"}
		cfg.Access.Users = append(cfg.Access.Users, config.User{Key: applicationKey, Send: all, Consume: config.Scope{Topics: all, Groups: all}})
	}
	p.configureAccess(cfg)
	if err := errors.Join(g.openTopics(ctx, cfg), g.configureOutside(ctx, cfg)); err != nil {
		return err
	}
	if c := g.Spec.Cutover; c != nil {
		cfg.Broker.Cutover = config.Cutover{NameServers: c.NameServers, OrderedTopics: c.OrderedTopics, Key: c.Key, SecretFile: tokenFile(c.TokenKey)}
	}
	if ref := g.Spec.AnalyzerSetRef; ref != nil {
		set, err := find(ctx, p, ref.Name, &v1alpha1.AnalyzerSet{})
		if err != nil {
			return err
		}
		g.unmonitored = set == nil
		cfg.Broker.Flows.Monitor = names{g.Namespace, ref.Name, analyzerSet{}.component()}.host()
	}
	return parse.check(cfg)
}

func (g *brokerGroup) adaptPod(template *corev1.PodTemplateSpec) {
	maps.Copy(template.Labels, clusterLabels(g.Spec.Cluster))
	pod := &template.Spec
	container := &pod.Containers[0]
	// The server already waits out an election before it says that it is unready.
	container.ReadinessProbe = buildProbe("/readyz", 1, 2)
	container.ReadinessProbe.TimeoutSeconds = 2
	// Handing over and seeing clients off take a few seconds. The rest is for a checkpoint, which replay can do without.
	pod.TerminationGracePeriodSeconds = new(int64(20))
}

func (g *brokerGroup) ensureDisruptionBudget(ctx context.Context) error {
	_, err := ensure(ctx, g.pass, buildDisruptionBudget(g.names, g.size), func(have, want *policyv1.PodDisruptionBudget) { have.Spec = want.Spec })
	return err
}

func (g *brokerGroup) publish(host, ip, httpURL string) {
	g.Status.Addresses = brokerAddresses(host, ip)
	g.Status.Addresses.HTTP = httpURL
}

func brokerAddresses(host, ip string) v1alpha1.BrokerAddresses {
	return v1alpha1.BrokerAddresses{
		NameServer:    hostPort(host, defaultPorts.NameServer),
		NameServerURL: "http://" + hostPort(host, defaultPorts.NameServer),
		NameServerIP:  hostPort(ip, defaultPorts.NameServer),
		QMQMeta:       "http://" + hostPort(host, defaultPorts.HTTP) + "/meta/address",
	}
}

func (g *brokerGroup) readyMessage() string {
	switch {
	case g.draining():
		return "serving consumers while it drains"
	case g.unmonitored:
		return "serving, but its flows go nowhere: AnalyzerSet " + g.Spec.AnalyzerSetRef.Name + " does not exist in this namespace"
	case len(g.config.Access.Anonymous.Topics) == 0:
		return "serving clients with credentials, such as those in Secret " + applicationSecret + "; for others, open topics in spec.access.anonymous.topics"
	}
	return "serving"
}
