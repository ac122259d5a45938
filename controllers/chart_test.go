package controllers

import (
	"context"
	"crypto/tls"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/millrace/millrace/api/v1alpha1"
)

func textOf(t *testing.T, path string) string {
	file, err := os.ReadFile("../" + path)
	require.NoError(t, err)
	return string(file)
}

func TestTheManualHasEachConditionAlertAndMetric(t *testing.T) {
	const rules, dashboard = "charts/millrace/monitoring/rules.yaml", "charts/millrace/monitoring/dashboard.json"
	for _, test := range []struct{ source, names, page string }{
		{"api/v1alpha1/conditions.go", `= "(\w+)"`, "docs/operations.md"},
		{rules, `alert: (\w+)`, "docs/operations.md"},
		{rules, `(millrace_\w+)`, "docs/metrics.md"},
		{dashboard, `(millrace_\w+)`, "docs/metrics.md"},
	} {
		page, found := textOf(t, test.page), regexp.MustCompile(test.names).FindAllStringSubmatch(textOf(t, test.source), -1)
		require.NotEmpty(t, found)
		for _, name := range found {
			assert.True(t, strings.Contains(page, "`"+strings.TrimSuffix(name[1], "_bucket")), "%s lacks %s", test.page, name[1])
		}
	}
}

func TestARoleIsEnoughForOneNamespace(t *testing.T) {
	ns := newNamespace(t)
	var generated rbacv1.ClusterRole
	require.NoError(t, yaml.Unmarshal([]byte(textOf(t, "charts/millrace/generated/role.yaml")), &generated))
	named := metav1.ObjectMeta{Namespace: ns.name, Name: "operator"}
	require.NoError(t, kube.Create(t.Context(), &rbacv1.Role{ObjectMeta: named, Rules: generated.Rules}))
	require.NoError(t, kube.Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: named.Name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: ns.name}},
	}))
	ns.apply(analyzer, "a", `{}`)
	ns.awaitReady(analyzer, "a", v1alpha1.ReasonStarting, "")

	// The suite's operator serves this namespace too, so this one is known by its dialling.
	cluster, settings, dialled := rest.CopyConfig(kubeConfig), testOptions, make(chan struct{})
	cluster.Impersonate.UserName, settings.WatchNamespace = ns.name, ns.name
	note := sync.OnceFunc(func() { close(dialled) })
	settings.Dial = func(config *tls.Config) PeerPorts {
		note()
		return dialFakes(config)
	}
	options := manager.Options{Metrics: metrics.Options{BindAddress: "0"}}
	options.Controller.SkipNameValidation = new(true)
	mgr, err := NewManager(cluster, options, settings)
	require.NoError(t, err)
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	go func() { _ = mgr.Start(ctx) }() // a failure shows below
	select {
	case <-dialled:
	case <-ctx.Done():
		t.Fatal("the operator's caches did not fill")
	}
}
