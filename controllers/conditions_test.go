package controllers

import (
	"fmt"
	"testing"
	"time"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/operate"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

const yes, no = metav1.ConditionTrue, metav1.ConditionFalse

func (ns namespace) kstatus(kind, name string) kstatus.Status {
	var object unstructured.Unstructured
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	require.NoError(ns.t, kube.Get(ns.t.Context(), ns.key(name), &object))
	result, err := kstatus.Compute(&object)
	require.NoError(ns.t, err)
	return result.Status
}

func TestKstatus(t *testing.T) {
	ns := newNamespace(t)
	for _, kind := range []string{broker, analyzer, policy, topic} {
		unseen := &unstructured.Unstructured{}
		unseen.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
		unseen.SetNamespace(ns.name)
		unseen.SetName("new")
		require.NoError(t, kube.Create(t.Context(), unseen, client.DryRunAll))
		result, err := kstatus.Compute(unseen)
		require.NoError(t, err)
		require.Equal(t, kstatus.InProgressStatus, result.Status, kind)
	}

	ns.apply(broker, "a", `{resources: {requests: {memory: 2Gi}, limits: {memory: 1Gi}}}`)
	ns.awaitStatus(broker, "a", v1alpha1.ConditionStalled, yes, v1alpha1.ReasonInvalidSpec, "")
	require.Equal(t, kstatus.FailedStatus, ns.kstatus(broker, "a"))
	g := ns.newGroup("a", lone)
	ns.awaitStatus(broker, "a", v1alpha1.ConditionProgressing, yes, v1alpha1.ReasonStarting, "")
	ns.awaitStatus(broker, "a", v1alpha1.ConditionAvailable, no, v1alpha1.ReasonNoReadyPod, "")
	require.Equal(t, kstatus.InProgressStatus, ns.kstatus(broker, "a"))
	g.run(0, podReady)
	g.await(v1alpha1.ReasonServing, "")
	require.Equal(t, kstatus.CurrentStatus, ns.kstatus(broker, "a"))
}

func TestDegradedAndAvailableFollowRaft(t *testing.T) {
	g := newNamespace(t).runGroup("a", `{}`)
	time.Sleep(3 * time.Second) // until the pods no longer count as new
	g.set(func() { g.lagging = []string{"a-broker-1"} })
	g.awaitStatus(broker, "a", v1alpha1.ConditionDegraded, yes, v1alpha1.ReasonCatchingUp, "a-broker-1")
	g.awaitStatus(broker, "a", v1alpha1.ConditionAvailable, yes, v1alpha1.ReasonServing, "3 of 3")
	g.set(func() { g.leaderless = true })
	g.awaitStatus(broker, "a", v1alpha1.ConditionAvailable, no, v1alpha1.ReasonNoLeader, "")
	g.set(func() { g.lagging, g.leaderless = nil, false })
	g.awaitStatus(broker, "a", v1alpha1.ConditionDegraded, no, v1alpha1.ReasonAsExpected, "")
	g.eventually(func(c *assert.CollectT) {
		var events eventsv1.EventList
		require.NoError(c, kube.List(t.Context(), &events, client.InNamespace(g.namespace.name)))
		require.Contains(c, fmt.Sprint(events.Items), "Degraded is True: pod a-broker-1")
	})
}

// RabbitMQ's operator once called a cluster healthy while a pod was stuck terminating.
func TestAPodThatOutstaysItsGraceIsAFault(t *testing.T) {
	now := time.Now()
	for late, want := range map[time.Duration]metav1.ConditionStatus{-10 * time.Second: no, time.Minute: yes} {
		g := newBrokerGroup()
		stuck := member{pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: now.Add(-late)}}}}
		g.pass = &pass{server: g, status: &g.Status.WorkloadStatus, size: 1, members: []member{stuck}}
		require.NoError(t, setReady(&g.Status.Status, 1, metav1.Condition{}, stuck.diagnose()))
		g.pass.report(now)
		is := map[string]metav1.ConditionStatus{}
		for _, c := range g.Status.Conditions {
			is[c.Type] = c.Status
		}
		require.Equal(t, no, is[v1alpha1.ConditionReady])
		require.Equal(t, want, is[v1alpha1.ConditionDegraded])
	}
}

