package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PeriodPolicy says how time is cut into reports, and how long they are kept. A
// change restarts no pod.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=pp,categories=millrace
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Duration",type=string,JSONPath=`.spec.duration`
// +kubebuilder:printcolumn:name="Grace",type=string,JSONPath=`.spec.grace`
// +kubebuilder:printcolumn:name="Traces",type=string,JSONPath=`.spec.retention.traces`
// +kubebuilder:printcolumn:name="Reports",type=string,JSONPath=`.spec.retention.reports`
// +kubebuilder:printcolumn:name="Used By",type=string,JSONPath=`.status.usedBy`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type PeriodPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:default={}
	// +optional
	Spec PeriodPolicySpec `json:"spec,omitzero"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status PeriodPolicyStatus `json:"status,omitzero"`
}

// PeriodPolicyStatus is the state of a policy.
type PeriodPolicyStatus struct {
	Status `json:",inline"`

	// UsedBy names the AnalyzerSets that refer to this policy.
	// +listType=atomic
	// +optional
	UsedBy []string `json:"usedBy,omitempty"`
}

// PeriodPolicyList is a list of PeriodPolicy objects.
//
// +kubebuilder:object:root=true
type PeriodPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []PeriodPolicy `json:"items"`
}

// PeriodPolicySpec describes periods and retention.
// ---
// The has() guards are for the default {}, which is checked before its fields get theirs.
//
// +kubebuilder:validation:XValidation:rule="!has(self.grace) || duration(self.grace) < duration(self.duration)",fieldPath=".grace",message="write a grace shorter than duration; it is 3m unless set"
// +kubebuilder:validation:XValidation:rule="!has(self.maxLateness) || duration(self.maxLateness) >= duration(self.grace)",fieldPath=".maxLateness",message="write a maxLateness at least as long as grace"
// +kubebuilder:validation:XValidation:rule="!has(self.retention) || duration(self.retention.reports) >= duration(self.duration)",fieldPath=".retention.reports",message="keep reports for at least one period"
type PeriodPolicySpec struct {
	// Duration is the length of a period: whole minutes that divide a day.
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1m') && duration(self).getSeconds() % 60 == 0 && 86400 % duration(self).getSeconds() == 0",message="write whole minutes that divide a day, such as 1m, 15m, 1h or 24h"
	// +optional
	Duration Duration `json:"duration,omitempty"`

	// Ahead is how long before its start a period opens, for clients whose clocks run fast.
	// +kubebuilder:default="3m"
	// +optional
	Ahead Duration `json:"ahead,omitempty"`

	// Grace is how long after its end a period is sealed. A later tree amends the sealed report.
	// +kubebuilder:default="3m"
	// +optional
	Grace Duration `json:"grace,omitempty"`

	// MaxLateness is how late a tree may arrive. A later one is counted as refused.
	// +kubebuilder:default="24h"
	// +optional
	MaxLateness Duration `json:"maxLateness,omitempty"`

	// TimeZone is the IANA name of the zone in which days and weeks begin. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Z]') && self != 'Local' && timestamp('2020-01-01T00:00:00Z').getHours(self) >= 0",message="write an IANA name such as Asia/Shanghai or UTC"
	// +optional
	TimeZone string `json:"timeZone,omitempty"`

	// Retention says how long data is kept.
	// +kubebuilder:default={}
	// +optional
	Retention MonitorRetention `json:"retention,omitzero"`
}

// MonitorRetention says how long raw trees and reports are kept.
type MonitorRetention struct {
	// Traces is how long raw trees are kept.
	// +kubebuilder:default="24h"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1m')",message="write at least 1m"
	// +optional
	Traces Duration `json:"traces,omitempty"`

	// Reports is how long reports are kept. The default is 90 days.
	// +kubebuilder:default="2160h"
	// +optional
	Reports Duration `json:"reports,omitempty"`
}
