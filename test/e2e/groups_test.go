package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	brokerPods  = "--selector=app.kubernetes.io/instance=orders-a"
	secondGroup = "brokergroup/orders-b"
)

// members runs `millrace members` in a pod, as the manual says to.
func (s story) members(pod string, args ...string) (string, error) {
	return s.exec(pod, "", append([]string{"millrace", "members", "--peer-certs", "/etc/millrace-peer"}, args...)...)
}

// requireVoters checks the operator's word against the group's own.
func (s story) requireVoters(n int) {
	s.t.Helper()
	s.wait("condition=Ready", brokerGroup)
	var group struct{ Members []struct{ Name, Role string } }
	require.NoError(s.t, json.Unmarshal([]byte(s.must(s.members(brokerPod, "-o", "json"))), &group))
	require.Len(s.t, group.Members, n)
	for _, m := range group.Members {
		if m.Role == "leader" {
			s.wait("jsonpath={.status.leader}="+m.Name, brokerGroup)
		} else {
			require.Equal(s.t, "follower", m.Role, m.Name)
		}
	}
}

func (s story) leader() string { return s.field(brokerGroup, ".status.leader") }

func (s story) shrink() {
	s.resize(3)
	s.must(s.members(brokerPod, "handover", "orders-a-broker-2"))
	s.during(s.orders, func() { s.resize(1) })
	require.Len(s.t, strings.Fields(s.kubectl("get", "pvc", brokerPods, "--output=name")), 3, "claims are kept")
}

// grow brings one pod back on its old claim, and one on a new one.
func (s story) grow() {
	s.resize(1)
	s.kubectl("delete", "pvc/data-orders-a-broker-2", "--ignore-not-found")
	s.during(s.orders, func() { s.resize(3) })
}

func (s story) resize(replicas int) {
	first := s.containers(brokerPods)[0]
	s.kubectl("scale", brokerGroup, "--replicas", strconv.Itoa(replicas))
	s.requireVoters(replicas)
	s.eventually(func(t *assert.CollectT) { require.Len(t, s.containers(brokerPods), replicas) })
	require.Equal(s.t, first, s.containers(brokerPods)[0], "the pod that stays is not restarted")
}

func (s story) changeImage() {
	next, leader := s.imageAfter(brokerPod), s.leader()
	failures := s.during(s.orders, func() {
		s.patch(brokerGroup, fmt.Sprintf(`{"image": %q}`, next))
		s.wait(reasonOf("Progressing", "Stopping"), brokerGroup)
		s.kubectl("delete", "pods", "--all", "--namespace", operatorNamespace, "--force", "--grace-period=0")
		require.NotEqual(s.t, next, s.imageOf(leader), "the roll had yet to end")
		s.awaitImage(brokerPods, next)
		s.requireVoters(3)
	})
	require.Empty(s.t, failures)
	oldestFirst := strings.Fields(s.kubectl("get", "pods", brokerPods, "--sort-by=.metadata.creationTimestamp", "--output=name"))
	require.Equal(s.t, "pod/"+leader, oldestFirst[2], "the leader goes last")
}

func (s story) correctBadImage() {
	before, good := s.containers(brokerPods), s.imageOf(brokerPod)
	kept := func() int {
		return len(slices.DeleteFunc(s.containers(brokerPods), func(id string) bool { return !slices.Contains(before, id) }))
	}
	failures := s.during(s.orders, func() {
		// Under Never, the node asks no registry for the image.
		s.patch(brokerGroup, `{"image": "localhost/no-such-image:1", "imagePullPolicy": "Never"}`)
		s.wait(reasonOf("Degraded", "ImagePullFailed"), brokerGroup)
		require.Contains(s.t, s.messageOf(brokerGroup, "Degraded"), "no-such-image")
		s.wait("condition=Available", brokerGroup)
		s.awaitSends(s.orders)
		require.Equal(s.t, 2, kept())

		s.patch(brokerGroup, fmt.Sprintf(`{"image": %q, "imagePullPolicy": null}`, good))
		s.requireVoters(3)
	})
	require.Empty(s.t, failures)
	require.Equal(s.t, 2, kept())
}

