package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/need"
)

const (
	operatorNamespace = "millrace-e2e-system"
	namespace         = "millrace-e2e"
	patience          = 3 * time.Minute
)

var crds = []string{"crd/brokergroups.millrace.dev", "crd/analyzersets.millrace.dev", "crd/periodpolicies.millrace.dev"}

// cluster runs kubectl and helm, always on the context that the user named.
type cluster struct {
	t                              *testing.T
	context                        string
	image, clientImage, pullPolicy string
}

// newCluster makes the suite's namespaces, and removes them and the CRDs at the end.
func newCluster(t *testing.T) cluster {
	c := cluster{
		t, os.Getenv("E2E_CONTEXT"),
		os.Getenv("E2E_IMAGE"), os.Getenv("E2E_CLIENT_IMAGE"), cmp.Or(os.Getenv("E2E_PULL_POLICY"), "IfNotPresent"),
	}
	if c.context == "" || c.image == "" || c.clientImage == "" {
		need.Met(t, "a cluster and images", errors.New("run make e2e"))
	}
	existing := c.kubectl(append([]string{"get", "--ignore-not-found", "--output=name"}, crds...)...)
	require.Empty(t, existing, "this suite installs and removes Millrace, so it needs a cluster that has none")

	for _, name := range []string{operatorNamespace, namespace} {
		c.kubectl("create", "namespace", name)
		t.Cleanup(func() { c.kubectl("delete", "namespace", name) })
		c.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
	}
	t.Cleanup(func() {
		if t.Failed() {
			c.dump()
		}
		c.helm("uninstall", "millrace", "--ignore-not-found")
		c.kubectl(append([]string{"delete", "--ignore-not-found"}, crds...)...)
	})
	return c
}

// in returns the cluster for a subtest.
func (c cluster) in(t *testing.T) cluster {
	c.t = t
	return c
}

func run(stdin, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience+time.Minute) // also used by cleanups
	defer cancel()
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Stdin, command.Stderr = strings.NewReader(stdin), &stderr
	stdout, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", command, err, &stderr)
	}
	return strings.TrimSpace(string(stdout)), err
}

func (c cluster) kubectlArgs(args ...string) []string {
	return append([]string{"--context", c.context, "--namespace", namespace}, args...)
}

func (c cluster) try(stdin string, args ...string) (string, error) {
	return run(stdin, "kubectl", c.kubectlArgs(args...)...)
}

func (c cluster) must(output string, err error) string {
	c.t.Helper()
	require.NoError(c.t, err)
	return output
}

func (c cluster) kubectl(args ...string) string {
	c.t.Helper()
	return c.must(c.try("", args...))
}

func (c cluster) helm(args ...string) string {
	c.t.Helper()
	return c.must(run("", "helm", append([]string{"--kube-context", c.context, "--namespace", operatorNamespace}, args...)...))
}

// exec runs a command in a pod.
func (c cluster) exec(pod, stdin string, command ...string) (string, error) {
	return c.try(stdin, append([]string{"exec", "--stdin", pod, "--"}, command...)...)
}

func (c cluster) field(object, path string) string {
	c.t.Helper()
	return c.kubectl("get", object, "--output=jsonpath={"+path+"}")
}

func (c cluster) wait(condition string, objects ...string) {
	c.t.Helper()
	c.kubectl(append([]string{"wait", "--for=" + condition, "--timeout=" + patience.String()}, objects...)...)
}

func (c cluster) eventually(check func(*assert.CollectT)) {
	c.t.Helper()
	require.EventuallyWithT(c.t, check, patience, 500*time.Millisecond)
}

// replace calls cause, and waits until another pod of the same name is ready.
func (c cluster) replace(pod string, cause func()) {
	c.t.Helper()
	old := c.field("pod/"+pod, ".metadata.uid")
	cause()
	c.eventually(func(t *assert.CollectT) {
		uid, err := c.try("", "get", "pod", pod, "--output=jsonpath={.metadata.uid}")
		require.NoError(t, err)
		require.NotEqual(t, old, uid)
	})
	c.wait("condition=Ready", "pod/"+pod)
}

func (c cluster) dump() {
	for _, args := range [][]string{
		{"get", "millrace,statefulsets,pods,pvc,services", "--output=wide"},
		{"get", "events", "--sort-by=.metadata.creationTimestamp"},
		{"logs", "--selector=app.kubernetes.io/name=millrace", "--prefix", "--tail=50"},
		{"logs", "--namespace", operatorNamespace, "deployment/millrace-operator", "--tail=50"},
	} {
		output, err := c.try("", args...)
		c.t.Log(args, err, "\n"+output)
	}
}
