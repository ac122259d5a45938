package v1alpha1

// Analysis says what an AnalyzerSet makes of trees. A change restarts no pod.
type Analysis struct {
	// ExcludeDomains are domains whose trees are counted as refused and not analyzed.
	// "*" stands for any run of characters.
	// +optional
	ExcludeDomains Patterns `json:"excludeDomains,omitempty"`

	// Analyzers are those that run. Empty means all, and state always runs.
	// +listType=set
	// +kubebuilder:validation:items:Enum=transaction;event;problem;heartbeat;business;cross;dependency;matrix;storage;top;state
	// +optional
	Analyzers []string `json:"analyzers,omitempty"`

	// Tasks is how many goroutines of a pod share the domains. The default is half its CPUs.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=64
	// +optional
	Tasks int32 `json:"tasks,omitempty"`

	// Thresholds say when a call is slow. For a domain, each duration comes from the first
	// entry that matches it and sets that duration.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +optional
	Thresholds []Thresholds `json:"thresholds,omitempty"`

	// Router tells CAT clients how much to send. The first rule that matches a domain applies.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +optional
	Router []RouterRule `json:"router,omitempty"`
}

// Latency is the time that a call takes, such as 250ms or 2s.
//
// +kubebuilder:validation:Pattern=`^[1-9][0-9]{0,5}(ms|s|m)$`
type Latency string

// Thresholds are the durations from which calls are slow.
type Thresholds struct {
	// Domains are those to which this entry applies. Empty means all.
	// +optional
	Domains Patterns `json:"domains,omitempty"`

	// URL is for the problem report, and 1s by default.
	// +optional
	URL Latency `json:"url,omitempty"`
	// SQL is for the problem report, and 100ms by default.
	// +optional
	SQL Latency `json:"sql,omitempty"`
	// Call is for the problem report, and 100ms by default.
	// +optional
	Call Latency `json:"call,omitempty"`
	// Service is for the problem report, and 50ms by default.
	// +optional
	Service Latency `json:"service,omitempty"`
	// Cache is for the problem report, and 10ms by default.
	// +optional
	Cache Latency `json:"cache,omitempty"`

	// StorageSQL is for the storage report, and 1s by default.
	// +optional
	StorageSQL Latency `json:"storageSQL,omitempty"`
	// StorageCache is for the storage report, and 50ms by default.
	// +optional
	StorageCache Latency `json:"storageCache,omitempty"`
	// StorageRPC is for the storage report, and 100ms by default.
	// +optional
	StorageRPC Latency `json:"storageRPC,omitempty"`
}

// RouterRule tells the CAT clients of some domains how much to send.
type RouterRule struct {
	// Domains are those to which the rule applies.
	// +kubebuilder:validation:MinItems=1
	Domains Patterns `json:"domains"`

	// Sample is the share of trees that are sent whole, 1 by default. Clients tally the
	// rest, so counts stay exact.
	// +kubebuilder:validation:XValidation:rule="self >= 0.0001 && self <= 1.0",message="write a sample from 0.0001 to 1; to have nothing sent, write block: true"
	// +optional
	Sample *float64 `json:"sample,omitempty"`

	// Block tells the clients to send nothing.
	// +optional
	Block bool `json:"block,omitempty"`
}
