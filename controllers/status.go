package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/millrace/millrace/api/v1alpha1"
)

// notReadyError is an error that belongs in the Ready condition and needs no retry,
// because whatever cures it is watched or polled.
type notReadyError struct{ reason, message string }

func (e *notReadyError) Error() string { return e.message }

func notReady(reason, format string, args ...any) error {
	return &notReadyError{reason, fmt.Sprintf(format, args...)}
}

// errOwnerChanged ends a pass that has written to its own object.
var errOwnerChanged = errors.New("the object has changed")

// errNameTaken is retried, since objects that are not ours are not watched.
var errNameTaken = errors.New("the name is taken")

// setReady records how a reconcile ended, using ready if err is nil. It returns
// err if the reconcile should be tried again.
func setReady(status *v1alpha1.Status, generation int64, ready metav1.Condition, err error) error {
	ready.Status = metav1.ConditionTrue
	if err != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, v1alpha1.ReasonAPIError, err.Error()
	}
	if waiting, ok := errors.AsType[*notReadyError](err); ok {
		ready.Reason, err = waiting.reason, nil
	} else if errors.Is(err, errNameTaken) {
		ready.Reason = v1alpha1.ReasonNameTaken
	} else if apierrors.IsInvalid(err) {
		ready.Reason = v1alpha1.ReasonInvalidSpec
	}
	status.ObservedGeneration = generation
	setCondition(status, v1alpha1.ConditionReady, ready.Status, ready.Reason, ready.Message)
	if slices.Contains(stalling, ready.Reason) {
		setCondition(status, v1alpha1.ConditionStalled, metav1.ConditionTrue, ready.Reason, ready.Message)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionStalled)
	}
	return err
}

// setCondition comes after setReady, which sets the generation.
func setCondition(status *v1alpha1.Status, kind string, is metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: kind, Status: is, Reason: reason, Message: fmt.Sprintf("%.2000s", message), ObservedGeneration: status.ObservedGeneration,
	})
}

// saveStatus saves the status of after, if it differs from that of before, and announces the conditions that have changed.
func (o *operator) saveStatus(ctx context.Context, before, after client.Object, were, are []metav1.Condition) error {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	are = slices.Clone(are) // the client decodes its answer into them
	if err := o.client.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return client.IgnoreNotFound(err)
	}
	for _, is := range are {
		if kind := eventFor(meta.FindStatusCondition(were, is.Type), is); kind != "" {
			o.events.Eventf(after, nil, kind, is.Reason, "Report"+is.Type, "%s is %s: %.240s", is.Type, is.Status, is.Message)
		}
	}
	return nil
}

// eventFor returns the type of event that a change of condition deserves, if any.
func eventFor(was *metav1.Condition, is metav1.Condition) string {
	switch {
	case was != nil && was.Status == is.Status && was.Reason == is.Reason:
	case is.Type == v1alpha1.ConditionReady || is.Type == v1alpha1.ConditionDrained:
		if is.Status == metav1.ConditionTrue {
			return corev1.EventTypeNormal
		}
	case alarming(is):
		// Every server begins unavailable.
		if is.Type != v1alpha1.ConditionAvailable || was != nil && was.Status == metav1.ConditionTrue {
			return corev1.EventTypeWarning
		}
	case was != nil && alarming(*was) && is.Status != metav1.ConditionUnknown:
		return corev1.EventTypeNormal
	}
	return ""
}

func alarming(c metav1.Condition) bool {
	switch c.Type {
	case v1alpha1.ConditionDegraded, v1alpha1.ConditionStalled:
		return c.Status == metav1.ConditionTrue
	case v1alpha1.ConditionAvailable, v1alpha1.ConditionStorageHealthy, v1alpha1.ConditionCaughtUp:
		return c.Status == metav1.ConditionFalse
	}
	return false
}
