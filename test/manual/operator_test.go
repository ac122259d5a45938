package manual

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/need"
	"github.com/millrace/millrace/test/internal/server"
)

// tryOperator has a program turn the samples into workloads, on an API server without nodes.
func tryOperator(t *testing.T, program string) {
	host := claimHost(t)
	user, kubectl := startAPIServer(t, host)
	user.run(kubectl, "apply", "--server-side", "--filename", filepath.Join(checkout, "config/crd/bases"))
	user.run(kubectl, "wait", "--for=condition=Established", "crd", "--all")

	operator := user.start(server.API{URL: "http://" + host + ":9091"}.Ready,
		program, "--image", "example.com/millrace:1", "--probe-address", host+":9091", "--metrics-address", host+":9090")
	user.run(kubectl, "apply", "--kustomize", filepath.Join(checkout, "config/samples"))
	for _, name := range []string{"statefulset/orders-a-broker", "statefulset/apm-analyzer"} {
		user.run(kubectl, "wait", "--for=create", name)
		require.Equal(t, "example.com/millrace:1", user.run(kubectl, "get", name, "--output=jsonpath={.spec.template.spec.containers[0].image}"))
	}
	require.NoError(t, operator.Stop(), operator.Tail())
}

// startAPIServer returns a terminal whose KUBECONFIG names a new API server, and the path of kubectl.
func startAPIServer(t *testing.T, host string) (user terminal, kubectl string) {
	tools := os.Getenv("KUBEBUILDER_ASSETS")
	_, err := os.Stat(filepath.Join(tools, "kube-apiserver"))
	need.Met(t, "the Kubernetes programs that `make manual` installs", err)
	kubectl = filepath.Join(tools, "kubectl")

	dir, token := t.TempDir(), rand.Text()
	user = terminal{t: t, dir: dir, env: []string{"HOME=" + dir, "KUBECONFIG=" + filepath.Join(dir, "kubeconfig")}}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tokens"), []byte(token+",admin,1,system:masters\n"), 0o600))
	user.run(kubectl, "config", "set-cluster", "test", "--server=https://"+host+":6443", "--certificate-authority=apiserver.crt")
	user.run(kubectl, "config", "set-credentials", "admin", "--token="+token)
	user.run(kubectl, "config", "set-context", "test", "--cluster=test", "--user=admin")
	user.run(kubectl, "config", "use-context", "test")

	etcd := "http://" + host + ":2379"
	user.start(func() error { return nil }, filepath.Join(tools, "etcd"), // the API server waits for it
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", "http://"+host+":2380")
	user.start(user.succeeds(kubectl, "get", "--raw", "/readyz"), filepath.Join(tools, "kube-apiserver"),
		"--etcd-servers", etcd, "--bind-address", host, "--advertise-address", host, "--endpoint-reconciler-type", "none",
		"--cert-dir", dir, "--token-auth-file", "tokens", "--service-cluster-ip-range", "127.0.26.0/24",
		"--service-account-issuer", "test", "--service-account-key-file", "apiserver.key", "--service-account-signing-key-file", "apiserver.key")
	return user, kubectl
}
