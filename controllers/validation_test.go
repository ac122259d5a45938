package controllers

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

const (
	broker   = "BrokerGroup"
	analyzer = "AnalyzerSet"
	policy   = "PeriodPolicy"
	topic    = "Topic"
)

// assertOutcome expects no error if refusal is empty.
func assertOutcome(t *testing.T, err error, refusal, input string) {
	t.Helper()
	if refusal == "" {
		assert.NoError(t, err, input)
	} else {
		assert.ErrorContains(t, err, refusal, input)
	}
}

func TestApplyRefusesNonsense(t *testing.T) {
	ns := newNamespace(t)
	for i, test := range []struct{ kind, spec, refusal string }{
		{broker, ``, ""},
		{broker, `{replicas: 1}`, ""},
		{broker, `{replicas: 5}`, ""},
		{broker, `{replicas: 0}`, "write replicas: 1, 3 or 5"},
		{broker, `{replicas: 2}`, "write replicas: 1, 3 or 5"},
		{broker, `{replicas: 7}`, "write replicas: 1, 3 or 5"},
		{analyzer, `{replicas: 65}`, "from 1 to 64"},
		{analyzer, `{replicas: 0}`, "from 1 to 64"},
		{analyzer, `{analyzers: [transactions]}`, "Unsupported value"},
		{analyzer, `{thresholds: [{url: "250"}]}`, "(ms|s|m)"},
		{analyzer, `{router: [{domains: [a], sample: 0}]}`, "from 0.0001 to 1"},
		{analyzer, `{router: [{domains: [a], sample: 1}]}`, ""},
		{analyzer, `{alerts: {receivers: [{name: a}]}}`, "either alertmanager or webhook"},
		{analyzer, `{alerts: {rules: [{alert: a, kind: event, domain: d, conditions: [{tests: {MaxVal: 1}}]}]}}`, "needs a type"},
		{broker, `{access: {users: [{key: admin}]}}`, "the generated administrator"},
		{broker, `{access: {users: [{key: a, consume: {topics: [t]}}]}}`, "both topics and groups"},
		{broker, `{tls: {secretName: s, mode: strict}}`, "Unsupported value"},
		{broker, `{cutover: {nameServers: [a], key: root}}`, "both key and tokenKey"},
		{policy, `{timeZone: Europe/Lisbon}`, ""},
		{policy, `{timeZone: Asia/Nowhere}`, "an IANA name"},
		{policy, `{timeZone: "+08:00"}`, "an IANA name"},
		{broker, `{storage: {size: 500Mi}}`, "at least 1Gi"},
		{broker, `{storage: {size: 50}}`, "at least 1Gi"},
		{broker, `{storage: {size: 2000000000}}`, ""},
		{broker, `{retention: 3d}`, "a day is 24h"},
		{broker, `{retention: 9999999h}`, "a day is 24h"},
		{broker, `{retention: 30s}`, "at least 1m"},
		{broker, `{retention: 72h0m0s}`, ""},
		{broker, `{cluster: "a b"}`, "letters, digits"},
		{broker, `{access: {anonymous: {topics: [""]}}}`, "at least 1 chars"},
		{broker, `{access: {anonymous: {networks: [10.0.0.1]}}}`, "10.1.2.3/32"},
		{analyzer, `{access: {anonymous: {networks: [10.0.0.0/33]}}}`, "10.0.0.0/8"},
		{analyzer, `{access: {anonymous: {networks: [10.0.0.0/8, "fd00::/8"]}}}`, ""},
		{analyzer, `{periodPolicyRef: {}}`, "name: Required"},
		{broker, `{external: {type: NodePort}}`, "write host"},
		{broker, `{external: {type: ClusterIP}}`, "Unsupported value"},
		{broker, `{external: {host: "mq.example.test:9876"}}`, "no scheme or port"},
		{broker, `{external: {type: NodePort, host: a, sourceRanges: [10.0.0.0/8]}}`, "need type: LoadBalancer"},
		{broker, `{networkPolicy: {disabled: true, clients: [{podSelector: {}}]}}`, "limits nobody"},
		{broker, `{networkPolicy: {http: [{podSelector: {}}]}}`, "write clients too"},
		{broker, `{networkPolicy: {clients: []}}`, "at least 1 items"},
		{analyzer, `{alerts: {delay: 11m}}`, "at most 10m"},
		{analyzer, `{alerts: {rules: [{alert: a, kind: business, domain: d, conditions: [{tests: {MaxVal: 1}}]}]}}`, "needs a name"},
		{topic, ``, ""},
		{topic, `{topicName: Order_Events.v2}`, ""},
		{topic, `{topicName: "orders*"}`, "use only letters"},
		{topic, `{topicName: "%DLQ%billing"}`, "the broker's own"},
		{topic, `{cluster: "a b"}`, "letters, digits"},
		{topic, `{queues: 0}`, "from 1 to 1024"},
		{topic, `{retryLimit: 0}`, "or leave it out"},
		{topic, `{deletionPolicy: Purge}`, "Unsupported value"},
		{policy, ``, ""},
		{policy, `{duration: 24h}`, ""},
		{policy, `{duration: 1m, grace: 10s}`, ""},
		{policy, `{duration: 7h}`, "divide a day"},
		{policy, `{duration: 48h}`, "divide a day"},
		{policy, `{duration: 0s}`, "divide a day"},
		{policy, `{duration: 90s, grace: 1s}`, "whole minutes"},
		{policy, `{grace: 1h}`, "grace shorter than duration"},
		{policy, `{maxLateness: 1m}`, "at least as long as grace"},
		{policy, `{retention: {reports: 30m}}`, "at least one period"},
		{policy, `{retention: {traces: 0s}}`, "at least 1m"},
	} {
		assertOutcome(t, ns.tryApply(test.kind, fmt.Sprint("case-", i), test.spec), test.refusal, test.spec)
	}
}

