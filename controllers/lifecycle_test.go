package controllers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/operate"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

func (ns namespace) newClass(expands bool) string {
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: ns.name}, Provisioner: "example.test/disk", AllowVolumeExpansion: &expands}
	require.NoError(ns.t, kube.Create(ns.t.Context(), class))
	return class.Name
}

// resize applies a larger size, and plays the garbage collector and the controller for the StatefulSet that is made again.
func (g *group) resize(spec string) {
	g.t.Helper()
	g.apply(broker, g.id, spec)
	g.eventually(func(c *assert.CollectT) {
		old := get[appsv1.StatefulSet](g.namespace, g.sts.Name)
		require.Equal(c, []string{metav1.FinalizerOrphanDependents}, old.Finalizers, "its pods must stay")
		old.Finalizers = nil
		require.NoError(c, kube.Update(g.t.Context(), old))
	})
	g.sts = g.observe(g.sts.Name)
	for _, pod := range g.pods {
		g.eventually(func(c *assert.CollectT) {
			require.NoError(c, kube.Get(g.t.Context(), g.key(pod.Name), pod))
			pod.OwnerReferences[0].UID = g.sts.UID
			require.NoError(c, kube.Update(g.t.Context(), pod))
		})
	}
}

func (g *group) claim(ordinal int) *corev1.PersistentVolumeClaim {
	return get[corev1.PersistentVolumeClaim](g.namespace, "data-"+g.pods[ordinal].Name)
}

func (g *group) setClaim(ordinal int, capacity string, conditions ...corev1.PersistentVolumeClaimCondition) {
	claim := g.claim(ordinal)
	claim.Status.Capacity, claim.Status.Conditions = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(capacity)}, conditions
	require.NoError(g.t, kube.Status().Update(g.t.Context(), claim))
}

func TestClaimsGrowWhileFullDisksKeepEveryPodDown(t *testing.T) {
	ns := newNamespace(t)
	storage := `{storage: {storageClassName: ` + ns.newClass(true)
	g := ns.runGroup("a", storage+`}}`)
	g.set(func() { g.leaderless = true })
	for _, pod := range g.pods {
		g.setPodStatus(pod, podWith(corev1.ContainerStatus{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: "no space left"}}}))
	}
	g.await(v1alpha1.ReasonCrashLoop, "no space left")

	g.resize(storage + `, size: 20Gi}}`)
	for _, ordinal := range []int{2, 1, 0} {
		require.Equal(t, "20Gi", g.claim(ordinal).Spec.Resources.Requests.Storage().String())
		g.awaitDeleted(g.pods[ordinal])
		g.run(ordinal, podUnready)
	}
	require.EqualValues(t, 20<<30, g.config(g.sts.Name).Broker.MaxDisk)
	require.Equal(t, "20Gi", g.sts.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().String())
}

func TestResizeAndPodChangeDoNotWaitForEachOther(t *testing.T) {
	ns := newNamespace(t)
	storage := `storage: {storageClassName: ` + ns.newClass(true)
	g := ns.runGroup("a", `{`+storage+`}}`)
	for ordinal := range 3 {
		g.setClaim(ordinal, "10Gi", corev1.PersistentVolumeClaimCondition{
			Type: corev1.PersistentVolumeClaimFileSystemResizePending, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(),
		})
	}
	g.resize(`{image: new, ` + storage + `, size: 20Gi}}`)
	for _, ordinal := range []int{2, 1, 0} {
		g.awaitDeleted(g.pods[ordinal])
		g.run(ordinal, podReady)
	}
	g.await(v1alpha1.ReasonResizing, "data-a-broker-0 has 10Gi, and is growing to 20Gi")
	for ordinal := range 3 {
		g.setClaim(ordinal, "20Gi")
	}
	g.await(v1alpha1.ReasonServing, "")
}

func TestPodIsRemountedOnceForAFileSystemThatWaits(t *testing.T) {
	ago := func(d time.Duration) metav1.Time { return metav1.NewTime(time.Now().Add(-d)) }
	for _, test := range []struct {
		podAge, pendingFor time.Duration
		want               bool
	}{{time.Hour, time.Second, false}, {time.Hour, 2 * resizePatience, true}, {time.Second, 2 * resizePatience, false}} {
		m := member{pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: ago(test.podAge)}}, claim: &corev1.PersistentVolumeClaim{}}
		m.claim.Status.Conditions = []corev1.PersistentVolumeClaimCondition{{
			Type: corev1.PersistentVolumeClaimFileSystemResizePending, Status: corev1.ConditionTrue, LastTransitionTime: ago(test.pendingFor),
		}}
		require.Equal(t, test.want, m.awaitsRemount(), "%+v", test)
	}
}

