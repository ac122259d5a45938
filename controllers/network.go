package controllers

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/millrace/millrace/api/v1alpha1"
)

func (p *pass) ensureNetworkPolicy(ctx context.Context) error {
	if p.spec.NetworkPolicy.Disabled {
		return p.discard(ctx, p.names.base(), &networkingv1.NetworkPolicy{})
	}
	want := buildNetworkPolicy(p.names, p.spec.NetworkPolicy, p.server, p.namespace)
	_, err := ensure(ctx, p, want, func(have, want *networkingv1.NetworkPolicy) { have.Spec = want.Spec })
	return err
}

func buildNetworkPolicy(n names, spec v1alpha1.NetworkPolicy, s server, operatorNamespace string) *networkingv1.NetworkPolicy {
	pods := func(matching labels.Set) networkingv1.NetworkPolicyPeer {
		return networkingv1.NetworkPolicyPeer{PodSelector: &metav1.LabelSelector{MatchLabels: matching}}
	}
	operators := pods(labels.Set{labelName: "millrace", labelComponent: "operator"})
	operators.NamespaceSelector = &metav1.LabelSelector{}
	if operatorNamespace != "" {
		operators.NamespaceSelector.MatchLabels = labels.Set{corev1.LabelMetadataName: operatorNamespace}
	}
	// A group's peers are its whole cluster. Certificates keep the namespace's other clusters out.
	brokers := pods(labels.Set{labelName: "millrace", labelComponent: "broker", labelManagedBy: operatorName})
	peers, clients := brokers, spec.Clients
	if n.component != "broker" {
		if peers = pods(n.labels()); len(clients) > 0 {
			clients = append(slices.Clone(clients), brokers) // for their flows
		}
	}

	var clientPorts, outside []uint16
	for _, port := range s.ports() {
		if port != peerPort {
			clientPorts = append(clientPorts, port.number)
		}
	}
	for _, port := range s.externalPorts() {
		outside = append(outside, port.target)
	}
	rules := []networkingv1.NetworkPolicyIngressRule{
		buildIngressRule([]networkingv1.NetworkPolicyPeer{peers, operators}, peerPort.number),
		buildIngressRule(clients, clientPorts...),
	}
	if len(spec.HTTP) > 0 {
		rules = append(rules, buildIngressRule(spec.HTTP, httpPort.number))
	}
	if len(outside) > 0 {
		rules = append(rules, buildIngressRule(nil, slices.Compact(outside)...))
	}
	return &networkingv1.NetworkPolicy{ObjectMeta: n.meta(n.base()), Spec: networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: n.labels()},
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress:     rules,
	}}
}

// buildIngressRule lets in anybody if from is empty.
func buildIngressRule(from []networkingv1.NetworkPolicyPeer, ports ...uint16) networkingv1.NetworkPolicyIngressRule {
	rule := networkingv1.NetworkPolicyIngressRule{From: from}
	for _, number := range ports {
		rule.Ports = append(rule.Ports, networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(int32(number)))})
	}
	return *rule.DeepCopy() // the client decodes its answer into the result
}
