package controllers

import (
	"context"
	"errors"
	"fmt"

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
	ready.Type, ready.Status, ready.ObservedGeneration = v1alpha1.ConditionReady, metav1.ConditionTrue, generation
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
	ready.Message = fmt.Sprintf("%.2000s", ready.Message)
	meta.SetStatusCondition(&status.Conditions, ready)
	status.ObservedGeneration = generation
	return err
}

// patchStatus saves the status of after, if it differs from that of before.
func patchStatus(ctx context.Context, c client.Client, before, after client.Object) error {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	err := c.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	return client.IgnoreNotFound(err)
}
