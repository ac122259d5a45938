package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/markdown"
)

// packagedChart returns the file that `make chart` wrote, whose default image is the suite's.
func packagedChart(t *testing.T) string {
	charts, err := filepath.Glob(filepath.Join(os.Getenv("E2E_DIST"), "millrace-*.tgz"))
	require.NoError(t, err)
	require.Len(t, charts, 1, "run make e2e")
	return charts[0]
}

// followReadme runs the README's commands in a directory that has only the chart and the samples.
// Each gets the suite's context and namespace. hack/e2e.sh has done what make and kind would.
func (c cluster) followReadme() {
	readme, err := markdown.Read("../../README.md")
	require.NoError(c.t, err)
	dir := c.t.TempDir()
	require.NoError(c.t, os.CopyFS(filepath.Join(dir, "dist"), os.DirFS(filepath.Dir(packagedChart(c.t)))))
	require.NoError(c.t, os.CopyFS(filepath.Join(dir, "config/samples"), os.DirFS(samples)))

	const prelude = `cd "$1" || exit; context=$2 operator=$3 namespace=$4 policy=$5
		helm() { command helm "$@" --kube-context "$context" --namespace "$operator" --set "imagePullPolicy=$policy"; }
		kubectl() { command kubectl --context "$context" --namespace "$namespace" "$@"; }
	`
	var output string
	for _, line := range readme.Commands["run-it-on-kubernetes"] {
		if !strings.HasPrefix(line, "make ") && !strings.HasPrefix(line, "kind ") {
			output = c.must(run("", "sh", "-c", prelude+line, "sh", dir, c.context, operatorNamespace, namespace, c.pullPolicy))
		}
	}
	require.Equal(c.t, "hello, world", output)
}