func TestNamesMustSuitPodsAndServices(t *testing.T) {
	ns := newNamespace(t)
	for _, kind := range []string{broker, analyzer} {
		for _, name := range []string{strings.Repeat("a", 41), "1st", "a.b"} {
			require.ErrorContains(t, ns.tryApply(kind, name, `{}`), "at most 40 lower-case letters", name)
		}
		longest := strings.Repeat("a", 40)
		ns.apply(kind, longest, `{}`)
		ns.awaitReady(kind, longest, v1alpha1.ReasonStarting, "does not exist yet")
	}
}

func TestImmutableFields(t *testing.T) {
	ns := newNamespace(t)
	for i, test := range []struct{ before, after, refusal string }{
		{`{cluster: a}`, `{cluster: b}`, "cluster cannot be changed"},
		{`{cluster: a}`, `{}`, "cluster cannot be changed"},
		{`{}`, `{storage: {size: 1Gi}}`, "size cannot shrink"},
		{`{}`, `{storage: {size: 11Gi}}`, ""},
		{`{storage: {size: 2Gi}}`, `{storage: {size: 2048Mi}}`, ""},
		{`{}`, `{storage: {storageClassName: fast}}`, "storageClassName cannot be changed"},
		{`{storage: {storageClassName: fast}}`, `{}`, "storageClassName cannot be changed"},
		{`{retention: 1h}`, `{retention: 2h}`, ""},
	} {
		name := fmt.Sprint("case-", i)
		ns.apply(broker, name, test.before)
		assertOutcome(t, ns.tryApply(broker, name, test.after), test.refusal, test.before+" to "+test.after)
	}
}

func TestDefaultsAreTheServers(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(broker, "empty", `{}`)
	ns.apply(policy, "empty", `{}`)
	ns.apply(analyzer, "empty", `{periodPolicyRef: {name: empty}}`)
	ns.awaitReady(policy, "empty", v1alpha1.ReasonAccepted, "")

	want, messaging, monitoring := config.Default(), ns.config("empty-broker").Broker, ns.config("empty-analyzer").Monitor
	require.EqualValues(t, 3, get[v1alpha1.BrokerGroup](ns, "empty").Spec.Replicas)
	require.EqualValues(t, 1, get[v1alpha1.AnalyzerSet](ns, "empty").Spec.Replicas)
	require.Equal(t, want.Broker.Cluster, messaging.Cluster)
	require.Equal(t, want.Broker.Retention, messaging.Retention)
	require.Equal(t, want.Monitor.Period, monitoring.Period)
	require.Equal(t, want.Monitor.Retention, monitoring.Retention)
}

func TestPolicyStoredUnderOtherRulesIsNotReady(t *testing.T) {
	for duration, words := range map[v1alpha1.Duration]string{"1d": `unknown unit "d"`, "7h": "divide a day"} {
		spec := v1alpha1.PeriodPolicySpec{
			Duration: duration, Ahead: "1m", Grace: "1m", MaxLateness: "1h",
			Retention: v1alpha1.MonitorRetention{Traces: "1h", Reports: "48h"},
		}
		var status v1alpha1.Status
		require.NoError(t, setReady(&status, 1, metav1.Condition{}, applyPolicy(spec, new(config.Default()))), "a retry would not help")
		require.Equal(t, metav1.ConditionFalse, status.Conditions[0].Status)
		require.Equal(t, v1alpha1.ReasonInvalidSpec, status.Conditions[0].Reason)
		require.Contains(t, status.Conditions[0].Message, words)
	}
}

func TestSamples(t *testing.T) {
	ns := newNamespace(t)
	for _, kind := range []string{policy, analyzer, broker} {
		manifest, err := os.ReadFile("../config/samples/" + strings.ToLower(kind) + ".yaml")
		require.NoError(t, err)
		require.NoError(t, ns.tryApplyManifest(manifest))
	}
	require.NotEmpty(t, ns.config("orders-a-broker").Access.Anonymous.Topics)
	require.Len(t, ns.config("apm-analyzer").Monitor.Shards, 2)
}

func TestAGroupWithItsMonitor(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(broker, "orders-a", `{cluster: orders, replicas: 3, storage: {size: 50Gi}, retention: 72h, analyzerSetRef: {name: apm}}`)
	ns.apply(analyzer, "apm", `{replicas: 2, storage: {size: 20Gi}, periodPolicyRef: {name: hourly}, excludeDomains: ["test-*"]}`)
	ns.apply(policy, "hourly", `{duration: 1h, ahead: 3m, grace: 3m, maxLateness: 24h, retention: {traces: 24h, reports: 2160h}}`)
	ns.awaitReady(broker, "orders-a", v1alpha1.ReasonStarting, "")
	ns.awaitReady(analyzer, "apm", v1alpha1.ReasonStarting, "")
	require.Equal(t, get[v1alpha1.AnalyzerSet](ns, "apm").Status.Addresses.Host, ns.config("orders-a-broker").Broker.Flows.Monitor)
}
