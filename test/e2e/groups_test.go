package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const brokerPods = "--selector=app.kubernetes.io/instance=orders-a"

// members runs `millrace members` in a pod, as the manual says to.
func (s *story) members(pod string, args ...string) (string, error) {
	return s.exec(pod, "", append([]string{"millrace", "members", "--peer-certs", "/etc/millrace-peer"}, args...)...)
}

// requireVoters checks the operator's word against the group's own.
func (s *story) requireVoters(n int) {
	s.t.Helper()
	var group struct{ Members []struct{ Name, Role string } }
	require.NoError(s.t, json.Unmarshal([]byte(s.must(s.members(brokerPod, "-o", "json"))), &group))
	require.Len(s.t, group.Members, n)
	for _, m := range group.Members {
		role := "follower"
		if m.Name == s.leader() {
			role = "leader"
		}
		require.Equal(s.t, role, m.Role, m.Name)
	}
}

func (s *story) leader() string { return s.field(brokerGroup, ".status.leader") }

// podIDs tells whether any pod of the first group was replaced or restarted.
func (s *story) podIDs() string {
	return s.kubectl("get", "pods", brokerPods, "--output=jsonpath={.items[*].status.containerStatuses[*].containerID}")
}

func (s *story) withoutOperator(action func()) {
	scale := func(n int) {
		s.kubectl("scale", "--namespace", operatorNamespace, "deployment/millrace-operator", "--replicas", strconv.Itoa(n))
	}
	scale(0)
	s.eventually(func(t *assert.CollectT) {
		require.Empty(t, s.kubectl("get", "pods", "--namespace", operatorNamespace, "--output=name"))
	})
	action()
	scale(1)
}

func (s *story) deleteLeader() {
	old := s.leader()
	s.withoutOperator(func() {
		tr := s.under(&s.orders, func(*traffic) {
			s.replace(old, func() { s.kubectl("delete", "pod", old, "--wait=false") })
		})
		require.Empty(s.t, tr.errors)
		s.check()
	})
	s.eventually(func(t *assert.CollectT) { require.NotContains(t, []string{"", old}, s.leader()) })
	s.wait("condition=Ready", brokerGroup)
	s.requireVoters(3)
}

// deleteClaim empties the first pod, which is the one that founds groups, and then has it lead.
func (s *story) deleteClaim() {
	claim := "pvc/data-" + brokerPod
	old := s.field(claim, ".metadata.uid")
	s.under(&s.orders, func(*traffic) {
		s.replace(brokerPod, func() { s.kubectl("delete", claim, "pod/"+brokerPod, "--wait=false") })
		s.wait("condition=Ready", brokerGroup)
		s.must(s.members(brokerPod, "handover", brokerPod))
	})
	require.NotEqual(s.t, old, s.field(claim, ".metadata.uid"))
	s.wait("jsonpath={.status.leader}="+brokerPod, brokerGroup)
	s.requireVoters(3)
	s.check()
}

func (s *story) correctBadImage() {
	before := strings.Fields(s.podIDs())
	tr := s.under(&s.orders, func(tr *traffic) {
		// Under Never, the node asks no registry for the image.
		s.patch(brokerGroup, `{"image": "localhost/no-such-image:1", "imagePullPolicy": "Never"}`)
		s.wait(`jsonpath={.status.conditions[?(@.type=="Ready")].reason}=ImagePullFailed`, brokerGroup)
		tr.awaitSends()
		require.Equal(s.t, before[:2], strings.Fields(s.podIDs()))

		s.patch(brokerGroup, `{"image": null, "imagePullPolicy": null, "retention": "96h"}`)
		s.wait("condition=Ready", brokerGroup)
	})
	require.Empty(s.t, tr.errors)
	for _, id := range before {
		require.NotContains(s.t, s.podIDs(), id)
	}
	s.check()
}

func (s *story) shrink() {
	s.must(s.members(brokerPod, "handover", "orders-a-broker-2"))
	s.resize(1)
	require.Len(s.t, strings.Fields(s.kubectl("get", "pvc", brokerPods, "--output=name")), 3, "claims are kept")
}

func (s *story) grow() { s.resize(3) }

func (s *story) resize(replicas int) {
	first := strings.Fields(s.podIDs())[0]
	s.under(&s.orders, func(*traffic) {
		s.patch(brokerGroup, fmt.Sprintf(`{"replicas": %d}`, replicas))
		s.wait("condition=Ready", brokerGroup)
		s.eventually(func(t *assert.CollectT) { require.Len(t, strings.Fields(s.podIDs()), replicas) })
	})
	require.Equal(s.t, first, strings.Fields(s.podIDs())[0], "the pod that stays is not restarted")
	s.requireVoters(replicas)
	s.check()
}

func (s *story) addGroup() {
	const second = "brokergroup/orders-b"
	before := s.podIDs()
	s.must(s.try(`{"apiVersion": "millrace.dev/v1alpha1", "kind": "BrokerGroup", "metadata": {"name": "orders-b"},
		"spec": {"cluster": "orders", "replicas": 1, "access": {"anonymous": {"topics": ["*"]}}}}`, "apply", "--filename=-"))
	s.wait("condition=Ready", second)

	shared := ledger{topic: "orders-shared"}
	tr := s.under(&shared, func(tr *traffic) {
		s.withoutOperator(func() {
			s.kubectl("scale", "statefulset/orders-b-broker", "--replicas=0")
			s.wait("delete", "pod/orders-b-broker-0")
			tr.awaitSends()
		})
	})
	require.Len(s.t, tr.byBroker, 2, "both groups took sends")
	s.wait("create", "pod/orders-b-broker-0")
	s.wait("condition=Ready", "pod/orders-b-broker-0")

	// A foreground deletion is the hard kind: it takes the pods away before they can drain.
	s.kubectl("delete", second, "--cascade=foreground", "--wait=false")
	s.wait(`jsonpath={.status.conditions[?(@.type=="Drained")].reason}=MessagesLeft`, second)
	require.Contains(s.t, s.field(second, `.status.conditions[?(@.type=="Drained")].message`), "topic orders-shared")
	s.awaitServices(second)
	s.account(&shared, "billing")
	s.wait("delete", second)

	tr = s.under(&shared, func(*traffic) {})
	require.Len(s.t, tr.byBroker, 1)
	require.Empty(s.t, tr.errors)
	require.NotContains(s.t, s.must(s.exec(brokerPod, "", "millrace", "cluster", "--peer-certs", "/etc/millrace-peer")), "orders-b")
	require.Equal(s.t, before, s.podIDs(), "the first group was not restarted")
}
