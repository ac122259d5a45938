package controllers

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	operatorName = "millrace-operator"

	labelName      = "app.kubernetes.io/name"
	labelComponent = "app.kubernetes.io/component"
	labelInstance  = "app.kubernetes.io/instance"
	labelManagedBy = "app.kubernetes.io/managed-by"
)

// names says what one owner's children are called and how they are labelled.
type names struct {
	namespace string
	instance  string // the owner's name
	component string // "broker" or "analyzer"
}

// base names the StatefulSet, the ConfigMap and the client Service. The component
// keeps a BrokerGroup and an AnalyzerSet of the same name apart.
func (n names) base() string { return n.instance + "-" + n.component }

func (n names) headless() string { return n.base() + "-pods" }

func (n names) external() string { return n.base() + "-external" }

func (n names) pod(ordinal int32) string { return fmt.Sprintf("%s-%d", n.base(), ordinal) }

func (n names) claim(ordinal int32) string { return dataVolume + "-" + n.pod(ordinal) }

// host is the client Service's DNS name.
func (n names) host() string { return n.serviceHost(n.base()) }

// serviceHost leaves out the cluster's domain, which varies.
func (n names) serviceHost(service string) string { return service + "." + n.namespace + ".svc" }

// podHost is a pod's DNS name, which it has from when it has an address.
func (n names) podHost(ordinal int32) string {
	return n.pod(ordinal) + "." + n.headless() + "." + n.namespace + ".svc"
}

// podHosts gives the DNS name of each of the first pods, by the pod's own name.
func (n names) podHosts(count int32) map[string]string {
	hosts := map[string]string{}
	for ordinal := range count {
		hosts[n.pod(ordinal)] = n.podHost(ordinal)
	}
	return hosts
}

func (n names) labels() labels.Set {
	return labels.Set{
		labelName:      "millrace",
		labelComponent: n.component,
		labelInstance:  n.instance,
		labelManagedBy: operatorName,
	}
}

func (n names) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: n.namespace, Name: name, Labels: n.labels()}
}
