package controllers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
	stored "github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/operate"
	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

const (
	// deleteFinalizer is only on a Topic that asks for its messages to go with it. No other path deletes any.
	deleteFinalizer = "millrace.dev/delete-topic"

	// pollTopic is how soon a change by hand is undone, and retryTopic how soon one that failed is tried again.
	pollTopic, retryTopic = time.Minute, 3 * time.Second
)

func setupTopics(mgr manager.Manager, o *operator) error {
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.Topic{}, specOnly).
		WithOptions(manyWorkers()).
		Complete(reconcile.AsReconciler(o.client, topicReconciler{o}))
}

type topicReconciler struct{ *operator }

// Reconcile gives the cluster a topic's settings, which it leaves alone if it has them.
func (r topicReconciler) Reconcile(ctx context.Context, topic *v1alpha1.Topic) (reconcile.Result, error) {
	before := topic.DeepCopy()
	err := r.converge(ctx, topic)
	if stale(err) {
		return outcome(err, 0)
	}
	ready := metav1.Condition{Reason: v1alpha1.ReasonApplied, Message: "cluster " + topic.Spec.Cluster + " has the topic as written"}
	err = setReady(&topic.Status.Status, topic.Generation, ready, err)
	delay := retryTopic
	if meta.IsStatusConditionTrue(topic.Status.Conditions, v1alpha1.ConditionReady) {
		delay = pollTopic
	}
	return outcome(errors.Join(err, r.saveStatus(ctx, before, topic, before.Status.Conditions, topic.Status.Conditions)), delay)
}

func (r topicReconciler) converge(ctx context.Context, topic *v1alpha1.Topic) error {
	rivals, err := r.topicsOf(ctx, topic.Namespace, topic.Spec.Cluster, func(other *v1alpha1.Topic) bool {
		return other.Name != topic.Name && stored.Canonical(other.TopicName()) == stored.Canonical(topic.TopicName())
	})
	groups, listErr := r.groupsOf(ctx, topic)
	if err := errors.Join(err, listErr); err != nil {
		return err
	}

	deletes := topic.Spec.DeletionPolicy == v1alpha1.DeleteData
	if topic.DeletionTimestamp != nil {
		// Messages stay while another object wants them, and on the kept claims of a cluster that has gone.
		if deletes && controllerutil.ContainsFinalizer(topic, deleteFinalizer) && len(rivals) == 0 && len(groups) > 0 {
			err := r.atLeader(ctx, topic, groups, func(ctx context.Context, port ServerPort) error { return port.DeleteTopic(ctx, topic.TopicName()) })
			if err != nil {
				return err
			}
		}
		return cmp.Or(r.changeFinalizer(ctx, topic, deleteFinalizer, false), notReady(v1alpha1.ReasonStopping, "the object is being deleted"))
	}
	if err := r.changeFinalizer(ctx, topic, deleteFinalizer, deletes); err != nil {
		return err
	}

	switch {
	case len(rivals) > 0 && byAge(rivals[0], topic) < 0:
		return notReady(v1alpha1.ReasonDuplicate, "Topic %s is older and describes the same topic: delete one of the two", rivals[0].Name)
	case topic.Spec.Paused:
		return notReady(v1alpha1.ReasonPaused, "the operator changes nothing until spec.paused is false")
	case len(groups) == 0:
		return notReady(v1alpha1.ReasonClusterNotFound, "no BrokerGroup of this namespace has cluster %s: create one, or a Topic with another spec.cluster", topic.Spec.Cluster)
	}
	return r.atLeader(ctx, topic, groups, func(ctx context.Context, port ServerPort) error {
		is, err := port.PutTopic(ctx, operate.Topic{Name: topic.TopicName(), Queues: int(topic.Spec.Queues), RetryLimit: int(topic.Spec.RetryLimit), Pin: topic.Spec.Pin})
		if err == nil {
			topic.Status.Queues = int32(is.Queues) //nolint:gosec // A topic has at most 65,535.
		}
		return err
	})
}

