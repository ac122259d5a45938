// Package v1alpha1 holds the kinds of the millrace.dev API group. Field comments
// are what `kubectl explain` prints.
//
// +kubebuilder:object:generate=true
// +groupName=millrace.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "millrace.dev", Version: "v1alpha1"}

// AddToScheme registers the kinds of this API.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&BrokerGroup{}, &BrokerGroupList{},
		&AnalyzerSet{}, &AnalyzerSetList{},
		&PeriodPolicy{}, &PeriodPolicyList{},
		&Topic{}, &TopicList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
