package v1alpha1

// RestoreFrom names files that `millrace backup` has written.
type RestoreFrom struct {
	// ClaimName is a PersistentVolumeClaim in this namespace. It is mounted read-only, by one new pod at a time.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ClaimName string `json:"claimName"`

	// Files are paths within the claim, which user 65532 must be able to read: one for a
	// BrokerGroup, and for an AnalyzerSet one for each shard of the original.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=255
	// +kubebuilder:validation:XValidation:rule="self.all(f, !f.matches('(^|/)[.][.](/|$)|[$]'))",message="write paths within the claim, without .. or $"
	Files []string `json:"files"`
}
