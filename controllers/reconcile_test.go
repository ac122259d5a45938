package controllers

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/millrace/millrace/api/v1alpha1"
)

const lone = `{replicas: 1}`

func TestReadySaysWhenNothingIsOpen(t *testing.T) {
	ns := newNamespace(t)
	for kind, test := range map[string]struct{ set, setting string }{
		broker:   {"same-broker", "spec.access.anonymous.topics"},
		analyzer: {"same-analyzer", "spec.access.anonymous.reports"},
	} {
		ns.apply(kind, "same", lone)
		ns.startPod(ns.observe(test.set), podReady)
		ns.awaitReady(kind, "same", v1alpha1.ReasonServing, test.setting)
	}
	require.EqualValues(t, 1, get[v1alpha1.BrokerGroup](ns, "same").Status.ReadyReplicas)
}

func TestReadySaysWhatIsWrong(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(broker, "a", `{replicas: 1, storage: {storageClassName: fast}}`)
	set := ns.observe("a-broker")
	pod := ns.startPod(set, corev1.PodStatus{})
	ns.awaitReady(broker, "a", v1alpha1.ReasonStarting, "not ready yet")

	claim := ns.createClaim(set, 0)
	ns.awaitReady(broker, "a", v1alpha1.ReasonClaimUnbound, "data-a-broker-0 is not bound: check its events and StorageClass fast")
	ns.bind(claim)

	crashed := func(exit corev1.ContainerStateTerminated) corev1.PodStatus {
		return podWith(corev1.ContainerStatus{State: waiting("CrashLoopBackOff", ""), LastTerminationState: corev1.ContainerState{Terminated: &exit}})
	}
	unschedulable := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "Insufficient cpu"}
	for _, test := range []struct {
		status        corev1.PodStatus
		reason, words string
	}{
		{corev1.PodStatus{Conditions: []corev1.PodCondition{unschedulable}}, v1alpha1.ReasonUnschedulable, "Insufficient cpu"},
		{podWith(corev1.ContainerStatus{Image: "typo:1", State: waiting("ImagePullBackOff", "")}), v1alpha1.ReasonImagePullFailed, "cannot pull image typo:1"},
		{podWith(corev1.ContainerStatus{State: waiting("CreateContainerError", "no such file")}), v1alpha1.ReasonContainerNotCreated, "no such file"},
		{crashed(corev1.ContainerStateTerminated{ExitCode: 1, Message: "starting\ndamage \x1b[2J\n"}), v1alpha1.ReasonCrashLoop, `code 1 ("damage \x1b[2J")`},
		{crashed(corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}), v1alpha1.ReasonCrashLoop, "spec.resources.limits.memory"},
		{podReady, v1alpha1.ReasonServing, ""},
		{podWith(corev1.ContainerStatus{Started: new(true)}), v1alpha1.ReasonNotServing, "/readyz"},
		{podReady, v1alpha1.ReasonServing, ""},
	} {
		ns.setPodStatus(pod, test.status)
		ns.awaitReady(broker, "a", test.reason, test.words)
	}

	pod.Finalizers, pod.ResourceVersion = []string{"example.test/stuck"}, ""
	require.NoError(t, kube.Update(t.Context(), pod))
	require.NoError(t, kube.Delete(t.Context(), pod))
	ns.awaitReady(broker, "a", v1alpha1.ReasonStopping, "a-broker-0")
	require.Zero(t, get[v1alpha1.BrokerGroup](ns, "a").Status.ReadyReplicas)
}

func TestRefusedPodSettingIsReportedAndCorrected(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(broker, "a", `{resources: {requests: {memory: 2Gi}, limits: {memory: 1Gi}}}`)
	ns.awaitReady(broker, "a", v1alpha1.ReasonInvalidSpec, "memory limit")
	ns.apply(broker, "a", lone)
	ns.awaitReady(broker, "a", v1alpha1.ReasonStarting, "")
}

