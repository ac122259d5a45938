package controllers

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

const passThrough = `{
	image: "example.test/other:2", imagePullPolicy: Always, imagePullSecrets: [{name: own}],
	resources: {requests: {cpu: "0.5"}, limits: {memory: 1000Mi}},
	podLabels: {team: a, app.kubernetes.io/instance: other}, podAnnotations: {note: b},
	nodeSelector: {disk: ssd}, tolerations: [{key: dedicated, operator: Exists}], priorityClassName: high,
	affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host}]}},
	topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]}`

func servicePorts(service *corev1.Service) (ports []int32) {
	for _, port := range service.Spec.Ports {
		ports = append(ports, port.Port)
	}
	return ports
}

func TestBrokerGroupObjects(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(broker, "a", `{cluster: orders, retention: 1h30m, storage: {size: 50Gi, storageClassName: fast},
		access: {anonymous: {topics: ["*", "a: b"], networks: [10.0.0.0/8]}}}`)
	ns.awaitReady(broker, "a", v1alpha1.ReasonStarting, "")

	service, cfg := get[corev1.Service](ns, "a-broker"), ns.config("a-broker")
	require.Equal(t, []int32{9876, 10911, 10909, 20881, 8080, 7700}, servicePorts(service))
	require.Equal(t, "0.0.0.0", cfg.Listen)
	require.Equal(t, service.Spec.ClusterIP, cfg.Advertise)
	require.False(t, cfg.Monitor.Enabled)
	require.Equal(t, config.Broker{Enabled: true, Name: "a", Cluster: "orders", Retention: 90 * time.Minute, ConsumerTimeout: time.Minute, MaxDisk: 50 << 30}, cfg.Broker)
	require.Equal(t, []string{"*", "a: b"}, cfg.Access.Anonymous.Topics)
	require.Equal(t, []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, cfg.Access.Anonymous.Networks)

	host := "a-broker." + ns.name + ".svc"
	require.Equal(t, v1alpha1.BrokerAddresses{
		NameServer:    host + ":9876",
		NameServerURL: "http://" + host + ":9876",
		NameServerIP:  service.Spec.ClusterIP + ":9876",
		QMQMeta:       "http://" + host + ":8080/meta/address",
		HTTP:          "http://" + host + ":8080",
	}, get[v1alpha1.BrokerGroup](ns, "a").Status.Addresses)

	set := get[appsv1.StatefulSet](ns, "a-broker").Spec
	require.Equal(t, appsv1.ParallelPodManagement, set.PodManagementPolicy)
	require.Equal(t, appsv1.OnDeleteStatefulSetStrategyType, set.UpdateStrategy.Type)
	require.EqualValues(t, "Retain", set.PersistentVolumeClaimRetentionPolicy.WhenDeleted)
	require.Equal(t, "fast", *set.VolumeClaimTemplates[0].Spec.StorageClassName)
	require.Equal(t, "50Gi", set.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().String())

	headless := get[corev1.Service](ns, set.ServiceName).Spec
	require.Equal(t, corev1.ClusterIPNone, headless.ClusterIP)
	require.True(t, headless.PublishNotReadyAddresses)

	require.EqualValues(t, 3, *set.Replicas)
	require.Len(t, cfg.Peers, 3)
	require.Equal(t, "a-broker-2.a-broker-pods."+ns.name+".svc", cfg.Peers["a-broker-2"])
	require.Equal(t, 2, get[policyv1.PodDisruptionBudget](ns, "a-broker").Spec.MinAvailable.IntValue())
}

func TestAnalyzerSetObjects(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(policy, "fast", `{duration: 5m, ahead: 1m, grace: 2m, maxLateness: 3h, retention: {traces: 4h, reports: 5h}}`)
	ns.apply(analyzer, "a", `{periodPolicyRef: {name: fast}, excludeDomains: ["test-*"], access: {anonymous: {reports: [shop]}}}`)
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonStarting, "")

	service, cfg := get[corev1.Service](ns, "a-analyzer"), ns.config("a-analyzer")
	require.Equal(t, []int32{2280, 8080, 7700}, servicePorts(service))
	require.Equal(t, service.Spec.ClusterIP, cfg.Advertise)
	require.Equal(t, service.Spec.ClusterIP, get[v1alpha1.AnalyzerSet](ns, "a").Status.Addresses.IP)
	require.False(t, cfg.Broker.Enabled)
	require.Equal(t, []string{"shop"}, cfg.Access.Anonymous.Reports)
	require.Equal(t, config.Monitor{
		Enabled:        true,
		Period:         config.Period{Duration: 5 * time.Minute, Ahead: time.Minute, Grace: 2 * time.Minute, MaxLateness: 3 * time.Hour},
		Retention:      config.MonitorRetention{Traces: 4 * time.Hour, Reports: 5 * time.Hour},
		ExcludeDomains: []string{"test-*"},
		MaxDisk:        10 << 30,
		Shards:         map[string]string{"a-analyzer-0": "a-analyzer-0.a-analyzer-pods." + ns.name + ".svc"},
	}, cfg.Monitor)
}

func TestDefaultPod(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(broker, "a", `{}`)
	pod := ns.startPod(ns.observe("a-broker"), podReady).Spec // admitted at the restricted level

	container := pod.Containers[0]
	require.Equal(t, defaultImage, Image{container.Image, container.ImagePullPolicy, pod.ImagePullSecrets})
	require.False(t, *pod.AutomountServiceAccountToken)
	require.NotZero(t, *pod.SecurityContext.FSGroup)
	require.True(t, *container.SecurityContext.ReadOnlyRootFilesystem)
	require.Equal(t, "256Mi", container.Resources.Requests.Memory().String())
	require.Len(t, container.Env, 2, "no GOMEMLIMIT without a limit")
	require.Equal(t, "/readyz", container.ReadinessProbe.HTTPGet.Path)
	require.Equal(t, "/healthz", container.LivenessProbe.HTTPGet.Path)
	require.Equal(t, "/healthz", container.StartupProbe.HTTPGet.Path)

	apart := pod.Affinity.PodAntiAffinity
	require.Empty(t, apart.RequiredDuringSchedulingIgnoredDuringExecution, "a small cluster can run it")
	require.Equal(t, corev1.LabelHostname, apart.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm.TopologyKey)
}

func TestPodSettingsPassThrough(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(analyzer, "a", passThrough)
	template, spec := get[appsv1.StatefulSet](ns, "a-analyzer").Spec.Template, get[v1alpha1.AnalyzerSet](ns, "a").Spec

	pod, container := template.Spec, template.Spec.Containers[0]
	require.Equal(t, Image{spec.Image, spec.ImagePullPolicy, spec.ImagePullSecrets}, Image{container.Image, container.ImagePullPolicy, pod.ImagePullSecrets})
	require.Equal(t, "500m", container.Resources.Requests.Cpu().String())
	require.Contains(t, container.Env, corev1.EnvVar{Name: "GOMEMLIMIT", Value: "943718400"})
	require.Equal(t, "a", template.Labels["team"])
	require.Equal(t, "a", template.Labels[labelInstance], "the selector's labels win")
	require.Equal(t, "b", template.Annotations["note"])
	require.Equal(t, spec.NodeSelector, pod.NodeSelector)
	require.Equal(t, spec.Tolerations, pod.Tolerations)
	require.Equal(t, spec.Affinity, pod.Affinity)
	require.Equal(t, spec.TopologySpreadConstraints, pod.TopologySpreadConstraints)
	require.Equal(t, "high", pod.PriorityClassName)
}
