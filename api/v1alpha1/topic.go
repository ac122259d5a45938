package v1alpha1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Topic makes a topic in a cluster of BrokerGroups, or takes over one that exists, and keeps
// its settings as written here. A topic needs no such object. A change restarts no pod.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=mtopic,categories=millrace
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 127 || has(self.spec) && has(self.spec.topicName)",message="a topic's name has at most 127 characters: shorten this object's, or write spec.topicName"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name="Queues",type=integer,JSONPath=`.status.queues`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Topic struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:default={}
	// +optional
	Spec TopicSpec `json:"spec,omitzero"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status TopicStatus `json:"status,omitzero"`
}

// TopicList is a list of Topic objects.
//
// +kubebuilder:object:root=true
type TopicList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Topic `json:"items"`
}

// TopicSpec describes a topic.
//
// +kubebuilder:validation:XValidation:rule="has(self.topicName) ? has(oldSelf.topicName) && self.topicName == oldSelf.topicName : !has(oldSelf.topicName)",message="topicName cannot be changed: create another Topic"
type TopicSpec struct {
	// Cluster is the spec.cluster of the BrokerGroups, in this namespace, that hold the topic.
	// +kubebuilder:default=DefaultCluster
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z][-_A-Za-z0-9]*$')",message="start with a letter, and use only letters, digits, hyphens and underscores"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cluster cannot be changed: create another Topic"
	// +optional
	Cluster string `json:"cluster,omitempty"`

	// TopicName is for a name that an object cannot have, such as Order_Events. The default is
	// the object's. A dot and a vertical bar are the same character.
	// +kubebuilder:validation:MaxLength=127
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-_.|A-Za-z0-9][-_.|%A-Za-z0-9]*$')",message="use only letters, digits and any of - _ . |; names that start with % are the broker's own"
	// +optional
	TopicName string `json:"topicName,omitempty"`

	// Queues is how many take sends in each BrokerGroup. Without it a new topic gets 4, and
	// one that exists keeps its own. After it is lowered, the other queues are still consumed.
	// +kubebuilder:validation:XValidation:rule="self >= 1 && self <= 1024",message="write queues from 1 to 1024"
	// +optional
	Queues int32 `json:"queues,omitempty"`

	// RetryLimit is the most retries that any consumer group makes of a message before it
	// becomes a dead letter. Without it each group has its own limit.
	// +kubebuilder:validation:XValidation:rule="self >= 1 && self <= 1000",message="write a retryLimit from 1 to 1000, or leave it out"
	// +optional
	RetryLimit int32 `json:"retryLimit,omitempty"`

	// Pin names the only BrokerGroups that take the topic's sends, which ordering by key needs.
	// Without it all do. A change moves keys to other queues.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=40
	// +kubebuilder:validation:items:Pattern=`^[a-z][-a-z0-9]*$`
	// +optional
	Pin []string `json:"pin,omitempty"`

	// Anonymous opens the topic to clients without credentials, as if each BrokerGroup listed
	// it in access.anonymous.topics. The groups and networks there apply.
	// +optional
	Anonymous bool `json:"anonymous,omitempty"`

	// DeletionPolicy says what becomes of the topic and its messages when this object is deleted.
	// +kubebuilder:default=Keep
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// Paused keeps the operator from setting the topic's queues, retry limit and pin. Deletion is not paused.
	// +optional
	Paused bool `json:"paused,omitempty"`
}

// DeletionPolicy says whether data goes with its object.
//
// +kubebuilder:validation:Enum=Keep;Delete
type DeletionPolicy string

// The deletion policies.
const (
	KeepData   DeletionPolicy = "Keep"
	DeleteData DeletionPolicy = "Delete"
)

// TopicStatus is the state of a topic.
type TopicStatus struct {
	Status `json:",inline"`

	// Queues is how many take sends in each BrokerGroup.
	// +optional
	Queues int32 `json:"queues,omitempty"`
}

// TopicName returns the name that clients use.
func (t *Topic) TopicName() string { return cmp.Or(t.Spec.TopicName, t.Name) }
