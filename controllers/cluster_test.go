package controllers

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/cluster/admin"
)

var someLeft = admin.Left{Unconsumed: 7, Holds: []admin.Hold{{Topic: "orders", Group: "billing", Messages: 7}}}

func (g *group) read() *v1alpha1.BrokerGroup { return get[v1alpha1.BrokerGroup](g.namespace, g.id) }

func (g *group) awaitDrained(reason, words string) {
	g.t.Helper()
	g.awaitCondition(broker, g.id, v1alpha1.ConditionDrained, reason, words)
}

func (g *group) delete(options ...client.DeleteOption) {
	g.t.Helper()
	require.NoError(g.t, kube.Delete(g.t.Context(), g.read(), options...))
}

func (g *group) awaitGone() {
	g.t.Helper()
	g.eventually(func(c *assert.CollectT) {
		require.True(c, apierrors.IsNotFound(kube.Get(g.t.Context(), g.key(g.id), &v1alpha1.BrokerGroup{})))
	})
}

func (g *group) awaitFinalizers(want ...string) {
	g.t.Helper()
	g.eventually(func(c *assert.CollectT) { require.ElementsMatch(c, want, g.read().Finalizers) })
}

// runPair returns a cluster of two groups, of which the first holds messages.
func runPair(t *testing.T) (a, b *group) {
	ns := newNamespace(t)
	a, b = ns.runGroup("a", lone), ns.runGroup("b", lone)
	a.set(func() { a.left = someLeft })
	a.awaitFinalizers(drainFinalizer)
	return a, b
}

func TestAddingAGroupRestartsNobody(t *testing.T) {
	ns := newNamespace(t)
	a := ns.runGroup("a", lone)
	other := ns.runGroup("other", `{replicas: 1, cluster: apart}`)
	b := ns.newGroup("b", lone)
	b.set(func() { b.state = admin.Joining })
	b.run(0, podReady)
	b.await(v1alpha1.ReasonJoining, "until it has joined")

	require.Equal(t, []string{"a-broker." + ns.name + ".svc"}, ns.config("b-broker").Broker.Join)
	ns.eventually(func(c *assert.CollectT) {
		require.Equal(c, []string{"b-broker." + ns.name + ".svc"}, ns.config("a-broker").Broker.Join)
	})
	require.Empty(t, ns.config("other-broker").Broker.Join)
	require.Empty(t, other.read().Finalizers)
	require.Equal(t, a.sts.Generation, get[appsv1.StatefulSet](ns, "a-broker").Generation)
	a.requireKept(0)

	b.set(func() { b.state = admin.Active })
	b.await(v1alpha1.ReasonServing, "")
}

func TestAClusterHasOneServiceForAllItsGroups(t *testing.T) {
	ns := newNamespace(t)
	a, b := ns.runGroup("a", lone), ns.runGroup("b", lone)
	apart := ns.runGroup("apart", `{replicas: 1, cluster: Far_Apart}`)

	service := get[corev1.Service](ns, "defaultcluster-cluster")
	require.Equal(t, []int32{9876, 8080}, servicePorts(service))
	require.Len(t, service.OwnerReferences, 2, "it goes with the last")
	for g, member := range map[*group]bool{a: true, b: true, apart: false} {
		require.Equal(t, member, labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(g.pods[0].Labels)))
		require.Equal(t, member, g.read().Status.ClusterAddresses.NameServerIP == service.Spec.ClusterIP+":9876")
	}
	require.Equal(t, "http://far-apart-cluster."+ns.name+".svc:9876", apart.read().Status.ClusterAddresses.NameServerURL)

	alike := ns.newGroup("alike", `{replicas: 1, cluster: far-apart}`)
	alike.run(0, podReady)
	alike.await(v1alpha1.ReasonNameTaken, "far-apart-cluster")
}

func TestDrainingAndCallingItOff(t *testing.T) {
	a, _ := runPair(t)
	a.set(func() { a.refuse = errors.New("no other group is active") })
	a.apply(broker, "a", `{replicas: 1, draining: true}`)
	a.awaitDrained(v1alpha1.ReasonRefused, "no other group is active")
	a.set(func() { a.refuse = nil })
	a.awaitDrained(v1alpha1.ReasonMessagesLeft, "7 of topic orders for consumer group billing")
	a.set(func() { a.left = admin.Left{} })
	a.awaitDrained(v1alpha1.ReasonEmpty, "")
	a.set(func() { a.leaderless = true })
	a.awaitDrained(v1alpha1.ReasonUnknown, "no leader")

	a.set(func() { a.leaderless = false })
	a.apply(broker, "a", lone)
	a.await(v1alpha1.ReasonServing, "")
	require.Nil(t, meta.FindStatusCondition(a.read().Status.Conditions, v1alpha1.ConditionDrained))
	require.Equal(t, []string{"drain a", "undrain a"}, a.asked())
	a.requireKept(0)
}

func TestDeletedGroupDrainsBeforeItGoes(t *testing.T) {
	a, b := runPair(t)
	a.delete()
	a.awaitDrained(v1alpha1.ReasonMessagesLeft, "deletion waits for this")
	a.set(func() { a.left = admin.Left{} })
	a.awaitGone()
	require.Equal(t, []string{"drain a", "remove group a, force false"}, a.asked())
	b.awaitFinalizers()

	a.apply(broker, "a", lone)
	a.await(v1alpha1.ReasonServing, "")
	require.Equal(t, "undrain a", a.asked()[2], "its old volume says that it was removed")
}

func TestDeletionsThatDoNotWait(t *testing.T) {
	t.Run("whole cluster", func(t *testing.T) {
		a, b := runPair(t)
		a.delete()
		b.delete()
		a.awaitGone()
		b.awaitGone()
	})
	t.Run("orphaned pods", func(t *testing.T) {
		a, _ := runPair(t)
		a.delete(client.PropagationPolicy(metav1.DeletePropagationOrphan))
		a.awaitFinalizers(metav1.FinalizerOrphanDependents)
		require.Empty(t, a.asked())
	})
	t.Run("no data", func(t *testing.T) {
		a, _ := runPair(t)
		c := a.newGroup("c", lone)
		c.awaitFinalizers(drainFinalizer)
		c.delete()
		c.awaitGone()
	})
}

func TestGroupThatWentUndrainedIsDroppedLoudly(t *testing.T) {
	a, _ := runPair(t)
	a.set(func() { a.listed = []admin.Group{{Name: "b"}, {Name: "foreign", Reachable: true}, {Name: "gone"}} })
	a.eventually(func(c *assert.CollectT) {
		var events eventsv1.EventList
		require.NoError(c, kube.List(t.Context(), &events, client.InNamespace(a.namespace.name)))
		i := slices.IndexFunc(events.Items, func(e eventsv1.Event) bool { return e.Reason == "GroupDropped" })
		require.GreaterOrEqual(c, i, 0)
		require.Contains(c, events.Items[i].Note, "data-gone-broker-*")
	})
	require.Equal(t, []string{"remove group gone, force true"}, a.asked(), "one that is only down stays")
}
