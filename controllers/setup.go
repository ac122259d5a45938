// Package controllers turns BrokerGroups, AnalyzerSets and PeriodPolicies into
// running servers. Functions named build… only return an object; ensure… steps
// make the cluster match.
package controllers

import (
	"errors"
	"os"
	"runtime/debug"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/millrace/millrace/api/v1alpha1"
)

// +kubebuilder:rbac:groups=millrace.dev,resources=brokergroups;analyzersets;periodpolicies;topics,verbs=get;list;watch
// +kubebuilder:rbac:groups=millrace.dev,resources=brokergroups/status;analyzersets/status;periodpolicies/status;topics/status,verbs=patch
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups="",resources=services;configmaps,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups="",resources=services,verbs=delete
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;patch;delete
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=list;watch;patch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// For the finalizer that drains a group before it goes, and the one that deletes a topic.
// +kubebuilder:rbac:groups=millrace.dev,resources=brokergroups;topics,verbs=patch

// The operator can read no Secret but its own. Kubernetes cannot limit create by name.
// +kubebuilder:rbac:groups="",resources=secrets,resourceNames=millrace-peer-ca;millrace-peer-tls;millrace-admin;millrace-application;millrace-users,verbs=get;list;watch;update
// +kubebuilder:rbac:groups="",resources=secrets,resourceNames=millrace-peer-provided,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=create

// Where owner references are policed, setting one needs these. The operator never uses them itself.
// +kubebuilder:rbac:groups=millrace.dev,resources=brokergroups/finalizers;analyzersets/finalizers,verbs=update
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=delete
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=delete

// Leader election, in the operator's own namespace.
// +kubebuilder:rbac:namespace=millrace-system,groups=coordination.k8s.io,resources=leases,verbs=get;create;update
// +kubebuilder:rbac:namespace=millrace-system,groups="",resources=events,verbs=create;patch

// Image is what pods run where their spec does not say.
type Image struct {
	Name        string
	PullPolicy  corev1.PullPolicy
	PullSecrets []corev1.LocalObjectReference
}

// Options configure the controllers.
type Options struct {
	Image Image
	Dial  Dialer
	// WatchNamespace is the only one that is served. Empty means all.
	WatchNamespace string
	// OwnNamespace is where the operator's pods run, for NetworkPolicies to let them in. Empty means anywhere.
	OwnNamespace string
}

// Economize trades a little CPU for memory, most of which is the garbage of polling. GOGC overrides it.
func Economize() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
}

// NewManager returns a manager that runs every controller. It sets the scheme and
// the cache in options.
func NewManager(cluster *rest.Config, options manager.Options, settings Options) (manager.Manager, error) {
	options.Scheme = runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, policyv1.AddToScheme, networkingv1.AddToScheme, v1alpha1.AddToScheme)
	if err := kinds.AddToScheme(options.Scheme); err != nil {
		return nil, err
	}

	// Memory follows the number of Millrace objects, whatever the size of the cluster.
	ours := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{labelManagedBy: operatorName})}
	options.Cache = cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&appsv1.StatefulSet{}:           ours,
			&policyv1.PodDisruptionBudget{}: ours,
			&networkingv1.NetworkPolicy{}:   ours,
			&corev1.Service{}:               ours,
			&corev1.ConfigMap{}:             ours,
			&corev1.Pod{}:                   ours,
			&corev1.PersistentVolumeClaim{}: ours,
		},
	}
	if settings.WatchNamespace != "" {
		options.Cache.DefaultNamespaces = map[string]cache.Config{settings.WatchNamespace: {}}
	}

	mgr, err := manager.New(cluster, options)
	if err != nil {
		return nil, err
	}
	o := &operator{
		client: mgr.GetClient(), uncached: mgr.GetAPIReader(), events: mgr.GetEventRecorder(operatorName),
		image: settings.Image, dial: settings.Dial, namespace: settings.OwnNamespace,
	}
	if o.secrets, err = watchSecrets(mgr, options.Cache.DefaultNamespaces); err != nil {
		return nil, err
	}
	return mgr, errors.Join(setupBrokerGroups(mgr, o), setupAnalyzerSets(mgr, o), setupPeriodPolicies(mgr, o), setupTopics(mgr, o))
}