func (s story) deleteLeader() {
	scaleOperator := func(n string) {
		s.kubectl("scale", "--namespace", operatorNamespace, "deployment/millrace-operator", "--replicas", n)
	}
	old := s.leader()
	scaleOperator("0")
	s.kubectl("wait", "--for=delete", "pods", "--all", "--namespace", operatorNamespace, "--timeout="+patience.String())
	failures := s.during(s.orders, func() {
		s.replace(func() { s.kubectl("delete", "pod", old, "--wait=false") }, old)
	})
	scaleOperator("1")
	require.Empty(s.t, failures)
	s.eventually(func(t *assert.CollectT) { require.NotContains(t, []string{"", old}, s.leader()) })
	s.requireVoters(3)
}

// deleteClaim empties the first pod, which is the one that founds groups, and then has it lead.
func (s story) deleteClaim() {
	claim := "pvc/data-" + brokerPod
	old := s.field(claim, ".metadata.uid")
	s.during(s.orders, func() {
		s.replace(func() { s.kubectl("delete", claim, "pod/"+brokerPod, "--wait=false") }, brokerPod)
		s.wait("condition=Ready", brokerGroup)
		s.must(s.members(brokerPod, "handover", brokerPod))
	})
	require.NotEqual(s.t, old, s.field(claim, ".metadata.uid"))
	s.requireVoters(3)
}

// partition cuts the leader off from the rest of its group, while clients and the operator still reach it.
func (s story) partition() {
	if !s.lab {
		s.t.Skip("SKIPPED: only the lab's network can be cut")
	}
	old := s.leader()
	cutOff := s.field("pod/"+old, ".status.podIP")
	others := strings.Join(slices.DeleteFunc(strings.Fields(s.kubectl("get", "pods", brokerPods, "--output=jsonpath={.items[*].status.podIP}")),
		func(ip string) bool { return ip == cutOff }), ",")
	rules := func(verb string) {
		s.must(run("", "iptables", "--wait", verb, "FORWARD", "--source", cutOff, "--destination", others, "--jump", "DROP"))
		s.must(run("", "iptables", "--wait", verb, "FORWARD", "--source", others, "--destination", cutOff, "--jump", "DROP"))
	}
	before := s.containers(brokerPods)
	s.during(s.orders, func() {
		rules("--insert")
		defer rules("--delete")
		s.wait("condition=Degraded", brokerGroup)
		s.eventually(func(t *assert.CollectT) {
			require.NotContains(t, []string{"", old}, s.leader())
			require.Contains(t, s.messageOf(brokerGroup, "Degraded"), old)
		})
		s.wait("condition=Available", brokerGroup)
		s.awaitSends(s.orders)
	})
	s.wait("condition=Degraded=False", brokerGroup)
	s.requireVoters(3)
	require.Equal(s.t, before, s.containers(brokerPods), "it heals without a restart")
}

// applyGroup opens every topic of the new group. Its image is named, so that a new operator leaves it alone.
func (s story) applyGroup(object, spec string) {
	s.apply(fmt.Sprintf(`{"apiVersion": "millrace.dev/v1alpha1", "kind": "BrokerGroup", "metadata": {"name": %q},
		"spec": {%s, "image": %q, "access": {"anonymous": {"topics": ["*"]}}}}`, strings.TrimPrefix(object, "brokergroup/"), spec, s.image))
	s.wait("condition=Ready", object)
}

func (s story) addGroup() {
	before := s.containers(brokerPods)
	s.applyGroup(secondGroup, `"cluster": "orders", "replicas": 1`)
	require.Equal(s.t, before, s.containers(brokerPods), "the first group is not restarted")
}

var unconsumedTopic = regexp.MustCompile(`topic (greetings|payroll-\w+)`)

func (s story) drainFirstGroup() {
	s.addGroup()
	s.awaitBothGroups(s.orders)
	topics, deleted := s.asAdministrator(brokerGroup)+"/api/v1/topics/", map[string]bool{}
	s.during(s.orders, func() {
		s.patch(brokerGroup, `{"draining": true}`)
		// What other steps have sent holds the group, and its condition says so.
		s.eventually(func(t *assert.CollectT) {
			left := s.messageOf(brokerGroup, "Drained")
			for _, topic := range unconsumedTopic.FindAllStringSubmatch(left, -1) {
				if !deleted[topic[1]] {
					_, err := s.client("", "delete", topics+topic[1])
					require.NoError(t, err)
					deleted[topic[1]] = true
				}
			}
			require.Equal(t, "True", s.field(brokerGroup, `.status.conditions[?(@.type=="Drained")].status`), left)
		})
	})
}
