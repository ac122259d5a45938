package controllers

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/operate"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// member is one ordinal of the StatefulSet. Its pod and its claim may be nil.
type member struct {
	ordinal int32
	name    string
	pod     *corev1.Pod
	claim   *corev1.PersistentVolumeClaim
	// info is what a broker's pod says of itself. If it was asked in vain, silence says why.
	info    *peer.Info
	silence error
	// health is nil unless the pod has answered.
	health *operate.Health
}

// observeMembers looks at every ordinal that this or an earlier spec may have used.
func (p *pass) observeMembers(ctx context.Context) (err error) {
	p.members = make([]member, p.server.maxReplicas())
	p.status.ReadyReplicas = 0
	for ordinal := range p.server.maxReplicas() {
		m := &p.members[ordinal]
		m.ordinal, m.name = ordinal, p.names.pod(ordinal)
		if m.pod, err = find(ctx, p, m.name, &corev1.Pod{}); err != nil {
			return err
		}
		if m.claim, err = find(ctx, p, p.names.claim(ordinal), &corev1.PersistentVolumeClaim{}); err != nil {
			return err
		}
		if m.serving() {
			p.status.ReadyReplicas++
		}
	}
	return nil
}

// staying returns the members that the spec asks for.
func (p *pass) staying() []member { return p.members[:p.server.replicas()] }

// span returns how many ordinals it takes to include every member that matches.
func (p *pass) span(match func(member) bool) int32 {
	for _, m := range slices.Backward(p.members) {
		if match(m) {
			return m.ordinal + 1
		}
	}
	return 0
}

// find returns the named object from the cache, or nil if it is not there.
func find[P client.Object](ctx context.Context, p *pass, name string, object P) (none P, _ error) {
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: p.names.namespace, Name: name}, object); err != nil {
		return none, client.IgnoreNotFound(err)
	}
	return object, nil
}

// lookUp is find for when absence has consequences: the cache lags, and holds only what has our label.
func lookUp[P client.Object](ctx context.Context, p *pass, name string, object P) (none P, _ error) {
	key := client.ObjectKey{Namespace: p.names.namespace, Name: name}
	err := p.client.Get(ctx, key, object)
	if apierrors.IsNotFound(err) {
		err = p.uncached.Get(ctx, key, object)
	}
	if err != nil {
		return none, client.IgnoreNotFound(err)
	}
	return object, nil
}

// awaitRevision ends the pass until the StatefulSet can say which pods are outdated.
// A pod deleted before that would come back with the old template.
func (p *pass) awaitRevision(context.Context) error {
	set := p.statefulSet
	for _, m := range p.members {
		switch {
		case !m.present():
		case set.Status.ObservedGeneration != set.Generation:
			return notReady(v1alpha1.ReasonUpdating, "StatefulSet %s has yet to take in the change", set.Name)
		case !metav1.IsControlledBy(m.pod, set):
			return notReady(v1alpha1.ReasonUpdating, "pod %s does not belong to StatefulSet %s yet", m.name, set.Name)
		}
	}
	return nil
}

const whyOutdated = "its template or configuration is out of date"

func (p *pass) outdated(m member) bool {
	return m.pod.Labels[appsv1.StatefulSetRevisionLabel] != p.statefulSet.Status.UpdateRevision
}

// whyRenew is empty for a pod that is as it should be.
func (p *pass) whyRenew(m member) string {
	switch {
	case p.outdated(m):
		return whyOutdated
	case m.awaitsRemount():
		return "its file system grows only when it is mounted again"
	}
	return ""
}

// replace deletes a pod, for the StatefulSet to make anew, and ends the pass.
func (p *pass) replace(ctx context.Context, m member, why string) error {
	// The cache may not show the last pod that was deleted, and two must never go at once.
	var pods corev1.PodList
	if err := p.uncached.List(ctx, &pods, client.InNamespace(p.names.namespace), client.MatchingLabels(p.names.labels())); err != nil {
		return err
	}
	for _, other := range p.members {
		same := func(pod corev1.Pod) bool { return pod.UID == other.pod.UID && pod.DeletionTimestamp == nil }
		if other.present() && !slices.ContainsFunc(pods.Items, same) {
			return notReady(v1alpha1.ReasonStopping, "pod %s is stopping", other.name)
		}
	}

	if err := p.client.Delete(ctx, m.pod, client.Preconditions{UID: &m.pod.UID}); client.IgnoreNotFound(err) != nil {
		return err
	}
	p.events.Eventf(p.server.object(), m.pod, corev1.EventTypeNormal, v1alpha1.ReasonUpdating, "ReplacePod", "Replacing pod %s: %s", m.name, why)
	return notReady(v1alpha1.ReasonUpdating, "replacing pod %s: %s", m.name, why)
}

func (p *pass) checkPods(context.Context) error {
	for _, m := range p.members[:p.size] {
		if err := m.diagnose(); err != nil {
			return err
		}
	}
	return nil
}