func TestClaimThatCannotGrowHoldsNothingElseUp(t *testing.T) {
	ns := newNamespace(t)
	storage := `storage: {storageClassName: ` + ns.newClass(false)
	g := ns.runGroup("a", `{replicas: 1, `+storage+`}}`)
	g.resize(`{replicas: 1, image: new, ` + storage + `, size: 20Gi}}`)
	g.awaitDeleted(g.pods[0])
	g.run(0, podReady)
	g.await(v1alpha1.ReasonClaimNotGrown, "data-a-broker-0 cannot grow to 20Gi")
	require.EqualValues(t, 10<<30, g.config(g.sts.Name).Broker.MaxDisk)
}

func TestCorrectionReachesThePodsThatBlockARoll(t *testing.T) {
	g := newNamespace(t).runGroup("a", `{replicas: 5}`)
	g.set(func() { g.lagging = []string{"a-broker-1", "a-broker-2"} })
	g.await(v1alpha1.ReasonCatchingUp, "a-broker-1")
	g.change(`{replicas: 5, resources: {requests: {memory: 4Gi}}}`)
	g.awaitDeleted(g.pods[2])
	g.run(2, podReady)
	g.await(v1alpha1.ReasonCatchingUp, "a-broker-1")
	g.requireKept(0, 1, 3, 4)

	g.set(func() { g.lagging = []string{"a-broker-1"} })
	g.awaitDeleted(g.pods[1])
	g.requireKept(0, 3, 4)
}

func TestPodOnANewVolumeIsNotTakenForTheMemberOfItsName(t *testing.T) {
	g := newNamespace(t).runGroup("a", `{}`)
	g.change(`{image: new}`)
	g.awaitDeleted(g.pods[2])
	g.set(func() {
		g.alter = func(info *peer.Info) {
			if info.Self.Name == "a-broker-2" {
				info.Self.ID++ // while the leader still counts the old one as caught up
			}
		}
	})
	g.run(2, podReady)
	g.await(v1alpha1.ReasonCatchingUp, "a-broker-2 is not in touch")
	g.requireKept(0, 1)
}

func TestLonePodWaitsForNoOther(t *testing.T) {
	g := newNamespace(t).runGroup("a", lone)
	require.Nil(t, g.pods[0].Spec.Containers[0].Lifecycle, "nothing holds its stop up")
	require.LessOrEqual(t, *g.pods[0].Spec.TerminationGracePeriodSeconds, int64(30))
	g.change(`{replicas: 1, image: new}`)
	g.awaitDeleted(g.pods[0])
	require.Empty(t, g.asked())
	require.Empty(t, get[v1alpha1.BrokerGroup](g.namespace, "a").Finalizers)
}

func TestPodsStartTogetherAndLiveWithoutAMajority(t *testing.T) {
	set := newNamespace(t).newGroup("a", `{}`).sts
	require.Equal(t, appsv1.ParallelPodManagement, set.Spec.PodManagementPolicy)
	server := set.Spec.Template.Spec.Containers[0]
	require.Equal(t, "/healthz", server.StartupProbe.HTTPGet.Path)
	require.Equal(t, "/healthz", server.LivenessProbe.HTTPGet.Path)
}

func TestFormatIsTurnedOnOnlyWhenEveryPodReadsIt(t *testing.T) {
	g := newNamespace(t).runGroup("a", `{}`)
	reads := func(second int) {
		g.set(func() {
			g.health = func(h *operate.Health) {
				if h.HighestFormat = 2; h.Name == "a-broker-1" {
					h.HighestFormat = second
				}
			}
		})
	}
	requireFormats := func(inUse, highest int32) {
		status := get[v1alpha1.BrokerGroup](g.namespace, "a").Status
		require.Equal(t, []int32{inUse, highest}, []int32{status.Format, status.HighestFormat})
		require.EqualValues(t, inUse, g.config(g.sts.Name).Format)
	}
	reads(1)
	g.apply(broker, "a", `{format: 2}`)
	g.await(v1alpha1.ReasonFormatRefused, "because a-broker-1 reads only up to 1")
	requireFormats(1, 1)

	reads(2)
	g.await(v1alpha1.ReasonServing, "")
	requireFormats(2, 2)
	g.requireKept(0, 1, 2)

	g.stop(1)
	g.await(v1alpha1.ReasonStarting, "a-broker-1")
	requireFormats(2, 0)
}

