package controllers

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/cespare/xxhash/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/millrace/millrace/api/v1alpha1"
)

const (
	restoreContainer = "restore"
	backupVolume     = "backup"
	backupMount      = "/backup"
)

// chooseRestore finds the pod whose turn it is to be filled from its file. The StatefulSet ends
// with that pod meanwhile, so no empty server starts ahead of it, and one node mounts the backup.
// Once all are filled the template has no restore, so a claim that is lost later founds no rival.
func (p *pass) chooseRestore(context.Context) error {
	from := p.spec.RestoreFrom
	if from == nil {
		return nil
	}
	files := int32(len(from.Files)) //nolint:gosec // at most 64
	if p.status.RestoredFiles < files && p.span(func(m member) bool { return m.claim != nil && !m.losingClaim() }) > files {
		p.status.RestoredFiles = files // later pods have run, so this object has its data already
	}
	for p.status.RestoredFiles < files && p.members[p.status.RestoredFiles].restored() {
		p.status.RestoredFiles++
	}
	if p.status.RestoredFiles < files {
		p.restoring = p.status.RestoredFiles + 1
	}
	return nil
}

// losingClaim is true of what an earlier object of this name has left, once the owner has made way for a restore.
func (m member) losingClaim() bool { return m.claim != nil && m.claim.DeletionTimestamp != nil }

func (m member) restored() bool {
	isRestore := func(c corev1.Container) bool { return c.Name == restoreContainer }
	return m.present() && !m.losingClaim() && (!slices.ContainsFunc(m.pod.Spec.InitContainers, isRestore) ||
		slices.ContainsFunc(m.pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.Name == restoreContainer && c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
		}))
}

func (p *pass) restoreFile() string { return p.spec.RestoreFrom.Files[p.restoring-1] }

// addRestore makes a pod fill its volume before it starts, unless that has data.
func (p *pass) addRestore(template *corev1.PodTemplateSpec) {
	claim, server := p.spec.RestoreFrom.ClaimName, template.Spec.Containers[0].DeepCopy()
	template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: backupVolume, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim, ReadOnly: true},
	}})
	template.Spec.InitContainers = []corev1.Container{{
		Name: restoreContainer, Image: server.Image, ImagePullPolicy: server.ImagePullPolicy, Command: server.Command,
		Args:         []string{"restore", path.Join(backupMount, p.restoreFile()), "--data-dir", p.config.DataDir, "--if-empty"},
		VolumeMounts: []corev1.VolumeMount{{Name: dataVolume, MountPath: dataMount}, {Name: backupVolume, MountPath: backupMount, ReadOnly: true}},
		Env:          server.Env, Resources: server.Resources, SecurityContext: server.SecurityContext, TerminationMessagePolicy: server.TerminationMessagePolicy,
	}}
	template.Annotations[annotationHash] += fmt.Sprintf("-%x", xxhash.Sum64String(claim+"/"+p.restoreFile()))
}

// awaitRestore ends the pass while a pod is being filled.
func (p *pass) awaitRestore(ctx context.Context) error {
	if p.restoring == 0 {
		return nil
	}
	m := p.members[p.restoring-1]
	if !m.present() {
		return m.diagnose()
	}
	if p.outdated(m) {
		return p.replace(ctx, m, whyOutdated)
	}
	for _, c := range m.pod.Status.InitContainerStatuses {
		if exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); exit != nil {
			return notReady(v1alpha1.ReasonRestoreFailed, "pod %s cannot restore %s of claim %s: correct spec.restoreFrom%s",
				m.name, p.restoreFile(), p.spec.RestoreFrom.ClaimName, detail(cmp.Or(lastLine(exit.Message), exit.Reason)))
		}
		if c.State.Running != nil {
			return notReady(v1alpha1.ReasonRestoring, "pod %s is restoring %s", m.name, p.restoreFile())
		}
		if err := m.diagnoseContainer(c); err != nil {
			return err
		}
	}
	return m.diagnose()
}