func TestOutdatedPodIsReplaced(t *testing.T) {
	for name, test := range map[string]struct {
		before, after string
		status        corev1.PodStatus
	}{
		"configuration":   {lone, `{replicas: 1, retention: 1h}`, podReady},
		"removed setting": {`{replicas: 1, nodeSelector: {disk: ssd}}`, lone, podReady},
		"corrected image": {`{replicas: 1, image: typo}`, `{replicas: 1, image: right}`, podBadImage},
	} {
		t.Run(name, func(t *testing.T) {
			ns := newNamespace(t)
			ns.apply(broker, "a", test.before)
			old := ns.startPod(ns.observe("a-broker"), test.status)

			ns.apply(broker, "a", test.after)
			ns.awaitReady(broker, "a", v1alpha1.ReasonUpdating, "")
			require.Equal(t, old.UID, get[corev1.Pod](ns, old.Name).UID, "kept until the StatefulSet knows the new template")

			set := ns.observe("a-broker")
			ns.awaitDeleted(old)
			require.Empty(t, ns.startPod(set, podReady).Spec.NodeSelector)
			ns.awaitReady(broker, "a", v1alpha1.ReasonServing, "")
			ns.eventually(func(c *assert.CollectT) {
				var events eventsv1.EventList
				require.NoError(c, kube.List(t.Context(), &events, client.InNamespace(ns.name)))
				// The API server writes events of its own.
				require.True(c, slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return strings.Contains(e.Note, "Replacing pod a-broker-0") }))
			})
		})
	}
}

func TestPeriodPolicyComesChangesAndGoes(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(analyzer, "a", `{periodPolicyRef: {name: p}}`)
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonPeriodPolicyNotFound, "PeriodPolicy p does not exist")

	ns.apply(policy, "p", `{}`)
	set := ns.observe("a-analyzer")
	ns.startPod(set, podReady)
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonServing, "")

	ns.apply(policy, "p", `{retention: {reports: 8760h}}`)
	ns.awaitReady(policy, "p", v1alpha1.ReasonAccepted, "")
	ns.eventually(func(c *assert.CollectT) {
		require.Equal(c, 8760*time.Hour, ns.config(set.Name).Monitor.Retention.Reports)
	})

	require.NoError(t, kube.Delete(t.Context(), get[v1alpha1.PeriodPolicy](ns, "p")))
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonPeriodPolicyNotFound, "")
	require.Equal(t, set.Generation, get[appsv1.StatefulSet](ns, set.Name).Generation, "nothing restarts")

	// Other changes still go through.
	ns.apply(analyzer, "a", `{periodPolicyRef: {name: p}, access: {anonymous: {reports: [shop]}}}`)
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonPeriodPolicyNotFound, "")
	cfg := ns.config("a-analyzer")
	require.Equal(t, []string{"shop"}, cfg.Access.Anonymous.Reports)
	require.Equal(t, 8760*time.Hour, cfg.Monitor.Retention.Reports, "a missing policy must not shorten retention")
}

func TestDiskBudgetFollowsAnEnlargedClaim(t *testing.T) {
	ns := newNamespace(t)
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: ns.name}, Provisioner: "example.test/disk", AllowVolumeExpansion: new(true)}
	require.NoError(t, kube.Create(t.Context(), class))
	ns.apply(broker, "a", `{replicas: 1, storage: {storageClassName: `+class.Name+`}}`)
	claim := ns.bind(ns.createClaim(ns.observe("a-broker"), 0))

	claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("20Gi")
	ns.eventually(func(c *assert.CollectT) { require.NoError(c, kube.Update(t.Context(), claim)) }) // admission learns of the class
	ns.observe("a-broker")
	require.EqualValues(t, 20<<30, ns.config("a-broker").Broker.MaxDisk)
}

func TestDriftIsRepaired(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(broker, "a", lone)
	set := ns.observe("a-broker")

	set.Labels = nil // which also takes it out of the operator's cache
	set.Spec.Replicas = new(int32(3))
	set.Spec.Template.Spec.Containers[0].Image = "edited"
	require.NoError(t, kube.Update(t.Context(), set))
	require.NoError(t, kube.Delete(t.Context(), get[corev1.Service](ns, "a-broker")))

	service := get[corev1.Service](ns, "a-broker")
	ns.eventually(func(c *assert.CollectT) {
		set := get[appsv1.StatefulSet](ns, "a-broker")
		require.EqualValues(c, 1, *set.Spec.Replicas)
		require.Equal(c, defaultImage.Name, set.Spec.Template.Spec.Containers[0].Image)
		require.Equal(c, operatorName, set.Labels[labelManagedBy])
		require.Equal(c, service.Spec.ClusterIP, ns.config("a-broker").Advertise)
	})
}

