package v1alpha1

// Duration is a length of time in hours, minutes and seconds, such as 72h or 1m30s.
//
// +kubebuilder:validation:MaxLength=24
// +kubebuilder:validation:XValidation:rule="size(self) > 0 && self.matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')",message="write whole hours, minutes and seconds, such as 72h or 1m30s; a day is 24h"
type Duration string

// Network is a range of addresses, such as 10.0.0.0/8.
//
// +kubebuilder:validation:MaxLength=43
// +kubebuilder:validation:XValidation:rule="isCIDR(self)",message="write a network such as 10.0.0.0/8; one address is 10.1.2.3/32"
type Network string

// Patterns match names. In a pattern, "*" stands for any run of characters.
//
// +kubebuilder:validation:MaxItems=1024
// +kubebuilder:validation:items:MinLength=1
// +kubebuilder:validation:items:MaxLength=255
// +listType=atomic
type Patterns []string

// Networks are ranges of addresses.
//
// +kubebuilder:validation:MaxItems=256
// +listType=atomic
type Networks []Network
