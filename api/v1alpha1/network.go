package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

// External describes the Service for clients outside the Kubernetes cluster. It leads to ports of
// their own, on which routes name outside addresses, and HTTP serves nothing but those.
// Give one to every BrokerGroup of a cluster, or to none.
//
// +kubebuilder:validation:XValidation:rule="self.type != 'NodePort' || has(self.host)",message="with NodePort, write host: the name or address at which outside clients reach the nodes"
// +kubebuilder:validation:XValidation:rule="self.type == 'LoadBalancer' || !has(self.sourceRanges) && !has(self.loadBalancerClass)",message="sourceRanges and loadBalancerClass need type: LoadBalancer"
type External struct {
	// Type is that of the Service.
	// +kubebuilder:default=LoadBalancer
	// +kubebuilder:validation:Enum=LoadBalancer;NodePort
	// +optional
	Type corev1.ServiceType `json:"type,omitempty"`

	// Host is the DNS name or IPv4 address that outside clients are told to dial. The default
	// is the load balancer's. CAT's C clients need an address.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z0-9][-.A-Za-z0-9]*$') && self != '0.0.0.0'",message="write a DNS name or an IPv4 address that clients can dial, with no scheme or port"
	// +optional
	Host string `json:"host,omitempty"`

	// Anonymous lets outside clients use a BrokerGroup's anonymous topics, as QMQ's need to.
	// By default they must have credentials. A change restarts the pods. CAT ingest is always open.
	// +optional
	Anonymous bool `json:"anonymous,omitempty"`

	// SourceRanges are the only networks that the load balancer lets in. Empty means any.
	// +optional
	SourceRanges Networks `json:"sourceRanges,omitempty"`

	// LoadBalancerClass is passed to the Service.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	LoadBalancerClass *string `json:"loadBalancerClass,omitempty"`

	// Labels are added to the Service.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations are added to the Service, as for a cloud's load balancer.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// NetworkPolicy describes the NetworkPolicy of the pods. It does not limit their egress.
//
// +kubebuilder:validation:XValidation:rule="!has(self.disabled) || !self.disabled || !has(self.clients) && !has(self.http)",message="a disabled policy limits nobody: remove clients and http, or disabled"
// +kubebuilder:validation:XValidation:rule="!has(self.http) || has(self.clients)",message="without clients, HTTP is open to all: write clients too"
type NetworkPolicy struct {
	// Disabled leaves the pods without a policy, for you to write your own.
	// +optional
	Disabled bool `json:"disabled,omitempty"`

	// Clients are the only sources that reach the clients' ports and HTTP. Without it, any does.
	// The ports of spec.external stay open.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Clients []networkingv1.NetworkPolicyPeer `json:"clients,omitempty"`

	// HTTP are more sources that reach only HTTP, such as Prometheus or an ingress controller.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	HTTP []networkingv1.NetworkPolicyPeer `json:"http,omitempty"`
}