func podRestoring(state corev1.ContainerState) corev1.PodStatus {
	return corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{Name: restoreContainer, State: state}}}
}

var podRestored = podRestoring(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}})

func TestGroupIsRestoredIntoItsFirstPodOnce(t *testing.T) {
	g := newNamespace(t).newGroup("a", `{restoreFrom: {claimName: backups, files: [typo]}}`)
	require.EqualValues(t, 1, *g.sts.Spec.Replicas)
	g.bind(g.createClaim(g.sts, 0))
	g.run(0, podRestoring(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: "no such file"}}))
	g.await(v1alpha1.ReasonRestoreFailed, "no such file")

	g.change(`{restoreFrom: {claimName: backups, files: [daily/a.tar.zst]}}`)
	g.awaitDeleted(g.pods[0])
	g.run(0, podRestoring(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}))
	g.await(v1alpha1.ReasonRestoring, "daily/a.tar.zst")
	require.Equal(t, []string{"restore", "/backup/daily/a.tar.zst", "--data-dir", "/data/millrace", "--if-empty"}, g.pods[0].Spec.InitContainers[0].Args)

	g.setPodStatus(g.pods[0], podRestored)
	g.awaitSize(3)
	require.Empty(t, g.sts.Spec.Template.Spec.InitContainers)
	g.await(v1alpha1.ReasonStarting, "")
	require.EqualValues(t, 1, get[v1alpha1.BrokerGroup](g.namespace, "a").Status.RestoredFiles)

	g.apply(broker, "b", `{}`)
	require.ErrorContains(t, g.tryApply(broker, "b", `{restoreFrom: {claimName: c, files: [f]}}`), "only when the object is created")
	require.ErrorContains(t, g.tryApply(broker, "c", `{restoreFrom: {claimName: c, files: [f, g]}}`), "one file")
	require.ErrorContains(t, g.tryApply(broker, "c", `{restoreFrom: {claimName: c, files: [../f]}}`), "within the claim")
}

func TestRestoreIsNotSkippedForClaimsThatAreBeingDeleted(t *testing.T) {
	g := newNamespace(t).runGroup("a", `{}`)
	require.NoError(t, kube.Delete(t.Context(), get[v1alpha1.BrokerGroup](g.namespace, "a")))
	require.NoError(t, kube.Delete(t.Context(), g.sts))
	for ordinal := range 3 {
		require.NoError(t, kube.Delete(t.Context(), g.claim(ordinal))) // its finalizer keeps it, as while its pod stops
	}
	time.Sleep(time.Second) // for the operator's cache
	g.change(`{restoreFrom: {claimName: backups, files: [a.tar.zst]}}`)
	require.Len(t, g.sts.Spec.Template.Spec.InitContainers, 1)
	require.Zero(t, get[v1alpha1.BrokerGroup](g.namespace, "a").Status.RestoredFiles)
}

func TestEachShardIsRestoredFromItsOwnFile(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(analyzer, "a", `{replicas: 3, restoreFrom: {claimName: backups, files: [zero, one]}}`)
	for ordinal, file := range []string{"/backup/zero", "/backup/one"} {
		set := ns.observe("a-analyzer")
		require.EqualValues(t, ordinal+1, *set.Spec.Replicas)
		require.Contains(t, set.Spec.Template.Spec.InitContainers[0].Args, file)
		ns.startOrdinal(set, ordinal, podRestored)
	}
	set := ns.observe("a-analyzer")
	require.EqualValues(t, 3, *set.Spec.Replicas)
	require.Empty(t, set.Spec.Template.Spec.InitContainers)
}

// shardSet is an AnalyzerSet of two pods under test.
type shardSet struct{ *group }

