package controllers

import (
	"bytes"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

// fileIn returns what a pod of the set finds at a path in one of its Secrets.
func (ns namespace) fileIn(set *appsv1.StatefulSet, file string) []byte {
	ns.t.Helper()
	pod := set.Spec.Template.Spec
	for _, mount := range pod.Containers[0].VolumeMounts {
		for _, volume := range pod.Volumes {
			if mount.MountPath == path.Dir(file) && volume.Name == mount.Name {
				return get[corev1.Secret](ns, volume.Secret.SecretName).Data[path.Base(file)]
			}
		}
	}
	require.FailNow(ns.t, "nothing is mounted at "+file)
	return nil
}

// users returns the users as a pod of the set would load them.
func (ns namespace) users(set *appsv1.StatefulSet) map[string]config.User {
	users := map[string]config.User{}
	for _, u := range ns.config(set.Name).Access.Users {
		u.Secret, u.SecretFile = config.SecretIn(ns.fileIn(set, u.SecretFile)), ""
		require.NoError(ns.t, (&config.Access{Users: []config.User{u}}).Validate())
		require.NotContains(ns.t, get[corev1.ConfigMap](ns, set.Name).Data[configFile], string(u.Secret))
		users[u.Key] = u
	}
	return users
}

func (ns namespace) createSecret(name string, data map[string]string) {
	require.NoError(ns.t, kube.Create(ns.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns.name, Name: name}, StringData: data}))
}

func TestCredentialsAreGeneratedAndKept(t *testing.T) {
	ns := newNamespace(t)
	ns.createSecret(usersSecret, map[string]string{"legacy": "from-rocketmq\n", "weak": "short"})
	ns.apply(broker, "a", `{replicas: 1, access: {users: [{key: legacy, send: [orders]}, {key: fresh, consume: {topics: [t], groups: [g]}}]}}`)
	ns.apply(analyzer, "a", `{access: {users: [{key: fresh, reports: [shop]}]}}`)
	set := ns.observe("a-broker")
	users, readers := ns.users(set), ns.users(ns.observe("a-analyzer"))

	require.Len(t, users, 4)
	require.Equal(t, config.User{Key: "legacy", Secret: "from-rocketmq", Send: []string{"orders"}}, users["legacy"])
	require.Equal(t, config.Scope{Topics: []string{"t"}, Groups: []string{"g"}}, users["fresh"].Consume)
	require.True(t, users["admin"].Administrator)
	require.False(t, users["application"].Administrator)
	require.Equal(t, []string{"*"}, users["application"].Send)
	require.NotEqual(t, users["admin"].Secret, users["application"].Secret)
	require.Equal(t, map[string]config.User{"admin": users["admin"], "fresh": {Key: "fresh", Secret: users["fresh"].Secret, Reports: []string{"shop"}}}, readers)

	secret := get[corev1.Secret](ns, adminSecret)
	require.Equal(t, "admin", string(secret.Data["key"]))
	secret.Data["secret"] = []byte("rotated: by hand")
	require.NoError(t, kube.Update(t.Context(), secret))
	ns.eventually(func(c *assert.CollectT) {
		inPod, err := config.ReadCredentials(bytes.NewReader(ns.fileIn(set, set.Spec.Template.Spec.Containers[0].Env[1].Value)))
		require.NoError(c, err)
		require.Equal(c, config.Credentials{Key: "admin", Secret: "rotated: by hand"}, inPod)
	})

	ns.apply(broker, "a", `{replicas: 1, access: {users: [{key: weak}]}}`)
	ns.awaitReady(broker, "a", v1alpha1.ReasonInvalidSpec, "weak in Secret millrace-users")
	require.Equal(t, users["fresh"], ns.users(set)["fresh"], "the pods keep what works")
}

func TestBrokerSettingsThatRestartNothing(t *testing.T) {
	ns := newNamespace(t)
	ns.createSecret("own", map[string]string{"tls.crt": "certificate", "tls.key": "key"})
	ns.apply(broker, "a", `{replicas: 1, tls: {secretName: own}}`)
	set := ns.observe("a-broker")
	ns.startPod(set, podReady)
	require.Equal(t, config.TLSPermissive, ns.config(set.Name).TLS.Mode)

	ns.apply(broker, "a", `{replicas: 1, tls: {secretName: own, mode: required}, analyzerSetRef: {name: apm},
		access: {users: [{key: application, send: [orders]}], anonymous: {topics: [old], groups: [legacy]}}}`)
	ns.awaitReady(broker, "a", v1alpha1.ReasonServing, "AnalyzerSet apm does not exist")
	require.Equal(t, set.Generation, get[appsv1.StatefulSet](ns, set.Name).Generation)

	require.Contains(t, get[corev1.Pod](ns, "a-broker-0").Annotations, "millrace.dev/files-changed-at")

	cfg := ns.config(set.Name)
	require.Equal(t, "apm-analyzer."+ns.name+".svc", cfg.Broker.Flows.Monitor)
	require.Equal(t, []string{"legacy"}, cfg.Access.Anonymous.Groups)
	require.Empty(t, ns.users(set)["application"].Consume, "listing it narrows it")
	require.Equal(t, config.TLSRequired, cfg.TLS.Mode)
	require.Equal(t, "certificate key", string(ns.fileIn(set, cfg.TLS.Cert))+" "+string(ns.fileIn(set, cfg.TLS.Key)))
	require.Contains(t, get[v1alpha1.BrokerGroup](ns, "a").Status.Addresses.HTTP, "https://")
}

