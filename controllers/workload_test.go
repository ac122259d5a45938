package controllers

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/millrace/millrace/dataplane/config"
)

// These helpers do by hand what the StatefulSet controller and the kubelet would.

var podReady = corev1.PodStatus{
	Phase:      corev1.PodRunning,
	Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
}

var (
	podUnready  = corev1.PodStatus{Phase: corev1.PodRunning}
	podBadImage = podWith(corev1.ContainerStatus{State: waiting("ErrImagePull", "")})
)

func podWith(container corev1.ContainerStatus) corev1.PodStatus {
	container.Name = containerName
	return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{container}}
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// observe waits for a StatefulSet to change, and gives its template a revision.
func (ns namespace) observe(name string) *appsv1.StatefulSet {
	ns.t.Helper()
	var set appsv1.StatefulSet
	ns.eventually(func(c *assert.CollectT) {
		require.NoError(c, kube.Get(ns.t.Context(), ns.key(name), &set))
		require.Greater(c, set.Generation, set.Status.ObservedGeneration)
		set.Status.ObservedGeneration = set.Generation
		set.Status.UpdateRevision = set.Spec.Template.Annotations[annotationHash]
		require.NoError(c, kube.Status().Update(ns.t.Context(), &set))
	})
	return &set
}

func (ns namespace) startPod(set *appsv1.StatefulSet, status corev1.PodStatus) *corev1.Pod {
	ns.t.Helper()
	return ns.startOrdinal(set, 0, status)
}

func (ns namespace) startOrdinal(set *appsv1.StatefulSet, ordinal int, status corev1.PodStatus) *corev1.Pod {
	ns.t.Helper()
	pod := podOf(set, ordinal)
	require.NoError(ns.t, kube.Create(ns.t.Context(), pod))
	ns.setPodStatus(pod, status)
	return pod
}

func podOf(set *appsv1.StatefulSet, ordinal int) *corev1.Pod {
	template := set.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = set.Namespace, fmt.Sprint(set.Name, "-", ordinal)
	pod.Labels = labels.Merge(pod.Labels, labels.Set{appsv1.StatefulSetRevisionLabel: set.Status.UpdateRevision})
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: dataVolume, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-" + pod.Name},
	}})
	return pod
}

func (ns namespace) setPodStatus(pod *corev1.Pod, status corev1.PodStatus) {
	ns.t.Helper()
	status.QOSClass = pod.Status.QOSClass
	if status.Phase == corev1.PodRunning {
		// An AnalyzerSet's fake goes by its StatefulSet's name, since a group may have its own.
		servers := strings.TrimSuffix(pod.Labels[labelInstance]+"-"+pod.Labels[labelComponent], "-broker")
		status.PodIP = ns.fake(servers).start(pod.Name)
	}
	pod.Status, pod.ResourceVersion = *status.DeepCopy(), "" // the operator may have touched it
	require.NoError(ns.t, kube.Status().Update(ns.t.Context(), pod))
}

func (ns namespace) createClaim(set *appsv1.StatefulSet, ordinal int) *corev1.PersistentVolumeClaim {
	ns.t.Helper()
	claim := set.Spec.VolumeClaimTemplates[0].DeepCopy()
	claim.Namespace, claim.Name = ns.name, fmt.Sprint(claim.Name, "-", set.Name, "-", ordinal)
	require.NoError(ns.t, kube.Create(ns.t.Context(), claim))
	return claim
}

func (ns namespace) bind(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	ns.t.Helper()
	claim.Status.Phase = corev1.ClaimBound
	require.NoError(ns.t, kube.Status().Update(ns.t.Context(), claim))
	return claim
}

func (ns namespace) awaitDeleted(pod *corev1.Pod) {
	ns.t.Helper()
	ns.eventually(func(c *assert.CollectT) {
		require.True(c, apierrors.IsNotFound(kube.Get(ns.t.Context(), ns.key(pod.Name), &corev1.Pod{})))
	})
}

// config reads a ConfigMap as the server would.
func (ns namespace) config(name string) config.Config {
	ns.t.Helper()
	cfg := config.Default()
	require.NoError(ns.t, cfg.Read(strings.NewReader(get[corev1.ConfigMap](ns, name).Data[configFile])))
	require.NoError(ns.t, cfg.Validate())
	return cfg
}
