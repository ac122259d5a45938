package controllers

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// group is a BrokerGroup under test, with its pods and their fake servers.
type group struct {
	namespace
	*fakeGroup
	id   string
	sts  *appsv1.StatefulSet
	pods map[int]*corev1.Pod
}

func (ns namespace) newGroup(name, spec string) *group {
	ns.t.Helper()
	g := &group{namespace: ns, fakeGroup: ns.fake(name), id: name, pods: map[int]*corev1.Pod{}}
	g.change(spec)
	return g
}

// runGroup returns a group that is ready, and led by its first pod.
func (ns namespace) runGroup(name, spec string) *group {
	ns.t.Helper()
	g := ns.newGroup(name, spec)
	for ordinal := range int(*g.sts.Spec.Replicas) {
		g.bind(g.createClaim(g.sts, ordinal))
		g.run(ordinal, podReady)
	}
	g.await(v1alpha1.ReasonServing, "")
	return g
}

// change applies a spec that changes the StatefulSet.
func (g *group) change(spec string) {
	g.t.Helper()
	g.apply(broker, g.id, spec)
	g.sts = g.observe(g.id + "-broker")
}

func (g *group) run(ordinal int, status corev1.PodStatus) {
	g.t.Helper()
	g.pods[ordinal] = g.startOrdinal(g.sts, ordinal, status)
}

func (g *group) stop(ordinal int) {
	g.t.Helper()
	require.NoError(g.t, kube.Delete(g.t.Context(), g.pods[ordinal]))
}

func (g *group) await(reason, words string) {
	g.t.Helper()
	g.awaitReady(broker, g.id, reason, words)
}

// awaitSize plays the StatefulSet controller, short of its pods, until it is to have n.
func (g *group) awaitSize(n int32) {
	g.t.Helper()
	for g.sts = g.observe(g.sts.Name); *g.sts.Spec.Replicas != n; {
		g.sts = g.observe(g.sts.Name)
	}
}

func (g *group) requireKept(ordinals ...int) {
	g.t.Helper()
	for _, ordinal := range ordinals {
		var pod corev1.Pod
		require.NoError(g.t, kube.Get(g.t.Context(), g.key(g.pods[ordinal].Name), &pod))
		require.Equal(g.t, g.pods[ordinal].UID, pod.UID)
	}
}

func (g *group) awaitPeers(n int) {
	g.t.Helper()
	g.eventually(func(c *assert.CollectT) { require.Len(c, g.config(g.sts.Name).Peers, n) })
}

func TestReadyFollowsRaft(t *testing.T) {
	g := newNamespace(t).runGroup("a", `{}`)
	require.Equal(t, "a-broker-0", get[v1alpha1.BrokerGroup](g.namespace, "a").Status.Leader)

	last := func(alter func(*peer.Info)) func() {
		return func() {
			g.alter = func(info *peer.Info) {
				if info.Self.Name == "a-broker-2" {
					alter(info)
				}
			}
		}
	}
	for _, test := range []struct {
		fault                 func()
		reason, words, leader string
	}{
		{func() { g.lagging = []string{"a-broker-1"} }, v1alpha1.ReasonCatchingUp, "a-broker-1 has yet to catch up, and lacks 5000", "a-broker-0"},
		{func() { g.learners = []string{"a-broker-1"} }, v1alpha1.ReasonCatchingUp, "a-broker-1 has no vote", "a-broker-0"},
		{last(func(i *peer.Info) { i.Self.ID++ }), v1alpha1.ReasonCatchingUp, "a-broker-2 is not in touch with leader", "a-broker-0"},
		{last(func(i *peer.Info) { i.Damage = "bad checksum" }), v1alpha1.ReasonCatchingUp, "bad checksum", "a-broker-0"},
		{last(func(i *peer.Info) { i.Serving, i.Group = true, "rival" }), v1alpha1.ReasonForeignVolume, "a-broker-0 and a-broker-2", ""},
		{last(func(i *peer.Info) { i.Self.Name = "b-broker-0" }), v1alpha1.ReasonUnreachable, "b-broker-0 answers at its address", "a-broker-0"},
		{func() { g.leaderless = true }, v1alpha1.ReasonNoLeader, "no pod leads", ""},
		{func() { g.leader = "a-broker-1" }, v1alpha1.ReasonServing, "", "a-broker-1"},
	} {
		g.set(func() {
			g.lagging, g.learners, g.alter, g.leaderless = nil, nil, nil, false
			test.fault()
		})
		g.await(test.reason, test.words)
		require.Equal(t, test.leader, get[v1alpha1.BrokerGroup](g.namespace, "a").Status.Leader)
	}
}