// atLeader makes a call at each group's leader until one takes it. That group tells the others.
func (r topicReconciler) atLeader(ctx context.Context, topic *v1alpha1.Topic, groups []*v1alpha1.BrokerGroup, call func(context.Context, ServerPort) error) error {
	secret, err := r.secrets.get(ctx, topic.Namespace, tlsSecret)
	if err != nil {
		return err
	}
	failure := notReady(v1alpha1.ReasonNoLeader, "no BrokerGroup of cluster %s has a leader; their conditions say why", topic.Spec.Cluster)
	c := realmKeys{secret.Data, topic.Spec.Cluster}.certificates()
	credentials, err := pki.Config(c.trusted, c.operator, time.Now())
	if err != nil {
		return failure
	}
	peers := r.dial(credentials)
	defer peers.Close()
	for _, group := range groups {
		leader := member{pod: &corev1.Pod{}}
		if group.Status.Leader == "" || r.client.Get(ctx, client.ObjectKey{Namespace: group.Namespace, Name: group.Status.Leader}, leader.pod) != nil || leader.pod.Status.PodIP == "" {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, clusterTimeout)
		err := call(attempt, peers.Server(leader.address()))
		if cancel(); err == nil {
			return nil
		}
		failure = notReady(v1alpha1.ReasonRefused, "pod %s did not take the change%s", leader.pod.Name, refusal(err))
	}
	return failure
}

// byAge settles which of two objects for one topic counts.
func byAge(a, b *v1alpha1.Topic) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// topicsOf returns a cluster's Topics that match and are not being deleted, the oldest first. They are the cache's own.
func (o *operator) topicsOf(ctx context.Context, namespace, cluster string, match func(*v1alpha1.Topic) bool) (topics []*v1alpha1.Topic, _ error) {
	var list v1alpha1.TopicList
	err := o.client.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		if t := &list.Items[i]; t.Spec.Cluster == cluster && t.DeletionTimestamp == nil && match(t) {
			topics = append(topics, t)
		}
	}
	slices.SortFunc(topics, byAge)
	return topics, err
}

// groupsOf returns the groups of a topic's cluster that are not being deleted. They are the cache's own.
func (o *operator) groupsOf(ctx context.Context, topic *v1alpha1.Topic) (groups []*v1alpha1.BrokerGroup, _ error) {
	var list v1alpha1.BrokerGroupList
	err := o.client.List(ctx, &list, client.InNamespace(topic.Namespace), client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		if g := &list.Items[i]; g.Spec.Cluster == topic.Spec.Cluster && g.DeletionTimestamp == nil {
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, func(a, b *v1alpha1.BrokerGroup) int { return cmp.Compare(a.Name, b.Name) })
	return groups, err
}

func (o *operator) groupsOfTopic(ctx context.Context, topic client.Object) (requests []reconcile.Request) {
	groups, err := o.groupsOf(ctx, topic.(*v1alpha1.Topic))
	if err != nil {
		log.FromContext(ctx).Error(err, "cannot list the groups of a topic")
	}
	for _, group := range groups {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(group)})
	}
	return requests
}

// openTopics adds the anonymous Topics to those of the group's own spec. A duplicate opens nothing.
func (g *brokerGroup) openTopics(ctx context.Context, cfg *config.Config) error {
	topics, err := g.topicsOf(ctx, g.Namespace, g.Spec.Cluster, func(*v1alpha1.Topic) bool { return true })
	seen := map[string]bool{}
	for _, t := range topics {
		name := stored.Canonical(t.TopicName())
		if t.Spec.Anonymous && !seen[name] {
			cfg.Access.Anonymous.Topics = append(cfg.Access.Anonymous.Topics, t.TopicName())
		}
		seen[name] = true
	}
	return err
}
