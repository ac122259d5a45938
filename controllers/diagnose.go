package controllers

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/millrace/millrace/api/v1alpha1"
)

var (
	imageReasons  = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"}
	createReasons = []string{"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}
)

// present reports whether the member has a pod that is not on its way out.
func (m member) present() bool { return m.pod != nil && m.pod.DeletionTimestamp == nil }

func (m member) serving() bool {
	return m.present() && m.condition(corev1.PodReady).Status == corev1.ConditionTrue
}

// diagnose says why a member is not serving, or returns nil.
func (m member) diagnose() error {
	switch {
	case m.serving():
		return nil
	case m.pod == nil:
		return notReady(v1alpha1.ReasonStarting, "pod %s does not exist yet; if this lasts, its StatefulSet's events say why", m.name)
	case m.pod.DeletionTimestamp != nil:
		return notReady(v1alpha1.ReasonStopping, "pod %s is stopping", m.name)
	}

	// A claim may wait for its pod to be scheduled, so then the scheduler's words matter too.
	scheduled := m.condition(corev1.PodScheduled)
	if m.claim != nil && m.claim.Status.Phase != corev1.ClaimBound {
		class := "it has no StorageClass, so the cluster needs a default one or a matching volume"
		if name := m.claim.Spec.StorageClassName; name != nil && *name != "" {
			class = "check its events and StorageClass " + *name
		}
		return notReady(v1alpha1.ReasonClaimUnbound, "claim %s is not bound: %s%s", m.claim.Name, class, detail(scheduled.Message))
	}
	if scheduled.Status == corev1.ConditionFalse {
		return notReady(v1alpha1.ReasonUnschedulable, "pod %s cannot be scheduled%s", m.name, detail(scheduled.Message))
	}

	for _, container := range m.pod.Status.ContainerStatuses {
		if err := m.diagnoseContainer(container); err != nil {
			return err
		}
	}
	return notReady(v1alpha1.ReasonStarting, "pod %s is not ready yet%s", m.name, detail(m.pod.Status.Message))
}

func (m member) diagnoseContainer(c corev1.ContainerStatus) error {
	waiting, exit := c.State.Waiting, c.State.Terminated
	if waiting != nil {
		exit = c.LastTerminationState.Terminated
	}
	switch {
	case waiting != nil && slices.Contains(imageReasons, waiting.Reason):
		return notReady(v1alpha1.ReasonImagePullFailed, "pod %s cannot pull image %s: check its name and pull secrets%s",
			m.name, c.Image, detail(waiting.Message))
	case waiting != nil && slices.Contains(createReasons, waiting.Reason):
		return notReady(v1alpha1.ReasonContainerNotCreated, "pod %s cannot start its container%s", m.name, detail(waiting.Message))
	case exit != nil && exit.Reason == "OOMKilled":
		return notReady(v1alpha1.ReasonCrashLoop, "pod %s ran out of memory: raise spec.resources.limits.memory", m.name)
	case exit != nil:
		return notReady(v1alpha1.ReasonCrashLoop, "pod %s exited with code %d%s", m.name, exit.ExitCode, detail(lastLine(exit.Message)))
	case c.Started != nil && *c.Started && !c.Ready:
		return notReady(v1alpha1.ReasonNotServing, "pod %s is running, but its /readyz does not pass; if this lasts, its log says why", m.name)
	}
	return nil
}

func (m member) condition(kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range m.pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// detail quotes another component's words, which may hold anything.
func detail(text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf(" (%.1000q)", text)
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
