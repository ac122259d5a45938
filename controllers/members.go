package controllers

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/millrace/millrace/api/v1alpha1"
)

// member is one ordinal of the StatefulSet. Its pod and its claim may be nil.
type member struct {
	name  string
	pod   *corev1.Pod
	claim *corev1.PersistentVolumeClaim
}

func (p *pass) observeMembers(ctx context.Context) (err error) {
	p.members = make([]member, p.spec.Replicas)
	p.status.ReadyReplicas = 0
	for ordinal := range p.spec.Replicas {
		m := &p.members[ordinal]
		m.name = p.names.pod(ordinal)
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

// find returns the named object from the cache, or nil if it is not there.
func find[P client.Object](ctx context.Context, p *pass, name string, object P) (none P, _ error) {
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: p.names.namespace, Name: name}, object); err != nil {
		return none, client.IgnoreNotFound(err)
	}
	return object, nil
}

// replaceOutdatedPod deletes a pod of an older revision, for the StatefulSet to make
// anew. It does not wait for the pod to be ready, since the new revision may be the cure.
func (p *pass) replaceOutdatedPod(ctx context.Context) error {
	set := p.statefulSet
	if set.Status.ObservedGeneration != set.Generation {
		// A pod deleted now would come back with the old template.
		if p.members[0].pod == nil {
			return nil
		}
		return notReady(v1alpha1.ReasonUpdating, "StatefulSet %s has yet to take in the change", set.Name)
	}
	for _, m := range p.members {
		if m.pod == nil || m.pod.DeletionTimestamp != nil {
			return nil // one at a time
		}
		if !metav1.IsControlledBy(m.pod, set) {
			return notReady(v1alpha1.ReasonUpdating, "pod %s does not belong to StatefulSet %s yet", m.name, set.Name)
		}
		if m.pod.Labels[appsv1.StatefulSetRevisionLabel] == set.Status.UpdateRevision {
			continue
		}
		// The precondition spares a successor that the cache has not seen.
		if err := p.client.Delete(ctx, m.pod, client.Preconditions{UID: &m.pod.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
		p.events.Eventf(p.server.object(), m.pod, corev1.EventTypeNormal, v1alpha1.ReasonUpdating, "ReplacePod",
			"Replacing pod %s, whose template or configuration is out of date", m.name)
		return notReady(v1alpha1.ReasonUpdating, "replacing pod %s", m.name)
	}
	return nil
}

func (p *pass) checkMembers(context.Context) error {
	for _, m := range p.members {
		if err := m.diagnose(); err != nil {
			return err
		}
	}
	return nil
}
