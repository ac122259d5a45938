package controllers

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

const (
	workers = 4
	// conflictDelay lets the cache catch up with the write that we lost to.
	conflictDelay = 100 * time.Millisecond
	maxRetryDelay = 30 * time.Second
)

// server is a BrokerGroup or an AnalyzerSet: all that differs between the two.
type server interface {
	// object is the API object, into which the reconciler reads.
	object() client.Object
	Workload() (*v1alpha1.WorkloadSpec, *v1alpha1.WorkloadStatus)
	component() string
	ports() []port
	// configure turns on and fills in this kind's half of cfg.
	configure(ctx context.Context, p *pass, cfg *config.Config) error
	// publish puts the client Service's addresses in the status.
	publish(host, ip string)
	// readyMessage is the Ready condition's message while all is well.
	readyMessage() string
}

// reconciler runs one kind of server.
type reconciler struct {
	client    client.Client
	uncached  client.Reader
	events    events.EventRecorder
	image     Image
	newServer func() server
}

// pass is one reconcile of one object. Steps leave in it what later steps need.
type pass struct {
	*reconciler
	server server
	spec   *v1alpha1.WorkloadSpec
	status *v1alpha1.WorkloadStatus
	names  names

	members     []member
	clusterIP   string
	configMap   *corev1.ConfigMap
	statefulSet *appsv1.StatefulSet
	// fault makes the object unready, but does not keep changes from its pods.
	fault error
}

// converge runs the steps in order, and returns nil if the server is ready.
func (p *pass) converge(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		p.observeMembers,
		p.ensureServices,
		p.ensureConfig,
		p.ensureStatefulSet,
		p.replaceOutdatedPod,
		p.checkMembers,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return p.fault
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	s := r.newServer()
	owner := s.object()
	if err := r.client.Get(ctx, request.NamespacedName, owner); err != nil || owner.GetDeletionTimestamp() != nil {
		// Children go by garbage collection. Claims have no owner, so they stay.
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	before := owner.DeepCopyObject().(client.Object)

	p := pass{reconciler: r, server: s, names: names{request.Namespace, request.Name, s.component()}}
	p.spec, p.status = s.Workload()
	err := p.converge(ctx)
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: conflictDelay}, nil
	}

	ready := metav1.Condition{Reason: v1alpha1.ReasonServing, Message: s.readyMessage()}
	err = setReady(&p.status.Status, owner.GetGeneration(), ready, err)
	return reconcile.Result{}, errors.Join(err, patchStatus(ctx, r.client, before, owner))
}

// newController returns a reconciler for one kind, and a builder that watches its children.
func newController(mgr manager.Manager, image Image, newServer func() server) (*builder.Builder, *reconciler) {
	kind := newServer()
	// Pods belong to the StatefulSet and claims to nobody, so labels lead back to the owner.
	byLabel := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, child client.Object) []reconcile.Request {
		if child.GetLabels()[labelComponent] != kind.component() {
			return nil
		}
		owner := client.ObjectKey{Namespace: child.GetNamespace(), Name: child.GetLabels()[labelInstance]}
		return []reconcile.Request{{NamespacedName: owner}}
	})
	b := builder.ControllerManagedBy(mgr).
		For(kind.object()).
		Owns(&appsv1.StatefulSet{}).
		Owns(&corev1.Service{}).
		Owns(&corev1.ConfigMap{}).
		Watches(&corev1.Pod{}, byLabel).
		Watches(&corev1.PersistentVolumeClaim{}, byLabel).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](conflictDelay, maxRetryDelay),
		})
	return b, &reconciler{mgr.GetClient(), mgr.GetAPIReader(), mgr.GetEventRecorder(operatorName), image, newServer}
}