func TestUnreachableGroupsDoNotTakeTurns(t *testing.T) {
	ns := newNamespace(t)
	var groups []*group
	for i := range 8 {
		g := ns.newGroup(fmt.Sprint("g", i), fmt.Sprintf(`{replicas: 1, cluster: c%d}`, i))
		g.set(func() { g.hang = true })
		t.Cleanup(func() { g.set(func() { g.hang = false }) })
		g.run(0, podReady)
		groups = append(groups, g)
	}
	ns.eventually(func(c *assert.CollectT) {
		var hung int
		for _, g := range groups {
			hung += int(g.hung.Load())
		}
		require.Greater(c, hung, len(groups)/2, "each is waited for two thirds of the time")
	})
	ns.runGroup("sound", lone)
	groups[0].await(v1alpha1.ReasonUnreachable, "does not answer the operator on port 7700")
}

func TestScalingDownAndUp(t *testing.T) {
	g := newNamespace(t).runGroup("a", `{}`)
	revision := g.sts.Status.UpdateRevision

	g.set(func() { g.leader, g.lagging, g.refuse = "a-broker-2", []string{"a-broker-0"}, errors.New("busy") })
	g.apply(broker, "a", lone)
	g.await(v1alpha1.ReasonCatchingUp, "a-broker-0")
	g.set(func() { g.lagging = nil })
	g.await(v1alpha1.ReasonScaling, "busy")
	require.EqualValues(t, 3, *get[appsv1.StatefulSet](g.namespace, "a-broker").Spec.Replicas, "members keep their pods")

	g.set(func() { g.refuse = nil })
	g.awaitSize(1)
	require.Equal(t, []string{"hand over to a-broker-0", "remove a-broker-2", "remove a-broker-1"}, g.asked())
	require.Len(t, g.config("a-broker").Peers, 3, "an empty first pod must not found a group while the others run")

	// A pod that restarts before it goes joins again.
	g.start("a-broker-1")
	g.awaitSize(2)
	g.awaitSize(1)
	require.Equal(t, "remove a-broker-1", g.asked()[3])
	g.stop(1)
	g.awaitPeers(3)
	g.stop(2)
	g.awaitPeers(1)
	g.await(v1alpha1.ReasonServing, "")
	require.Zero(t, get[policyv1.PodDisruptionBudget](g.namespace, "a-broker").Spec.MinAvailable.IntValue())

	g.change(`{replicas: 5}`)
	require.Len(t, g.config("a-broker").Peers, 5, "written before any new pod can start")
	for ordinal := 1; ordinal < 5; ordinal++ {
		g.run(ordinal, podReady)
	}
	g.await(v1alpha1.ReasonServing, "")
	require.Equal(t, 3, get[policyv1.PodDisruptionBudget](g.namespace, "a-broker").Spec.MinAvailable.IntValue())
	require.Equal(t, revision, g.sts.Status.UpdateRevision)
	g.requireKept(0)
}

func TestWeakMemberIsRemovedFirst(t *testing.T) {
	g := newNamespace(t).runGroup("a", `{}`)
	g.stop(1)
	g.apply(broker, "a", lone)
	g.awaitSize(1)
	require.Equal(t, []string{"remove a-broker-1", "remove a-broker-2"}, g.asked())
}