func TestStorageNamesWhoHoldsTheDisk(t *testing.T) {
	g := newNamespace(t).runGroup("a", lone)
	g.awaitStatus(broker, "a", v1alpha1.ConditionStorageHealthy, yes, v1alpha1.ReasonAsExpected, "")
	for reason, full := range map[string]bool{v1alpha1.ReasonDiskFilling: false, v1alpha1.ReasonDiskFull: true} {
		g.set(func() {
			g.health = func(h *operate.Health) {
				b := h.Broker
				b.Filling, b.Disk.Refusing, b.Disk.UsedBytes, b.Lag = true, full, 270, 12345
				b.Holder = operate.Holder{Topic: "orders", Group: "billing", Bytes: 6 << 30}
			}
		})
		g.awaitStatus(broker, "a", v1alpha1.ConditionStorageHealthy, no, reason, `consumer group "billing" has yet to consume 6.0 GiB of topic "orders"`)
	}
	status := get[v1alpha1.BrokerGroup](g.namespace, "a").Status
	require.Equal(t, "75%", status.Disk)
	require.EqualValues(t, 12000, *status.Lag)

	g.set(func() { g.health, g.alter = nil, func(i *peer.Info) { i.Damage = "a bad checksum" } })
	g.awaitStatus(broker, "a", v1alpha1.ConditionStorageHealthy, no, v1alpha1.ReasonDiskDamaged, "a bad checksum")
}

func TestAnalyzerAndPolicyConditions(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(policy, "p", `{duration: 2h}`)
	ns.awaitStatus(policy, "p", v1alpha1.ConditionInUse, no, v1alpha1.ReasonUnused, "")
	ns.apply(analyzer, "a", `{periodPolicyRef: {name: p}}`)
	ns.awaitStatus(policy, "p", v1alpha1.ConditionInUse, yes, v1alpha1.ReasonReferenced, "AnalyzerSet a")
	ns.startPod(ns.observe("a-analyzer"), podReady)
	ns.awaitStatus(analyzer, "a", v1alpha1.ConditionPolicyApplied, no, v1alpha1.ReasonReloading, "PeriodPolicy p")
	ns.awaitStatus(analyzer, "a", v1alpha1.ConditionCaughtUp, yes, v1alpha1.ReasonAsExpected, "")
	require.True(t, fakePeriod.Add(-time.Hour).Equal(get[v1alpha1.AnalyzerSet](ns, "a").Status.LastSealedPeriod.Time))

	f := ns.fake("a-analyzer")
	f.set(func() {
		f.health = func(h *operate.Health) {
			h.Monitor.Period.Duration, h.Monitor.LagBytes, h.Monitor.Traces.DeletedEarly = 2*time.Hour, 1<<30, true
		}
	})
	ns.awaitStatus(analyzer, "a", v1alpha1.ConditionPolicyApplied, yes, v1alpha1.ReasonApplied, "2h")
	ns.awaitStatus(analyzer, "a", v1alpha1.ConditionCaughtUp, no, v1alpha1.ReasonBehind, "1.0 GiB")
	ns.awaitStatus(analyzer, "a", v1alpha1.ConditionStorageHealthy, no, v1alpha1.ReasonTracesCut, "retention.traces")
	f.set(func() { f.health = func(h *operate.Health) { h.Monitor.Disk.Refusing = true } })
	ns.awaitStatus(analyzer, "a", v1alpha1.ConditionStorageHealthy, no, v1alpha1.ReasonDiskFull, "a-analyzer-0 refuses trees")
}

func TestPausedObjectIsWatchedAndLeftAlone(t *testing.T) {
	g := newNamespace(t).runGroup("a", lone)
	g.apply(broker, "a", `{replicas: 1, paused: true, image: other}`)
	g.await(v1alpha1.ReasonPaused, "spec.paused")
	g.awaitStatus(broker, "a", v1alpha1.ConditionAvailable, yes, v1alpha1.ReasonServing, "")
	require.Equal(t, g.sts.Generation, get[appsv1.StatefulSet](g.namespace, "a-broker").Generation)
	g.change(`{replicas: 1, image: other}`)
	require.Equal(t, "other", g.sts.Spec.Template.Spec.Containers[0].Image)
}

func TestScaleSubresource(t *testing.T) {
	g := newNamespace(t).runGroup("a", lone)
	object, scale := get[v1alpha1.BrokerGroup](g.namespace, "a"), &autoscalingv1.Scale{}
	require.NoError(t, kube.SubResource("scale").Get(t.Context(), object, scale))
	require.EqualValues(t, 1, scale.Status.Replicas)
	require.Contains(t, scale.Status.Selector, labelInstance+"=a")
	scale.ResourceVersion, scale.Spec.Replicas = "", 2
	require.ErrorContains(t, kube.SubResource("scale").Update(t.Context(), object, client.WithSubResourceBody(scale)), "1, 3 or 5")
	scale.Spec.Replicas = 3
	require.NoError(t, kube.SubResource("scale").Update(t.Context(), object, client.WithSubResourceBody(scale)))
	g.awaitSize(3)
}
