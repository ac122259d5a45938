package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AnalyzerSet is a monitoring server for CAT clients, in one StatefulSet. Only a change
// to its pods' own settings restarts them, one at a time.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:resource:shortName=aset,categories=millrace
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 40 && self.metadata.name.matches('^[a-z][-a-z0-9]*$')",message="pods and Services are named after this object: start its name with a letter, and use at most 40 lower-case letters, digits and hyphens"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Pods",type=integer,JSONPath=`.status.readyReplicas`
// +kubebuilder:printcolumn:name="Disk",type=string,JSONPath=`.status.disk`
// +kubebuilder:printcolumn:name="Period",type=string,JSONPath=`.status.currentPeriod`
// +kubebuilder:printcolumn:name="Sealed",type=string,JSONPath=`.status.lastSealedPeriod`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Policy",type=string,priority=1,JSONPath=`.spec.periodPolicyRef.name`
// +kubebuilder:printcolumn:name="IP",type=string,priority=1,JSONPath=`.status.addresses.ip`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type AnalyzerSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:default={}
	// +optional
	Spec AnalyzerSetSpec `json:"spec,omitzero"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status AnalyzerSetStatus `json:"status,omitzero"`
}

// AnalyzerSetList is a list of AnalyzerSet objects.
//
// +kubebuilder:object:root=true
type AnalyzerSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []AnalyzerSet `json:"items"`
}

// AnalyzerSetSpec describes an analyzer set.
type AnalyzerSetSpec struct {
	WorkloadSpec `json:",inline"`

	// Replicas is the number of shards. Any pod takes any tree, and a query merges them all.
	// One that is removed first hands its reports and traces to one that stays. A change restarts no other.
	// +kubebuilder:default=1
	// +kubebuilder:validation:XValidation:rule="self >= 1 && self <= 64",message="write replicas from 1 to 64"
	// +optional
	Replicas int32 `json:"replicas,omitempty"`

	// PeriodPolicyRef names a PeriodPolicy in this namespace. Without one, a
	// PeriodPolicy's defaults apply: hourly reports.
	// +optional
	PeriodPolicyRef *PeriodPolicyReference `json:"periodPolicyRef,omitempty"`

	Analysis `json:",inline"`

	// Alerts are rules over reports, and where their alerts go.
	// +optional
	Alerts Alerts `json:"alerts,omitzero"`

	// Access says who may read reports. By default only the administrator in the Secret
	// millrace-admin may. Sending telemetry is
	// always open, because CAT clients carry no credentials.
	// +optional
	Access AnalyzerAccess `json:"access,omitzero"`
}

// PeriodPolicyReference names a PeriodPolicy in the same namespace.
type PeriodPolicyReference struct {
	// Name is the PeriodPolicy's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// AnalyzerSetStatus is the state of an analyzer set.
type AnalyzerSetStatus struct {
	WorkloadStatus `json:",inline"`

	// Addresses are what clients inside the cluster connect to.
	// +optional
	Addresses AnalyzerAddresses `json:"addresses,omitzero"`

	// ExternalAddresses are what clients outside it connect to, once spec.external has an address.
	// +optional
	ExternalAddresses AnalyzerAddresses `json:"externalAddresses,omitzero"`

	// CurrentPeriod is when the period began that new trees are counted in.
	// +optional
	CurrentPeriod *metav1.Time `json:"currentPeriod,omitempty"`

	// LastSealedPeriod is when the latest period began that every pod that answers has sealed.
	// +optional
	LastSealedPeriod *metav1.Time `json:"lastSealedPeriod,omitempty"`
}

// AnalyzerAddresses gives an analyzer set's Service in the form that each client needs.
type AnalyzerAddresses struct {
	// IP is the server's ip in a CAT client's client.xml. It suits every client, and the C
	// family takes nothing else.
	// +optional
	IP string `json:"ip,omitempty"`
	// Host may stand for IP in the Java and pure Go clients.
	Host string `json:"host"`
	// Port is the server's port in client.xml.
	Port int32 `json:"port"`
	// HTTPPort is the server's http-port in client.xml.
	HTTPPort int32 `json:"httpPort"`
	// HTTP is the base URL of the console, the reports API and metrics.
	// +optional
	HTTP string `json:"http,omitempty"`
}

// Workload returns the parts that an AnalyzerSet shares with a BrokerGroup.
func (s *AnalyzerSet) Workload() (*WorkloadSpec, *WorkloadStatus) {
	return &s.Spec.WorkloadSpec, &s.Status.WorkloadStatus
}
