// Package e2e installs Millrace on a real cluster as a user would, and sends real
// traffic through its Services. Run it with `make e2e`.
package e2e

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/server"
)

// The samples' objects and pods.
const (
	brokerGroup, brokerPod   = "brokergroup/orders-a", "orders-a-broker-0"
	analyzerSet, analyzerPod = "analyzerset/apm", "apm-analyzer-0"
	periodPolicy             = "periodpolicy/hourly"

	samples = "../../config/samples"
	domain  = "shop"
	batch   = 200
)

// story is one installation's life. It remembers all that was sent, so that each
// chapter can check that all of it is still there.
type story struct {
	cluster
	start  time.Time
	orders ledger
	trees  int64
	groups int
}

func TestInstallation(t *testing.T) {
	s := &story{cluster: newCluster(t), start: time.Now().Add(-time.Hour), orders: ledger{topic: "orders"}} // the cluster's clock may differ
	for _, chapter := range []struct {
		name string
		run  func()
	}{
		{"install", s.install},
		{"traffic through the Services", s.sendAndCheck},
		{"command line in the pods", s.useCommandLine},
		{"two shards, and the broker's flows", s.mergeShards},
		{"credentials, and changes without a restart", s.useCredentials},
		{"leader deleted with the operator stopped", s.deleteLeader},
		{"deleted claim", s.deleteClaim},
		{"bad image and a rolling correction", s.correctBadImage},
		{"down to one replica", s.shrink},
		{"back to three replicas", s.grow},
		{"two groups", s.addGroup},
		{"objects deleted and made again", s.recreate},
		{"uninstall leaves the servers", s.uninstall},
	} {
		passed := t.Run(chapter.name, func(t *testing.T) {
			s.cluster = s.in(t)
			chapter.run()
		})
		if !passed {
			break
		}
	}
}

func (s *story) install() {
	s.followReadme()
	s.kubectl("run", "client", "--image", s.clientImage, "--image-pull-policy", s.pullPolicy, "--override-type=strategic",
		`--overrides={"spec": {"containers": [{"name": "client", "securityContext": {"runAsNonRoot": true,
			"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}}]}}`,
		"--", "idle")
	s.applySamples()
	s.wait("condition=Ready", "pod/client")
	s.requireVoters(3)
	s.t.Log("\n" + s.kubectl("get", "millrace"))
}

func (s *story) useCommandLine() {
	s.must(s.exec(brokerPod, "", "millrace", "send", "notes", "hello"))
	require.Equal(s.t, "hello", s.must(s.exec(brokerPod, "", "millrace", "tail", "notes", "--from-beginning", "--count", "1")))
	require.Contains(s.t, s.must(s.exec(brokerPod, "", "millrace", "status")), brokerPod)
	require.Contains(s.t, s.must(s.exec(analyzerPod, "", "millrace", "report", "transaction", "--domain", domain,
		"--from", s.start.UTC().Format(time.RFC3339))), "/checkout")
}

func (s *story) recreate() {
	s.kubectl("delete", "--kustomize", samples, "--cascade=foreground")
	require.Empty(s.t, s.kubectl("get", "statefulsets,services,pods", "--selector=app.kubernetes.io/name=millrace", "--output=name"))
	s.applySamples()
	s.check()
}

func (s *story) uninstall() {
	s.helm("uninstall", "millrace", "--wait")
	s.kubectl(append([]string{"get", brokerGroup, analyzerSet}, crds...)...)
	for _, pod := range []string{brokerPod, analyzerPod} {
		s.replace(pod, func() { s.kubectl("delete", "pod", pod, "--wait=false") })
	}
	s.sendAndCheck()
}

func (s *story) applySamples() {
	s.kubectl("apply", "--kustomize", samples)
	s.wait("condition=Ready", brokerGroup, analyzerSet, periodPolicy)
}

func (s *story) patch(object, spec string) {
	s.kubectl("patch", object, "--type=merge", `--patch={"spec": `+spec+`}`)
}

func (s *story) client(stdin string, args ...string) (string, error) {
	return s.exec("client", stdin, append([]string{"/client"}, args...)...)
}

func (s *story) nameServer() string { return s.field(brokerGroup, ".status.addresses.nameServerURL") }

// awaitServices waits for kube-proxy, which learns of a ready pod a moment after we do.
func (s *story) awaitServices(objects ...string) {
	for _, object := range objects {
		url := s.field(object, ".status.addresses.http")
		s.eventually(func(t *assert.CollectT) {
			_, err := s.client("", "ready", url)
			require.NoError(t, err)
		})
	}
}

func (s *story) sendAndCheck() {
	s.awaitServices(brokerGroup, analyzerSet)
	s.under(&s.orders, func(*traffic) {})
	s.must(s.client("", "cat", s.field(analyzerSet, ".status.addresses.ip"), domain, strconv.Itoa(batch)))
	s.trees += batch
	s.check()
}

// check reads every message so far, as a new consumer group, and the report of every tree.
func (s *story) check() {
	s.awaitServices(brokerGroup, analyzerSet)
	s.groups++
	s.account(&s.orders, fmt.Sprint("reader-", s.groups))
	s.checkReport()
}

func (s *story) checkReport() {
	admin := s.user("millrace-admin")
	s.eventually(func(t *assert.CollectT) {
		rows, err := s.report(admin, domain)
		require.NoError(t, err)
		require.Equal(t, []server.Row{{Type: "URL", Name: "/checkout", Count: s.trees, Failures: s.trees / 10}}, rows)
	})
}
