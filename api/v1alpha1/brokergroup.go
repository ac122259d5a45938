package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BrokerGroup is a message broker for RocketMQ and QMQ clients: one Raft group in one
// StatefulSet. A change to its spec restarts its pods one at a time, unless the field says otherwise.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:resource:shortName=bg,categories=millrace
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 40 && self.metadata.name.matches('^[a-z][-a-z0-9]*$')",message="pods and Services are named after this object: start its name with a letter, and use at most 40 lower-case letters, digits and hyphens"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Pods",type=integer,JSONPath=`.status.readyReplicas`
// +kubebuilder:printcolumn:name="Leader",type=string,JSONPath=`.status.leader`
// +kubebuilder:printcolumn:name="Lag",type=integer,JSONPath=`.status.lag`
// +kubebuilder:printcolumn:name="Disk",type=string,JSONPath=`.status.disk`
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Name Server",type=string,priority=1,JSONPath=`.status.addresses.nameServer`
// +kubebuilder:printcolumn:name="Drained",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Drained")].status`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type BrokerGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:default={}
	// +optional
	Spec BrokerGroupSpec `json:"spec,omitzero"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status BrokerGroupStatus `json:"status,omitzero"`
}

// BrokerGroupList is a list of BrokerGroup objects.
//
// +kubebuilder:object:root=true
type BrokerGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []BrokerGroup `json:"items"`
}

// BrokerGroupSpec describes a broker group.
//
// +kubebuilder:validation:XValidation:rule="!has(self.restoreFrom) || size(self.restoreFrom.files) == 1",message="a group is restored from one file, which its other pods then copy"
type BrokerGroupSpec struct {
	WorkloadSpec `json:",inline"`

	// Replicas is the number of pods, each with a copy of every message: 1, 3 or 5.
	// Three go on without one pod, and five without two. A change restarts no pod.
	// +kubebuilder:default=3
	// +kubebuilder:validation:XValidation:rule="self in [1, 3, 5]",message="write replicas: 1, 3 or 5; a group needs a majority, so an even number survives no more failures than one fewer"
	// +optional
	Replicas int32 `json:"replicas,omitempty"`

	// Cluster joins the BrokerGroups of this namespace that have the same value: they
	// share topics, and each lists them all in its routes. It cannot be changed.
	// +kubebuilder:default=DefaultCluster
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z][-_A-Za-z0-9]*$')",message="start with a letter, and use only letters, digits, hyphens and underscores"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cluster cannot be changed: create another BrokerGroup"
	// +optional
	Cluster string `json:"cluster,omitempty"`

	// Draining sends new messages to the cluster's other groups, while consumers finish
	// what is here. The Drained condition says what is left. A change restarts no pod.
	// +optional
	Draining bool `json:"draining,omitempty"`

	// Retention is how long consumed messages are kept, and how long a silent consumer
	// group still holds back the messages that it has yet to consume.
	// +kubebuilder:default="72h"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1m')",message="write at least 1m"
	// +optional
	Retention Duration `json:"retention,omitempty"`

	// Access says who may send and consume. By default only the users in the Secrets
	// millrace-application and millrace-admin may.
	// +optional
	Access BrokerAccess `json:"access,omitzero"`

	// AnalyzerSetRef names the AnalyzerSet to which the group reports its message flows,
	// in the domain "millrace". Messaging never waits for it. A change restarts no pod.
	// +optional
	AnalyzerSetRef *AnalyzerSetReference `json:"analyzerSetRef,omitempty"`

	// Cutover has the group join a running RocketMQ cluster, the one named as Cluster.
	// +optional
	Cutover *Cutover `json:"cutover,omitempty"`
}

// AnalyzerSetReference names an AnalyzerSet in the same namespace.
type AnalyzerSetReference struct {
	// Name is the AnalyzerSet's name.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:Pattern=`^[a-z][-a-z0-9]*$`
	Name string `json:"name"`
}

// Cutover registers a group with RocketMQ's name servers, and imports their topics and groups.
//
// +kubebuilder:validation:XValidation:rule="has(self.key) == has(self.tokenKey)",message="write both key and tokenKey, or neither"
type Cutover struct {
	// NameServers are all of RocketMQ's, as HOST or HOST:PORT. Their clients must be able
	// to reach the group's ClusterIP.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	NameServers []string `json:"nameServers"`

	// OrderedTopics are imported closed to sends, since more queues would move their keys.
	// +optional
	OrderedTopics Patterns `json:"orderedTopics,omitempty"`

	// Key is an administrator's access key on the RocketMQ brokers, if those ask for one.
	// +optional
	Key string `json:"key,omitempty"`

	// TokenKey is the key of that administrator's secret in the Secret millrace-tokens.
	// +optional
	TokenKey TokenKey `json:"tokenKey,omitempty"`
}

// BrokerGroupStatus is the state of a broker group.
type BrokerGroupStatus struct {
	WorkloadStatus `json:",inline"`

	// Leader is the pod that leads the group. It is empty while none is known to.
	// +optional
	Leader string `json:"leader,omitempty"`

	// Addresses are what clients inside the cluster connect to.
	// +optional
	Addresses BrokerAddresses `json:"addresses,omitzero"`

	// ClusterAddresses lead to all groups of spec.cluster, and so still work once this one is gone.
	// +optional
	ClusterAddresses BrokerAddresses `json:"clusterAddresses,omitzero"`

	// ExternalAddresses are what clients outside it connect to, once spec.external has an address.
	// +optional
	ExternalAddresses BrokerAddresses `json:"externalAddresses,omitzero"`

	// Lag is the most messages that a live consumer group has yet to consume of one topic here.
	// It has two significant digits, and is up to 30s old.
	// +optional
	Lag *int64 `json:"lag,omitempty"`
}

// BrokerAddresses gives a broker group's Service in the form that each client needs.
type BrokerAddresses struct {
	// NameServer is namesrvAddr for Java and Spring clients.
	NameServer string `json:"nameServer"`
	// NameServerURL is for the Go producer and consumer, which take a DNS name only after "http://".
	NameServerURL string `json:"nameServerURL"`
	// NameServerIP is for clients that take no DNS name, such as Go's admin client.
	// +optional
	NameServerIP string `json:"nameServerIP,omitempty"`
	// QMQMeta is the meta server address for QMQ clients.
	// +optional
	QMQMeta string `json:"qmqMeta,omitempty"`
	// HTTP is the base URL of the HTTP API and metrics.
	// +optional
	HTTP string `json:"http,omitempty"`
}

// Workload returns the parts that a BrokerGroup shares with an AnalyzerSet.
func (g *BrokerGroup) Workload() (*WorkloadSpec, *WorkloadStatus) {
	return &g.Spec.WorkloadSpec, &g.Status.WorkloadStatus
}
