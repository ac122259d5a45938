package controllers

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/millrace/millrace/api/v1alpha1"
)

// The tests share one real API server, and one operator that has only the generated
// role. Nothing there runs StatefulSets or pods: workload_test.go plays those parts,
// and fake_test.go the servers in them.
var (
	kubeConfig   *rest.Config
	kube         client.Client // nil without envtest's binaries
	defaultImage = Image{"example.test/millrace:1", corev1.PullIfNotPresent, []corev1.LocalObjectReference{{Name: "registry"}}}
	testOptions  = Options{Image: defaultImage, Dial: dialFakes, OwnNamespace: "millrace-system"}
)

const noAssets = "the operator's API server tests need KUBEBUILDER_ASSETS: run make test"

func TestMain(m *testing.M) {
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) (err error) {
	if path := os.Getenv(fleetOperator); path != "" {
		return runFleetOperator(path)
	}
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		fmt.Fprintln(os.Stderr, "SKIPPED:", noAssets)
		m.Run()
		return nil
	}

	log.SetLogger(logr.Discard())
	env := envtest.Environment{
		UseExistingCluster:       new(false),
		CRDInstallOptions:        envtest.CRDInstallOptions{Paths: []string{"../config/crd/bases"}, ErrorIfPathMissing: true, MaxTime: patience},
		ControlPlaneStartTimeout: 2 * patience,
		ControlPlaneStopTimeout:  patience,
	}
	env.ControlPlane.GetAPIServer().Configure().
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("service-cluster-ip-range", "10.0.0.0/20").
		Append("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	defer func() { err = errors.Join(err, env.Stop()) }()
	if kubeConfig, err = env.Start(); err != nil {
		return err
	}
	if err := v1alpha1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	if kube, err = client.New(kubeConfig, client.Options{}); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	if err := grantRole(ctx); err != nil {
		return err
	}
	user, err := env.AddUser(envtest.User{Name: operatorName}, kubeConfig)
	if err != nil {
		return err
	}
	if flag.Parse(); flag.Lookup("test.bench").Value.String() != "" {
		operatorKubeconfig, err = user.KubeConfig()
		m.Run() // the benchmark starts an operator of its own
		return err
	}
	mgr, err := NewManager(user.Config(), manager.Options{Metrics: metrics.Options{BindAddress: "0"}}, testOptions)
	if err != nil {
		return err
	}
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	m.Run()
	stop()
	return <-stopped
}

func grantRole(ctx context.Context) error {
	file, err := os.ReadFile("../charts/millrace/generated/role.yaml")
	if err != nil {
		return err
	}
	var role rbacv1.ClusterRole
	if err := yaml.Unmarshal(file, &role); err != nil {
		return err
	}
	return errors.Join(kube.Create(ctx, &role), kube.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: operatorName}},
	}))
}

const patience = time.Minute

// namespace is one test's own, and admits only pods of the restricted level.
type namespace struct {
	t    *testing.T
	name string
}

func newNamespace(t *testing.T) namespace {
	// Go's cache notes only the variables that a test itself reads, and a skip must not be replayed as a pass.
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		require.NotEqual(t, "true", os.Getenv("CI"), noAssets)
		t.Skip(noAssets)
	}
	t.Parallel()
	object := corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "test-",
		Labels:       map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	require.NoError(t, kube.Create(t.Context(), &object))
	return namespace{t, object.Name}
}

func (ns namespace) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: ns.name, Name: name}
}

// tryApply applies an object as a user would write it. An empty spec is left out.
func (ns namespace) tryApply(kind, name, spec string) error {
	manifest := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %q}\n", v1alpha1.GroupVersion, kind, name)
	if spec != "" {
		manifest += "spec: " + strings.ReplaceAll(spec, "\t", " ")
	}
	return ns.tryApplyManifest([]byte(manifest))
}

func (ns namespace) tryApplyManifest(manifest []byte) error {
	var object unstructured.Unstructured
	require.NoError(ns.t, yaml.Unmarshal(manifest, &object))
	object.SetNamespace(ns.name)
	return kube.Apply(ns.t.Context(), client.ApplyConfigurationFromUnstructured(&object), client.FieldOwner("user"))
}

func (ns namespace) apply(kind, name, spec string) {
	ns.t.Helper()
	require.NoError(ns.t, ns.tryApply(kind, name, spec))
}

func (ns namespace) eventually(check func(*assert.CollectT)) {
	ns.t.Helper()
	require.EventuallyWithT(ns.t, check, patience, 25*time.Millisecond)
}

// get waits for an object to exist.
func get[T any, P interface {
	*T
	client.Object
}](ns namespace, name string) P {
	ns.t.Helper()
	object := P(new(T))
	ns.eventually(func(c *assert.CollectT) { require.NoError(c, kube.Get(ns.t.Context(), ns.key(name), object)) })
	return object
}

// awaitReady waits until the Ready condition of the current generation has the given
// reason, and a message that contains the given words.
func (ns namespace) awaitReady(kind, name, reason, words string) {
	ns.t.Helper()
	ns.awaitCondition(kind, name, v1alpha1.ConditionReady, reason, words)
}

func (ns namespace) awaitCondition(kind, name, condition, reason, words string) {
	ns.t.Helper()
	want := metav1.ConditionFalse
	if slices.Contains([]string{v1alpha1.ReasonServing, v1alpha1.ReasonAccepted, v1alpha1.ReasonEmpty, v1alpha1.ReasonApplied}, reason) {
		want = metav1.ConditionTrue
	}
	ns.awaitStatus(kind, name, condition, want, reason, words)
}

func (ns namespace) awaitStatus(kind, name, condition string, want metav1.ConditionStatus, reason, words string) {
	ns.t.Helper()
	ns.eventually(func(c *assert.CollectT) {
		var object unstructured.Unstructured
		object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
		require.NoError(c, kube.Get(ns.t.Context(), ns.key(name), &object))
		var view struct {
			Status v1alpha1.Status `json:"status"`
		}
		require.NoError(c, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &view))
		got := meta.FindStatusCondition(view.Status.Conditions, condition)
		require.NotNil(c, got)
		require.Equal(c, reason, got.Reason, got.Message)
		require.Equal(c, want, got.Status)
		require.Contains(c, got.Message, words)
		require.Equal(c, object.GetGeneration(), got.ObservedGeneration)
		require.Equal(c, object.GetGeneration(), view.Status.ObservedGeneration)
	})
}