func (ns namespace) runShards() shardSet {
	ns.apply(analyzer, "a", `{replicas: 2}`)
	s := shardSet{&group{namespace: ns, fakeGroup: ns.fake("a-analyzer"), sts: ns.observe("a-analyzer"), pods: map[int]*corev1.Pod{}}}
	for ordinal := range 2 {
		s.bind(s.createClaim(s.sts, ordinal))
		s.run(ordinal, podReady)
	}
	s.await(v1alpha1.ReasonServing, "")
	return s
}

func (s shardSet) await(reason, words string) {
	s.t.Helper()
	s.awaitReady(analyzer, "a", reason, words)
}

// say sets what the two pods report.
func (s shardSet) say(first, second api.Shard) {
	s.set(func() {
		s.health = func(h *operate.Health) {
			if h.Monitor.Shard = first; h.Name == "a-analyzer-1" {
				h.Monitor.Shard = second
			}
		}
	})
}

func TestShardGoesOnlyOnceItHasHandedOverAndNobodyAsksIt(t *testing.T) {
	s := newNamespace(t).runShards()
	asking := api.Shard{Others: []string{"a-analyzer-1"}}
	s.say(asking, api.Shard{Leaving: true, HandOver: "no shard that stays has room"})
	s.apply(analyzer, "a", lone)
	s.await(v1alpha1.ReasonScaling, "no shard that stays has room")
	require.Equal(t, []string{"a-analyzer-1"}, s.config(s.sts.Name).Monitor.Leaving)

	s.say(asking, api.Shard{Leaving: true, HandedOver: true})
	s.await(v1alpha1.ReasonScaling, "stops once no other asks it")
	require.Len(t, s.config(s.sts.Name).Monitor.Shards, 1)
	require.EqualValues(t, 2, *get[appsv1.StatefulSet](s.namespace, s.sts.Name).Spec.Replicas)

	s.say(api.Shard{}, api.Shard{Leaving: true, HandedOver: true})
	s.awaitSize(1)
	s.stop(1)
	s.await(v1alpha1.ReasonServing, "")
	require.Contains(t, s.claim(1).Annotations, annotationHandedOver)

	s.apply(analyzer, "a", `{replicas: 2}`)
	s.awaitSize(2)
	require.NotContains(t, s.claim(1).Annotations, annotationHandedOver)
	s.requireKept(0)
}

func TestShardOnAClaimThatTheOwnerMadeHandsOverToo(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(analyzer, "a", `{replicas: 2}`)
	set := ns.observe("a-analyzer")
	set.Spec.VolumeClaimTemplates[0].Labels = nil
	for ordinal := range 2 {
		ns.bind(ns.createClaim(set, ordinal))
		ns.startOrdinal(set, ordinal, podReady)
	}
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonServing, "")
	ns.apply(analyzer, "a", lone)
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonScaling, "a-analyzer-1 stays until another has its reports")
}

func TestShardThatIsWantedAgainAfterItsHandOverIsRestarted(t *testing.T) {
	s := newNamespace(t).runShards()
	s.say(api.Shard{}, api.Shard{HandedOver: true})
	s.setPodStatus(s.pods[1], podUnready)
	s.awaitDeleted(s.pods[1])
	s.requireKept(0)
}

func TestSmallerSetOfTheSameNameHasEveryKeptClaimHandedOver(t *testing.T) {
	s := newNamespace(t).runShards()
	s.stop(1)
	require.NoError(t, kube.Delete(t.Context(), get[v1alpha1.AnalyzerSet](s.namespace, "a")))
	s.apply(analyzer, "a", lone)
	s.await(v1alpha1.ReasonStarting, "a-analyzer-1 does not exist yet")
	require.Contains(t, s.config(s.sts.Name).Monitor.Leaving, "a-analyzer-1")
}

func TestHeirCanBeReplacedWhileAShardHandsOver(t *testing.T) {
	s := newNamespace(t).runShards()
	s.say(api.Shard{}, api.Shard{Leaving: true, HandOver: "its disk is full"})
	s.setPodStatus(s.pods[1], podUnready)
	s.apply(analyzer, "a", `{replicas: 1, image: new}`)
	s.sts = s.observe(s.sts.Name)
	s.awaitDeleted(s.pods[1])
	s.run(1, podUnready)
	s.awaitDeleted(s.pods[0])
}
