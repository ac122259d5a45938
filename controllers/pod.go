package controllers

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strconv"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

const (
	containerName = "millrace"
	userID        = int64(65532) // as in the Dockerfile

	dataVolume   = "data"
	dataMount    = "/data"
	configVolume = "config"
	configMount  = "/etc/millrace"
	configFile   = "millrace.yaml"

	// annotationHash covers the template and the settings that a running server does not
	// take up, so that a change to either gives the StatefulSet a new revision.
	annotationHash = "millrace.dev/hash"
)

func buildPodTemplate(n names, spec *v1alpha1.WorkloadSpec, image Image, s server, cfg config.Config) (corev1.PodTemplateSpec, error) {
	spec = spec.DeepCopy() // the client decodes its answer into the result
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels.Merge(spec.PodLabels, n.labels()), Annotations: spec.PodAnnotations},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{buildContainer(spec, image, s.ports())},
			Volumes: []corev1.Volume{{Name: configVolume, VolumeSource: corev1.VolumeSource{
				ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: n.base()}},
			}}},
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:        new(true),
				RunAsUser:           new(userID),
				RunAsGroup:          new(userID),
				FSGroup:             new(userID),
				FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
				SeccompProfile:      &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			TerminationGracePeriodSeconds: new(int64(60)),

			ImagePullSecrets:          spec.ImagePullSecrets,
			NodeSelector:              spec.NodeSelector,
			Affinity:                  buildAffinity(n, spec.Affinity),
			Tolerations:               spec.Tolerations,
			TopologySpreadConstraints: spec.TopologySpreadConstraints,
			PriorityClassName:         spec.PriorityClassName,
		},
	}
	if len(spec.ImagePullSecrets) == 0 {
		template.Spec.ImagePullSecrets = append(template.Spec.ImagePullSecrets, image.PullSecrets...)
	}
	mountCertificates(&template.Spec, s.realm())
	mountAccess(&template.Spec, spec.TLS)
	s.adaptPod(&template)

	// These lists only lead a server to others, and one that runs has found them.
	cfg.Peers, cfg.Broker.Join = nil, nil
	encoded, jsonErr := json.Marshal(template)
	file, yamlErr := yaml.Marshal(cfg.Fixed())
	hash := sha256.Sum256(append(encoded, file...))
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, annotationHash, hex.EncodeToString(hash[:8]))
	return template, errors.Join(jsonErr, yamlErr)
}

// buildAffinity prefers to keep the pods apart, unless the user has rules for that.
// To require it would keep a group from starting on a small cluster.
func buildAffinity(n names, given *corev1.Affinity) *corev1.Affinity {
	affinity := cmp.Or(given, &corev1.Affinity{})
	apart := func(topology string, weight int32) corev1.WeightedPodAffinityTerm {
		return corev1.WeightedPodAffinityTerm{Weight: weight, PodAffinityTerm: corev1.PodAffinityTerm{
			TopologyKey: topology, LabelSelector: &metav1.LabelSelector{MatchLabels: n.labels()},
		}}
	}
	affinity.PodAntiAffinity = cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
			apart(corev1.LabelHostname, 100), apart(corev1.LabelTopologyZone, 50),
		},
	})
	return affinity
}

func buildContainer(spec *v1alpha1.WorkloadSpec, image Image, ports []port) corev1.Container {
	container := corev1.Container{
		Name:            containerName,
		Image:           cmp.Or(spec.Image, image.Name),
		ImagePullPolicy: cmp.Or(spec.ImagePullPolicy, image.PullPolicy),
		Command:         []string{"millrace"},
		Args:            []string{"run", "--config", configMount + "/" + configFile, "--name", "$(POD_NAME)"},
		Env: []corev1.EnvVar{{
			Name:      "POD_NAME",
			ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}},
		}},
		Resources: spec.Resources,
		VolumeMounts: []corev1.VolumeMount{
			{Name: dataVolume, MountPath: dataMount},
			{Name: configVolume, MountPath: configMount, ReadOnly: true},
		},
		// Replaying a large log takes time, and killing the server would only start it over.
		StartupProbe:   buildProbe("/healthz", 1, 3600),
		LivenessProbe:  buildProbe("/healthz", 10, 6),
		ReadinessProbe: buildProbe("/readyz", 2, 3),
		// This puts the server's last words where the Ready condition can quote them.
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	for _, p := range ports {
		container.Ports = append(container.Ports, corev1.ContainerPort{Name: p.name, ContainerPort: int32(p.number)})
	}
	if limit := spec.Resources.Limits.Memory().Value(); limit > 0 {
		// The rest is for memory that the Go runtime does not count.
		container.Env = append(container.Env, corev1.EnvVar{Name: "GOMEMLIMIT", Value: strconv.FormatInt(limit/10*9, 10)})
	}
	return container
}

// buildProbe sets every number, or the API server's defaults would look like drift.
func buildProbe(path string, periodSeconds, failures int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:     corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString(httpPort.name)}},
		PeriodSeconds:    periodSeconds,
		TimeoutSeconds:   5,
		SuccessThreshold: 1,
		FailureThreshold: failures,
	}
}
