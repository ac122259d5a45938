package controllers

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

const (
	// workers is many because a pass may wait for pods that do not answer, and must not
	// keep other objects waiting. An idle worker costs only its stack.
	workers = 256
	// conflictDelay lets the cache catch up with the write that we lost to.
	conflictDelay = 100 * time.Millisecond
	maxRetryDelay = 30 * time.Second

	// What pods report cannot be watched, so they are polled.
	pollWhileReady    = 5 * time.Second
	pollWhileChanging = time.Second
)

// server is a BrokerGroup or an AnalyzerSet: all that differs between the two.
type server interface {
	// object is the API object, into which the reconciler reads.
	object() client.Object
	Workload() (*v1alpha1.WorkloadSpec, *v1alpha1.WorkloadStatus)
	component() string
	// realm names the pods that share a CA.
	realm() string
	replicas() int32
	// maxReplicas is the most that any spec of this kind asks for.
	maxReplicas() int32
	ports() []port
	// externalPorts are those of the Service for outside clients.
	externalPorts() []externalPort
	// converge runs this kind's steps, and returns nil if the server is ready.
	converge(context.Context, *pass) error
	// inspect is converge for a paused object: it changes nothing.
	inspect(context.Context, *pass) error
	// report sets the conditions and figures that follow from what the pass has learnt.
	report(*pass)
	// pollDelay is when to look again although nothing watched has changed.
	pollDelay() time.Duration
	// configure turns on and fills in this kind's half of cfg.
	configure(ctx context.Context, p *pass, cfg *config.Config) error
	// adaptPod adds what only this kind's pods have.
	adaptPod(*corev1.PodTemplateSpec)
	// publish puts the client Service's addresses in the status.
	publish(host, ip, httpURL string)
	// publishExternal puts the outside clients' addresses there. The host is empty while there are none.
	publishExternal(config.ExternalAddress)
	// readyMessage is the Ready condition's message while all is well.
	readyMessage() string
}

// operator is what all controllers share.
type operator struct {
	client   client.Client
	uncached client.Reader
	secrets  *secretCache
	events   events.EventRecorder
	image    Image
	dial     Dialer
	// namespace is the operator's own. It is empty if that runs outside the cluster.
	namespace string
}

// reconciler runs one kind of server.
type reconciler struct {
	*operator
	newServer func() server
}

// pass is one reconcile of one object. Steps leave in it what later steps need.
type pass struct {
	*reconciler
	server server
	spec   *v1alpha1.WorkloadSpec
	status *v1alpha1.WorkloadStatus
	names  names

	members []member
	// size is how many pods should exist now, which is more than the spec's while some are leaving.
	size int32
	// shards is how many an AnalyzerSet's configuration lists.
	shards int32
	// restoring, unless it is 0, is how many pods to run while the last of them is filled from a backup.
	restoring int32
	clusterIP string
	// credentials open the peer ports of the realm.
	credentials *tls.Config
	peers       PeerPorts
	// policyMissing is set if an AnalyzerSet names a policy that does not exist.
	policyMissing bool
	// outside is where clients outside the cluster reach the pods.
	outside     config.ExternalAddress
	config      config.Config
	configMap   *corev1.ConfigMap
	statefulSet *appsv1.StatefulSet
	// filesChanged is set once this pass has changed a ConfigMap or a Secret that pods mount.
	filesChanged bool
	// fault makes the object unready, but does not keep changes from its pods.
	fault error
}

// step is a part of a pass. An error ends the pass, and becomes its Ready condition.
type step func(context.Context) error

func run(ctx context.Context, steps ...step) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	s := r.newServer()
	owner := s.object()
	if err := r.client.Get(ctx, request.NamespacedName, owner); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if owner.GetDeletionTimestamp() != nil && !controllerutil.ContainsFinalizer(owner, drainFinalizer) {
		// Children go by garbage collection. Claims have no owner, so they stay.
		return reconcile.Result{}, nil
	}
	before := owner.DeepCopyObject().(client.Object)

	p := pass{reconciler: r, server: s, names: names{request.Namespace, request.Name, s.component()}, size: s.replicas()}
	p.spec, p.status = s.Workload()
	earlier := slices.Clone(p.status.Conditions)
	paused, steps := p.spec.Paused && owner.GetDeletionTimestamp() == nil, s.converge
	if paused {
		steps = s.inspect
	}
	err := cmp.Or(steps(ctx, &p), p.fault)
	if p.peers != nil {
		_ = p.peers.Close() // nothing is in flight
	}
	if stale(err) {
		return outcome(err, 0)
	}

	ready := metav1.Condition{Reason: v1alpha1.ReasonServing, Message: s.readyMessage()}
	err = setReady(&p.status.Status, owner.GetGeneration(), ready, err)
	p.report(time.Now())
	if paused {
		p.reportPaused(earlier)
	}
	return outcome(errors.Join(err, r.saveStatus(ctx, before, owner, earlier, p.status.Conditions)), s.pollDelay())
}

// stale reports whether err only means that the pass read something older than what is stored.
func stale(err error) bool {
	return errors.Is(err, errOwnerChanged) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

func outcome(err error, pollDelay time.Duration) (reconcile.Result, error) {
	switch {
	case stale(err):
		return reconcile.Result{RequeueAfter: conflictDelay}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: pollDelay}, nil
}

// newController returns a reconciler for one kind, and a builder that watches its children.
func newController(mgr manager.Manager, o *operator, newServer func() server) (*builder.Builder, *reconciler) {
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
		For(kind.object(), specOnly).
		Owns(&appsv1.StatefulSet{}).
		Owns(&corev1.Service{}).
		Owns(&corev1.ConfigMap{}).
		Owns(&networkingv1.NetworkPolicy{}).
		Watches(&corev1.Pod{}, byLabel).
		Watches(&corev1.PersistentVolumeClaim{}, byLabel).
		WithOptions(manyWorkers())
	return b, &reconciler{o, newServer}
}

// specOnly is for statuses that quote changing counts, so that writing one does not bring another pass.
var specOnly = builder.WithPredicates(predicate.GenerationChangedPredicate{})

func manyWorkers() controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](conflictDelay, maxRetryDelay),
	}
}