func TestCutover(t *testing.T) {
	ns := newNamespace(t)
	ns.createSecret(tokensSecret, map[string]string{"old": "their-secret"})
	ns.apply(broker, "a", `{cutover: {nameServers: ["ns1:9876", ns2], orderedTopics: [ledger], key: root, tokenKey: old}}`)
	set, cutover := ns.observe("a-broker"), ns.config("a-broker").Broker.Cutover
	require.Equal(t, "their-secret", string(ns.fileIn(set, cutover.SecretFile)))
	cutover.SecretFile = ""
	require.Equal(t, config.Cutover{NameServers: []string{"ns1:9876", "ns2"}, OrderedTopics: []string{"ledger"}, Key: "root"}, cutover)
}

func TestAnalyzerSettingsThatRestartNothing(t *testing.T) {
	ns := newNamespace(t)
	ns.createSecret(tokensSecret, map[string]string{"pager": "bearer"})
	ns.apply(analyzer, "a", `{}`)
	set := ns.observe("a-analyzer")
	ns.startPod(set, podReady)
	ns.apply(policy, "p", `{timeZone: Asia/Shanghai}`)
	const spec = `{periodPolicyRef: {name: p}, analyzers: [transaction, problem], tasks: 4, excludeDomains: [x],
		thresholds: [{domains: [shop], url: 250ms, storageSQL: 2s}], router: [{domains: ["*"], sample: 0.1}],
		access: {users: [{key: reader, reports: ["*"]}]},
		alerts: {delay: 10s, interval: 20s, receivers: [{name: pager, webhook: "https://example.test/a?b&c", tokenKey: pager, levels: [error], repeat: 1h}],
		rules: [{alert: slow, kind: transaction, domain: "*", type: URL, measure: avg, conditions: [{minutes: 3, from: "09:00", until: "18:00", tests: {`
	ns.apply(analyzer, "a", spec+`MaxVal: 100, AscPer: 0.5}}]}]}}`)
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonServing, "")
	require.Equal(t, set.Generation, get[appsv1.StatefulSet](ns, set.Name).Generation)

	m := ns.config(set.Name).Monitor
	require.Equal(t, "Asia/Shanghai", m.Period.TimeZone)
	require.Equal(t, config.Analysis{
		Analyzers: []string{"transaction", "problem"}, Tasks: 4,
		Thresholds: []config.Thresholds{{Domains: []string{"shop"}, URL: 250 * time.Millisecond, StorageSQL: 2 * time.Second}},
	}, m.Analysis)
	require.Equal(t, []config.RouterRule{{Domains: []string{"*"}, Sample: new(0.1)}}, m.Router)
	token := m.Alerts.Receivers[0].TokenFile
	require.Equal(t, "bearer", string(ns.fileIn(set, token)))
	require.Equal(t, config.Alerts{
		Delay:     new(10 * time.Second),
		Interval:  20 * time.Second,
		Receivers: []config.Receiver{{Name: "pager", Webhook: "https://example.test/a?b&c", TokenFile: token, Levels: []config.AlertLevel{"error"}, Repeat: time.Hour}},
		Rules: []config.AlertRule{{
			Alert: "slow", Kind: "transaction", Domain: "*", Type: "URL", Measure: "avg",
			Conditions: []config.Condition{{Minutes: 3, From: "09:00", Until: "18:00", Tests: map[config.AlertTest]float64{"MaxVal": 100, "AscPer": 0.5}}},
		}},
	}, m.Alerts)

	ns.apply(analyzer, "a", spec+`MaxValue: 100}}]}]}}`)
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonInvalidSpec, `"MaxValue"`)
	require.Equal(t, m, ns.config(set.Name).Monitor)
}

func TestShardsGrowAndRollOneAtATime(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(analyzer, "a", `{}`)
	first := ns.startPod(ns.observe("a-analyzer"), podReady)

	ns.apply(analyzer, "a", `{replicas: 2}`)
	set := ns.observe("a-analyzer")
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonStarting, "a-analyzer-1")
	require.Equal(t, "a-analyzer-1.a-analyzer-pods."+ns.name+".svc", ns.config(set.Name).Monitor.Shards["a-analyzer-1"])
	second := ns.startOrdinal(set, 1, podReady)
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonServing, "")

	ns.apply(analyzer, "a", `{replicas: 2, image: typo}`)
	set = ns.observe("a-analyzer")
	ns.awaitDeleted(second)
	second = ns.startOrdinal(set, 1, podBadImage)
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonImagePullFailed, "a-analyzer-1")

	ns.apply(analyzer, "a", `{replicas: 2, image: right}`)
	set = ns.observe("a-analyzer")
	ns.awaitDeleted(second)
	require.Equal(t, first.UID, get[corev1.Pod](ns, first.Name).UID)
	ns.startOrdinal(set, 1, podReady)
	ns.awaitDeleted(first)
}