func TestSomebodyElsesObjectIsLeftAlone(t *testing.T) {
	ns := newNamespace(t)
	theirs := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns.name, Name: "a-broker"}, Data: map[string]string{"k": "v"}}
	require.NoError(t, kube.Create(t.Context(), theirs))
	ns.apply(broker, "a", lone)
	ns.awaitReady(broker, "a", v1alpha1.ReasonNameTaken, "ConfigMap a-broker")
	require.Equal(t, theirs.ResourceVersion, get[corev1.ConfigMap](ns, "a-broker").ResourceVersion)

	require.NoError(t, kube.Delete(t.Context(), theirs))
	ns.awaitReady(broker, "a", v1alpha1.ReasonStarting, "")
}

func TestRecreatedObjectAdoptsWhatWasLeft(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(broker, "a", lone)
	pod := ns.startPod(ns.observe("a-broker"), podReady)
	require.NoError(t, kube.Delete(t.Context(), get[v1alpha1.BrokerGroup](ns, "a")))

	ns.apply(broker, "a", lone)
	ns.awaitReady(broker, "a", v1alpha1.ReasonServing, "")
	require.True(t, metav1.IsControlledBy(get[appsv1.StatefulSet](ns, "a-broker"), get[v1alpha1.BrokerGroup](ns, "a")))
	require.Equal(t, pod.UID, get[corev1.Pod](ns, pod.Name).UID)
}

func TestUnchangedObjectCausesNoWrites(t *testing.T) {
	ns := newNamespace(t)
	require.NoError(t, client.IgnoreAlreadyExists(kube.Create(t.Context(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}})))
	var writes []string
	cluster := rest.CopyConfig(kubeConfig)
	cluster.Wrap(func(next http.RoundTripper) http.RoundTripper { return writeRecorder{next, &writes} })
	c, err := client.New(cluster, client.Options{})
	require.NoError(t, err)
	o := uncachedOperator(c)
	requireNoWrites := func(r reconcile.Reconciler) {
		t.Helper()
		_, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: ns.key("a")})
		require.NoError(t, err)
		require.Empty(t, writes)
	}

	for _, test := range []struct {
		kind, spec string
		server     server
	}{
		{broker, `{replicas: 1, external: {host: mq.example.test, anonymous: true, labels: {a: b}}, networkPolicy: {clients: [{podSelector: {}}]}}`, newBrokerGroup()},
		{analyzer, passThrough, analyzerSet{&v1alpha1.AnalyzerSet{}}},
	} {
		ns.apply(test.kind, "a", test.spec)
		ns.startPod(ns.observe("a-"+test.server.component()), podReady)
		ns.awaitReady(test.kind, "a", v1alpha1.ReasonServing, "")

		requireNoWrites(&reconciler{o, func() server { return test.server }})
	}

	ns.apply(topic, "a", `{queues: 8, deletionPolicy: Delete}`)
	ns.awaitReady(topic, "a", v1alpha1.ReasonApplied, "")
	requireNoWrites(reconcile.AsReconciler(c, topicReconciler{o}))
	ns.apply(policy, "a", `{}`)
	ns.awaitReady(policy, "a", v1alpha1.ReasonAccepted, "")
	requireNoWrites(reconcile.AsReconciler(c, policyReconciler{o}))
}

func uncachedOperator(c client.Client) *operator {
	secrets := &secretCache{byName: map[string]client.Reader{}}
	for _, name := range secretNames {
		secrets.byName[name] = c
	}
	return &operator{client: c, uncached: c, secrets: secrets, events: &events.FakeRecorder{}, image: defaultImage, dial: dialFakes, namespace: testOptions.OwnNamespace}
}

type writeRecorder struct {
	next   http.RoundTripper
	writes *[]string
}

func (w writeRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		*w.writes = append(*w.writes, request.Method+" "+request.URL.Path)
	}
	return w.next.RoundTrip(request)
}
