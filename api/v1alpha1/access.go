package v1alpha1

// UserKey is a user's name: RocketMQ's access key, and the user name in HTTP. The user's
// secret is under this key in the Secret millrace-users, where the operator generates it
// if it is missing. The key "application" instead sets the rights of the generated user in the
// Secret millrace-application.
//
// +kubebuilder:validation:MaxLength=127
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-._A-Za-z0-9]*$`
// +kubebuilder:validation:XValidation:rule="self != 'admin'",message="admin is the generated administrator, in the Secret millrace-admin: choose another key"
type UserKey string

// BrokerAccess says who may send, consume and administer. A change restarts no pod.
type BrokerAccess struct {
	// Users are more callers with credentials, beside the generated administrator and
	// application. The application may send to and consume everything, unless it is listed.
	// +listType=map
	// +listMapKey=key
	// +kubebuilder:validation:MaxItems=1024
	// +optional
	Users []BrokerUser `json:"users,omitempty"`

	// Anonymous names what is open to clients without credentials, such as all of QMQ's.
	// +optional
	Anonymous AnonymousTopics `json:"anonymous,omitzero"`
}

// BrokerUser gives a user rights in a broker group.
type BrokerUser struct {
	Key UserKey `json:"key"`

	// Send holds the topics that the user may send to.
	// +optional
	Send Patterns `json:"send,omitempty"`

	// Consume holds the topics that the user may consume, and the groups as which.
	// +kubebuilder:validation:XValidation:rule="has(self.topics) && has(self.groups)",message="write both topics and groups; [\"*\"] is all"
	// +optional
	Consume Scope `json:"consume,omitzero"`

	// Administer holds the topics and groups that the user may inspect, change and delete.
	// +optional
	Administer Scope `json:"administer,omitzero"`

	// Administrator gives every right.
	// +optional
	Administrator bool `json:"administrator,omitempty"`
}

// Scope is patterns of topics and of consumer groups.
type Scope struct {
	// +optional
	Topics Patterns `json:"topics,omitempty"`
	// +optional
	Groups Patterns `json:"groups,omitempty"`
}

// AnonymousTopics opens topics to clients without credentials.
type AnonymousTopics struct {
	// Topics may be sent to and consumed. "*" stands for any run of characters.
	// +optional
	Topics Patterns `json:"topics,omitempty"`

	// Groups may consume them. Empty means any group that no user's pattern singles out,
	// and that subscribes to no closed topic.
	// +optional
	Groups Patterns `json:"groups,omitempty"`

	// Networks limits those topics to clients in these networks. Empty means any.
	// +optional
	Networks Networks `json:"networks,omitempty"`
}

// AnalyzerAccess says who may read reports. A change restarts no pod.
type AnalyzerAccess struct {
	// Users are more readers with credentials, beside the generated administrator.
	// +listType=map
	// +listMapKey=key
	// +kubebuilder:validation:MaxItems=1024
	// +optional
	Users []AnalyzerUser `json:"users,omitempty"`

	// Anonymous names what is open to callers without credentials.
	// +optional
	Anonymous AnonymousReports `json:"anonymous,omitzero"`
}

// AnalyzerUser gives a user rights in an analyzer set.
type AnalyzerUser struct {
	Key UserKey `json:"key"`

	// Reports holds the domains whose reports and traces the user may read.
	// +optional
	Reports Patterns `json:"reports,omitempty"`

	// Administrator gives every right.
	// +optional
	Administrator bool `json:"administrator,omitempty"`
}

// AnonymousReports opens reports to callers without credentials.
type AnonymousReports struct {
	// Reports are the domains whose reports may be read. "*" stands for any run of characters.
	// +optional
	Reports Patterns `json:"reports,omitempty"`

	// Networks limits those reports to callers in these networks. Empty means any.
	// +optional
	Networks Networks `json:"networks,omitempty"`
}

// TLS protects the ports that clients use, and HTTP. CAT's port stays plain.
type TLS struct {
	// SecretName names a Secret of type kubernetes.io/tls in this namespace, such as
	// cert-manager writes. A new name restarts the pods, and a new certificate does not.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName"`

	// Mode permissive takes plain connections too, and required does not, which shuts out
	// QMQ's clients. A change restarts no pod.
	// +kubebuilder:default=permissive
	// +kubebuilder:validation:Enum=disabled;permissive;required
	// +optional
	Mode string `json:"mode,omitempty"`
}

// TokenKey is a key in the Secret millrace-tokens of this namespace, which you create. It
// holds what servers show to other systems. The operator cannot read it.
//
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-._A-Za-z0-9]*$`
type TokenKey string
