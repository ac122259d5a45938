package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WorkloadSpec describes the pods of a BrokerGroup or an AnalyzerSet.
//
// +kubebuilder:validation:XValidation:rule="!has(self.restoreFrom) || has(oldSelf.restoreFrom)",message="restoreFrom can be set only when the object is created: restore into a new one"
type WorkloadSpec struct {
	// Storage describes each pod's volume claim. Claims are kept when this object is
	// deleted, and an object of the same name finds its data again.
	// +kubebuilder:default={}
	// +optional
	Storage Storage `json:"storage,omitzero"`

	// RestoreFrom fills the claims of a new object from a backup, once. A claim that has data
	// is left as it is. The field may be corrected, and removed when it has done its work.
	// +optional
	RestoreFrom *RestoreFrom `json:"restoreFrom,omitempty"`

	// Format is the disk and peer format that the pods write. An upgrade leaves it alone, so
	// that the image can be rolled back until you raise it. It is turned on once every pod
	// reads it, which status.highestFormat shows. A change restarts no pod.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +optional
	Format int32 `json:"format,omitempty"`

	// TLS offers TLS to clients and on HTTP. Pods always use it among themselves.
	// +optional
	TLS *TLS `json:"tls,omitempty"`

	// External adds a Service for clients outside the Kubernetes cluster. Adding or removing it
	// restarts the pods, and a change of address does not.
	// +optional
	External *External `json:"external,omitempty"`

	// NetworkPolicy says who may connect to the pods. By default the peer port is closed to
	// all but Millrace, and the clients' ports are open. A change restarts no pod.
	// +optional
	NetworkPolicy NetworkPolicy `json:"networkPolicy,omitzero"`

	// Paused keeps the operator from changing anything, as for work by hand. The pods go on,
	// and the conditions still follow them, except that Ready is False. Deletion is not paused.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// Image is the Millrace image to run. The default is the operator's own.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^\S+$`
	// +optional
	Image string `json:"image,omitempty"`

	// ImagePullPolicy defaults to the operator's own.
	// +kubebuilder:validation:Enum=Always;IfNotPresent;Never
	// +optional
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`

	// ImagePullSecrets name Secrets in this namespace. They replace the names that
	// the operator was installed with.
	// +optional
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// Resources are those of the server's container. With a memory limit, the server
	// collects garbage so as to stay under 90% of it.
	// +kubebuilder:default={requests: {cpu: "100m", memory: "256Mi"}}
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`

	// PodLabels are added to each pod. The operator's own labels take precedence.
	// +optional
	PodLabels map[string]string `json:"podLabels,omitempty"`

	// PodAnnotations are added to each pod.
	// +optional
	PodAnnotations map[string]string `json:"podAnnotations,omitempty"`

	// NodeSelector is passed to each pod.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Affinity is passed to each pod. Unless it has a podAntiAffinity, the pods prefer
	// different nodes and zones.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// Tolerations are passed to each pod.
	// +optional
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// TopologySpreadConstraints are passed to each pod.
	// +optional
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`

	// PriorityClassName is passed to each pod.
	// +optional
	PriorityClassName string `json:"priorityClassName,omitempty"`
}

// Storage describes a pod's volume claim.
//
// +kubebuilder:validation:XValidation:rule="has(self.storageClassName) ? has(oldSelf.storageClassName) && self.storageClassName == oldSelf.storageClassName : !has(oldSelf.storageClassName)",message="storageClassName cannot be changed, because the data would stay on the old volume"
type Storage struct {
	// Size is the size of each claim, at least 1Gi. The server keeps its files within it. Raising
	// it grows the claims in place, if their StorageClass allows, and restarts the pods.
	// +kubebuilder:default="10Gi"
	// +kubebuilder:validation:XValidation:rule="!quantity(string(self)).isLessThan(quantity('1Gi'))",message="write a size of at least 1Gi"
	// +kubebuilder:validation:XValidation:rule="!quantity(string(self)).isLessThan(quantity(string(oldSelf)))",message="size cannot shrink, because volumes only grow: write the present size or more"
	// +optional
	Size resource.Quantity `json:"size,omitzero"`

	// StorageClassName defaults to the cluster's default class. It cannot be changed.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	StorageClassName *string `json:"storageClassName,omitempty"`
}

// Status is what every kind reports.
type Status struct {
	// ObservedGeneration is the generation of the spec that this status describes. It is -1
	// until the operator has seen the object, so that kstatus does not take that for finished.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions has Ready, and others by kind. A message says what is missing, and what to do.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// WorkloadStatus describes the pods of a BrokerGroup or an AnalyzerSet.
type WorkloadStatus struct {
	Status `json:",inline"`

	// ReadyReplicas is the number of pods that serve requests.
	// +kubebuilder:default=0
	// +optional
	ReadyReplicas int32 `json:"readyReplicas"`

	// Replicas is the number of pods that exist.
	// +kubebuilder:default=0
	// +optional
	Replicas int32 `json:"replicas"`

	// Format is the disk and peer format that is turned on.
	// +optional
	Format int32 `json:"format,omitempty"`

	// HighestFormat is the newest that every pod can read. It is absent while one does not answer.
	// +optional
	HighestFormat int32 `json:"highestFormat,omitempty"`

	// RestoredFiles is how many of spec.restoreFrom.files have been dealt with.
	// +optional
	RestoredFiles int32 `json:"restoredFiles,omitempty"`

	// Selector matches those pods.
	// +optional
	Selector string `json:"selector,omitempty"`

	// Disk is how much of its room the fullest pod has used, such as 42%.
	// +optional
	Disk string `json:"disk,omitempty"`

	// CertificateExpiresAt is when the certificate expires that the pods show each other.
	// +optional
	CertificateExpiresAt *metav1.Time `json:"certificateExpiresAt,omitempty"`
}
