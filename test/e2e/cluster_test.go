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

var crds = []string{"crd/brokergroups.millrace.dev", "crd/analyzersets.millrace.dev", "crd/periodpolicies.millrace.dev", "crd/topics.millrace.dev"}

// cluster runs kubectl and helm, always on the context that the user named.
type cluster struct {
	t       *testing.T
	context string
	// lab is set if the suite runs on the lab's node, and so can cut its network.
	lab bool
	// nextImage is image under another tag.
	image, nextImage, clientImage, pullPolicy string
}

// newCluster makes the suite's namespaces. At the end it removes them and the CRDs, unless the
// cluster is the lab, which is thrown away or kept as it is.
func newCluster(t *testing.T) cluster {
	c := cluster{
		t: t, context: os.Getenv("E2E_CONTEXT"), lab: os.Getenv("E2E_LAB") != "", pullPolicy: cmp.Or(os.Getenv("E2E_PULL_POLICY"), "IfNotPresent"),
		image: os.Getenv("E2E_IMAGE"), nextImage: os.Getenv("E2E_NEXT_IMAGE"), clientImage: os.Getenv("E2E_CLIENT_IMAGE"),
	}
	if c.context == "" || c.image == "" || c.nextImage == "" || c.clientImage == "" {
		need.Met(t, "a cluster and images", errors.New("run make e2e"))
	}
	if !c.lab {
		existing := c.kubectl(append([]string{"get", "--ignore-not-found", "--output=name"}, crds...)...)
		require.Empty(t, existing, "this suite installs and removes Millrace, so it needs a cluster that has none")
		t.Cleanup(func() {
			c.helm("uninstall", "millrace", "--ignore-not-found")
			// No operator is left to see a group drain.
			for group := range strings.FieldsSeq(c.kubectl("get", "brokergroups", "--output=name")) {
				c.kubectl("patch", group, "--type=merge", `--patch={"metadata": {"finalizers": null}}`)
			}
			c.kubectl(append([]string{"delete", "--ignore-not-found"}, crds...)...)
			c.kubectl("delete", "namespace", operatorNamespace, namespace)
		})
	}
	for _, name := range []string{operatorNamespace, namespace} {
		c.apply(fmt.Sprintf(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": %q, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`, name))
	}
	t.Cleanup(func() {
		if t.Failed() {
			c.dump()
		}
	})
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

func (c cluster) time(object, path string) time.Time {
	c.t.Helper()
	at, err := time.Parse(time.RFC3339, c.field(object, path))
	require.NoError(c.t, err)
	return at
}

func (c cluster) messageOf(object, condition string) string {
	c.t.Helper()
	return c.field(object, `.status.conditions[?(@.type=="`+condition+`")].message`)
}

func (c cluster) apply(manifest string) {
	c.t.Helper()
	c.must(c.try(manifest, "apply", "--filename=-"))
}

func (c cluster) patch(object, spec string) {
	c.t.Helper()
	c.kubectl("patch", object, "--type=merge", `--patch={"spec": `+spec+`}`)
}

// reasonOf is what wait takes, to wait for a condition to have a reason.
func reasonOf(condition, reason string) string {
	return `jsonpath={.status.conditions[?(@.type=="` + condition + `")].reason}=` + reason
}

func (c cluster) wait(condition string, objects ...string) {
	c.t.Helper()
	c.kubectl(append([]string{"wait", "--for=" + condition, "--timeout=" + patience.String()}, objects...)...)
}

func (c cluster) eventually(check func(*assert.CollectT)) {
	c.t.Helper()
	require.EventuallyWithT(c.t, check, patience, time.Second)
}

// replace calls cause, and waits until other pods of the same names are ready.
func (c cluster) replace(cause func(), pods ...string) {
	c.t.Helper()
	old := map[string]string{}
	for _, pod := range pods {
		old[pod] = c.field("pod/"+pod, ".metadata.uid")
	}
	cause()
	for _, pod := range pods {
		c.eventually(func(t *assert.CollectT) {
			uid, err := c.try("", "get", "pod", pod, "--output=jsonpath={.metadata.uid}")
			require.NoError(t, err)
			require.NotEqual(t, old[pod], uid)
		})
		c.wait("condition=Ready", "pod/"+pod)
	}
}

// containers tells whether any of some pods was replaced or restarted.
func (c cluster) containers(selector string) []string {
	c.t.Helper()
	return strings.Fields(c.kubectl("get", "pods", selector, "--output=jsonpath={.items[*].status.containerStatuses[*].containerID}"))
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
