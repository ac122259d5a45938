package controllers

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/millrace/millrace/api/v1alpha1"
)

func (ns namespace) deleteTopic(name string) {
	ns.t.Helper()
	require.NoError(ns.t, kube.Delete(ns.t.Context(), get[v1alpha1.Topic](ns, name)))
	ns.eventually(func(c *assert.CollectT) {
		require.True(c, apierrors.IsNotFound(kube.Get(ns.t.Context(), ns.key(name), &v1alpha1.Topic{})))
	})
}

func TestTopicIsAppliedAndOpened(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(topic, "order.created", `{queues: 8, retryLimit: 3, pin: [a], anonymous: true}`)
	ns.awaitReady(topic, "order.created", v1alpha1.ReasonClusterNotFound, "DefaultCluster")
	g := ns.runGroup("a", lone)
	ns.awaitReady(topic, "order.created", v1alpha1.ReasonApplied, "")
	require.Contains(t, g.asked(), "put topic {order.created 8 3 [a]}")
	require.EqualValues(t, 8, get[v1alpha1.Topic](ns, "order.created").Status.Queues)
	require.Equal(t, []string{"order.created"}, ns.config("a-broker").Access.Anonymous.Topics)

	ns.apply(topic, "z", `{topicName: "order|created", anonymous: true}`)
	ns.awaitReady(topic, "z", v1alpha1.ReasonDuplicate, "order.created")
	g.set(func() { g.refuse = errors.New("no such group") })
	ns.apply(topic, "order.created", `{pin: [b]}`)
	ns.awaitReady(topic, "order.created", v1alpha1.ReasonRefused, "no such group")
	ns.eventually(func(c *assert.CollectT) {
		require.Empty(c, ns.config("a-broker").Access.Anonymous.Topics, "a duplicate opens nothing")
	})
	g.requireKept(0)

	require.ErrorContains(t, ns.tryApply(topic, "z", `{}`), "topicName cannot be changed")
	require.ErrorContains(t, ns.tryApply(topic, "order.created", `{cluster: b}`), "cluster cannot be changed")
	require.ErrorContains(t, ns.tryApply(topic, strings.Repeat("a", 128), `{}`), "at most 127 characters")
}

// Strimzi's topic operator once took missing objects for an order to delete every topic.
func TestMessagesGoOnlyWithATopicThatSaysSo(t *testing.T) {
	ns := newNamespace(t)
	g := ns.runGroup("a", lone)
	const deleting = `{deletionPolicy: Delete}`
	for name, spec := range map[string]string{"kept": `{}`, "doomed": deleting, "reprieved": deleting, "wanted": deleting} {
		ns.apply(topic, name, spec)
		ns.awaitReady(topic, name, v1alpha1.ReasonApplied, "")
	}
	ns.apply(topic, "reprieved", `{deletionPolicy: Keep}`)
	ns.apply(topic, "z", `{topicName: wanted}`)
	ns.awaitReady(topic, "z", v1alpha1.ReasonDuplicate, "")
	ns.apply(topic, "orphan", `{cluster: gone, deletionPolicy: Delete}`)
	ns.awaitReady(topic, "orphan", v1alpha1.ReasonClusterNotFound, "")
	for _, name := range []string{"kept", "doomed", "reprieved", "wanted", "orphan"} {
		ns.deleteTopic(name)
	}
	deleted := map[string]bool{}
	for _, change := range g.asked() {
		if name, ok := strings.CutPrefix(change, "delete topic "); ok {
			deleted[name] = true
		}
	}
	require.Equal(t, map[string]bool{"doomed": true}, deleted)
	ns.awaitReady(topic, "z", v1alpha1.ReasonApplied, "")
}