func TestRemovedPodThatIsWantedIsRestarted(t *testing.T) {
	g := newNamespace(t).runGroup("a", `{}`)
	g.set(func() { g.drop("a-broker-1") })
	g.awaitDeleted(g.pods[1])
	g.run(1, podReady)
	g.await(v1alpha1.ReasonServing, "")
	g.requireKept(0, 2)
}

func TestSmallerObjectStartsEveryKeptClaim(t *testing.T) {
	ns := newNamespace(t)
	g := ns.runGroup("a", `{}`)
	require.NoError(t, kube.Delete(t.Context(), get[v1alpha1.BrokerGroup](ns, "a")))
	ns.eventually(func(c *assert.CollectT) { // as the garbage collector would
		require.NoError(c, kube.Delete(t.Context(), g.sts))
	})
	for ordinal := range 3 {
		g.stop(ordinal)
	}

	g.change(lone)
	require.EqualValues(t, 3, *g.sts.Spec.Replicas, "the first volume has no majority alone")
	require.Len(t, g.config("a-broker").Peers, 3)
	for ordinal := range 3 {
		g.run(ordinal, podReady)
	}
	g.awaitSize(1)
}

func TestGroupThatWasNeverFoundedShrinks(t *testing.T) {
	g := newNamespace(t).newGroup("a", `{}`)
	g.set(func() {
		g.alter = func(info *peer.Info) { *info = peer.Info{Self: info.Self, Waiting: "for its peers"} }
	})
	g.run(0, podUnready)
	g.await(v1alpha1.ReasonStarting, "a-broker-1")

	g.change(lone)
	require.EqualValues(t, 1, *g.sts.Spec.Replicas)
	g.awaitDeleted(g.pods[0]) // it has read the list of three
}

func TestRollTakesFollowersFirstAndWaitsForEach(t *testing.T) {
	g := newNamespace(t).runGroup("a", `{}`)
	g.set(func() { g.leader = "a-broker-2" })
	g.change(`{retention: 1h}`)

	g.awaitDeleted(g.pods[1])
	g.await(v1alpha1.ReasonStarting, "a-broker-1 does not exist")
	g.set(func() { g.lagging = []string{"a-broker-1"} })
	g.run(1, podReady)
	g.await(v1alpha1.ReasonCatchingUp, "a-broker-1")
	g.requireKept(0, 2)

	g.set(func() { g.lagging = nil })
	g.awaitDeleted(g.pods[0])
	g.run(0, podUnready)
	g.await(v1alpha1.ReasonUpdating, "a-broker-2 is replaced once")
	g.requireKept(2)

	g.setPodStatus(g.pods[0], podReady)
	g.awaitDeleted(g.pods[2])
	g.run(2, podReady)
	g.await(v1alpha1.ReasonServing, "")
}

func TestBadImageStopsAtOnePod(t *testing.T) {
	g := newNamespace(t).runGroup("a", `{}`)
	g.change(`{image: typo}`)
	g.awaitDeleted(g.pods[2])
	g.run(2, podBadImage)
	g.await(v1alpha1.ReasonImagePullFailed, "a-broker-2")

	// Another pod's bad moment must not spread it.
	g.set(func() { g.leaderless = true })
	g.setPodStatus(g.pods[1], corev1.PodStatus{})
	g.await(v1alpha1.ReasonStarting, "a-broker-1")
	g.requireKept(0, 1)
	g.set(func() { g.leaderless = false })
	g.setPodStatus(g.pods[1], podReady)

	g.change(`{image: right}`)
	for _, ordinal := range []int{2, 1, 0} {
		g.awaitDeleted(g.pods[ordinal])
		g.run(ordinal, podReady)
	}
	g.await(v1alpha1.ReasonServing, "")
}

func TestCorrectionReachesAGroupThatIsWhollyDown(t *testing.T) {
	g := newNamespace(t).newGroup("a", `{image: typo}`)
	g.set(func() { g.leaderless = true })
	for ordinal := range 3 {
		g.run(ordinal, podBadImage)
	}
	g.change(`{image: right}`)
	for _, ordinal := range []int{2, 1, 0} {
		g.awaitDeleted(g.pods[ordinal])
		g.run(ordinal, podUnready)
	}
}
