package controllers

import (
	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

// port is a port of the server's container and of its Services.
type port struct {
	name   string
	number uint16
}

// Pods and Services use the server's default ports, which are the clients' defaults too.
var (
	defaultPorts = config.Default().Ports
	httpPort     = port{"http", defaultPorts.HTTP}
	peerPort     = port{"peer", defaultPorts.Peer}
)

func buildClientService(n names, ports []port) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: n.meta(n.base()),
		Spec: corev1.ServiceSpec{
			Type:     corev1.ServiceTypeClusterIP,
			Selector: n.labels(),
			// The address goes into routes, where CAT's clients cannot read IPv6.
			IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
		},
	}
	for _, p := range ports {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: p.name, Port: int32(p.number), TargetPort: intstr.FromString(p.name), Protocol: corev1.ProtocolTCP,
		})
	}
	return service
}

// buildHeadlessService gives each pod a DNS name, also while it is not ready.
func buildHeadlessService(n names, ports []port) *corev1.Service {
	service := buildClientService(n, ports)
	service.Name = n.headless()
	service.Spec.ClusterIP = corev1.ClusterIPNone
	service.Spec.PublishNotReadyAddresses = true
	return service
}

func buildConfigMap(n names, cfg config.Config) (*corev1.ConfigMap, error) {
	file, err := yaml.Marshal(cfg)
	return &corev1.ConfigMap{ObjectMeta: n.meta(n.base()), Data: map[string]string{configFile: string(file)}}, err
}

func buildStatefulSet(n names, spec *v1alpha1.WorkloadSpec, size int32, template corev1.PodTemplateSpec) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: n.meta(n.base()),
		Spec: appsv1.StatefulSetSpec{
			Replicas:    &size,
			ServiceName: n.headless(),
			Selector:    &metav1.LabelSelector{MatchLabels: n.labels()},
			Template:    template,
			// No pod waits for another, and only the operator decides when one restarts.
			PodManagementPolicy: appsv1.ParallelPodManagement,
			UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
			PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
				WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
				WhenScaled:  appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
			},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
				ObjectMeta: metav1.ObjectMeta{Name: dataVolume, Labels: n.labels()},
				Spec: corev1.PersistentVolumeClaimSpec{
					AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
					StorageClassName: spec.Storage.StorageClassName,
					Resources: corev1.VolumeResourceRequirements{
						Requests: corev1.ResourceList{corev1.ResourceStorage: spec.Storage.Size},
					},
				},
			}},
		},
	}
}

// buildDisruptionBudget lets evictions take any pods but a majority. A lone pod has no
// majority to keep, and a budget for it would only keep its node from being drained.
func buildDisruptionBudget(n names, size int32) *policyv1.PodDisruptionBudget {
	var keep int32
	if size > 1 {
		keep = size/2 + 1
	}
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: n.meta(n.base()),
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:                   &metav1.LabelSelector{MatchLabels: n.labels()},
			MinAvailable:               new(intstr.FromInt32(keep)),
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}
