package controllers

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/millrace/millrace/api/v1alpha1"
)

// resizePatience is how long a kubelet gets to grow a file system under a running pod.
const resizePatience = 3 * time.Minute

// adoptClaims labels each claim that the owner made ahead of its pod, as from a snapshot. The cache
// holds only what has our label, and a claim that it lacks would be neither grown nor handed over.
func (p *pass) adoptClaims(ctx context.Context) error {
	for i := range p.members {
		m := &p.members[i]
		if m.claim != nil || !m.present() || m.pod.Status.Phase != corev1.PodRunning {
			continue
		}
		var named corev1.PersistentVolumeClaimList
		err := p.uncached.List(ctx, &named, client.InNamespace(p.names.namespace), client.MatchingFields{"metadata.name": p.names.claim(m.ordinal)})
		if err == nil && len(named.Items) > 0 {
			m.claim = &named.Items[0]
			err = p.patchClaim(ctx, m.claim, func() { m.claim.Labels = labels.Merge(m.claim.Labels, p.names.labels()) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// growClaims comes before any question about health, since more room may be the cure. Nothing
// waits for a volume to grow: some do so only when their pod starts.
func (p *pass) growClaims(ctx context.Context) error {
	var refused, growing error
	for _, m := range slices.Backward(p.staying()) {
		if m.claim == nil || m.claim.Status.Phase != corev1.ClaimBound || m.claim.DeletionTimestamp != nil {
			continue
		}
		if size := p.spec.Storage.Size; m.claim.Spec.Resources.Requests.Storage().Cmp(size) < 0 {
			err := p.patchClaim(ctx, m.claim, func() { m.claim.Spec.Resources.Requests[corev1.ResourceStorage] = size })
			if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
				refused = notReady(v1alpha1.ReasonClaimNotGrown,
					"claim %s cannot grow to %s: allow expansion in its StorageClass, or raise the quota%s", m.claim.Name, &size, refusal(err))
			} else if err != nil {
				return err
			}
		}
		has, wants := m.claim.Status.Capacity.Storage(), m.claim.Spec.Resources.Requests.Storage()
		if !has.IsZero() && has.Cmp(*wants) < 0 {
			growing = notReady(v1alpha1.ReasonResizing, "claim %s has %s, and is growing to %s; if this lasts, its events say why", m.claim.Name, has, wants)
		}
	}
	p.fault = cmp.Or(refused, growing)
	return nil
}

// patchClaim saves a change to a claim, or else undoes it.
func (p *pass) patchClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, change func()) error {
	before := claim.DeepCopy()
	change()
	err := p.client.Patch(ctx, claim, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if err != nil {
		*claim = *before
	}
	return err
}

// awaitsRemount reports whether the member's file system grows only when it is mounted again.
func (m member) awaitsRemount() bool {
	return m.claim != nil && slices.ContainsFunc(m.claim.Status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool {
		return c.Type == corev1.PersistentVolumeClaimFileSystemResizePending && c.Status == corev1.ConditionTrue &&
			m.pod.CreationTimestamp.Before(&c.LastTransitionTime) && time.Since(c.LastTransitionTime.Time) > resizePatience
	})
}

// renewClaimTemplate has the StatefulSet made again, without its pods noticing, when new claims
// are to be larger. Its template cannot be edited.
func (p *pass) renewClaimTemplate(ctx context.Context) error {
	set, err := find(ctx, p, p.names.base(), &appsv1.StatefulSet{})
	if set == nil || !metav1.IsControlledBy(set, p.server.object()) {
		return err
	}
	if set.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().Cmp(p.spec.Storage.Size) >= 0 {
		return nil
	}
	if set.DeletionTimestamp == nil {
		err := p.client.Delete(ctx, set, client.PropagationPolicy(metav1.DeletePropagationOrphan), client.Preconditions{UID: &set.UID})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return notReady(v1alpha1.ReasonResizing, "StatefulSet %s is being made again, for larger claims; its pods stay", set.Name)
}
