// Package e2e installs Millrace on a real cluster as a user would, and sends real
// traffic through its Services. Run it with `make e2e`.
package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The samples' objects and pods.
const (
	brokerGroup, brokerPod   = "brokergroup/orders-a", "orders-a-broker-0"
	analyzerSet, analyzerPod = "analyzerset/apm", "apm-analyzer-0"
	periodPolicy             = "periodpolicy/hourly"

	samples = "../../config/samples"
)

// story is one run of the suite, as one of its steps sees it. Each step sets up what it
// needs beyond the samples, so that it can be run alone.
type story struct {
	cluster
	// id keeps this run's topics and domains from those of earlier runs on a kept cluster.
	id    string
	start time.Time
	// orders flows from the first step to the last.
	orders *traffic
}

type step struct {
	name string
	run  func(story)
}

var sideBySide = map[string][]step{
	"broker": {
		{"credentials", story.useBrokerCredentials},
		{"three replicas to one", story.shrink},
		{"one replica to three", story.grow},
		{"image change with the operator killed", story.changeImage},
		{"bad image and its correction", story.correctBadImage},
		{"deleted leader with the operator stopped", story.deleteLeader},
		{"second group added", story.addGroup},
		{"deleted claim", story.deleteClaim},
		{"partition", story.partition},
		{"first group drained", story.drainFirstGroup},
	},
	"analyzer": {
		{"credentials and policy", story.useAnalyzerCredentials},
		{"flows of the broker", story.readFlows},
		{"two shards to one and back", story.handOver},
		{"deleted and made again", story.recreateAnalyzers},
		{"period of a minute seals", story.sealPeriod},
	},
	"copy": {
		{"restored and made again", story.restore},
		{"deleted group drains", story.deleteGroup},
	},
}

func TestInstallation(t *testing.T) {
	now := time.Now()
	s := story{cluster: newCluster(t), id: strconv.FormatInt(now.Unix(), 36), start: now.Add(-time.Hour)} // the cluster's clock may differ
	s.install()
	s.orders = s.produce(brokerGroup, "orders-"+s.id)
	received := s.consume(s.orders, "live")

	var lanes sync.WaitGroup
	for name, steps := range sideBySide {
		lanes.Go(func() { t.Run(name, func(t *testing.T) { s.play(t, steps...) }) })
	}
	if lanes.Wait(); t.Failed() {
		return
	}
	s.play(t, step{"helm upgrade", story.upgrade}, step{"helm uninstall", story.uninstall})

	s.orders.stop()
	s.orders.account(received())
	s.reread(s.orders, brokerGroup, s.orders.confirmedSoFar())
}

func (s story) play(t *testing.T, steps ...step) {
	for _, step := range steps {
		passed := t.Run(step.name, func(t *testing.T) {
			s.t = t
			step.run(s)
		})
		if !passed {
			return
		}
	}
}

func (s story) install() {
	if s.helm("list", "--short") == "" {
		s.followReadme()
		ready := s.time(brokerGroup, `.status.conditions[?(@.type=="Ready")].lastTransitionTime`)
		s.t.Logf("three replicas were Ready %s after kubectl apply", ready.Sub(s.time(brokerGroup, ".metadata.creationTimestamp")))
	}
	s.kubectl("delete", "pod/client", "--ignore-not-found")
	s.runPod("client", s.clientImage, "", "", "idle")
	s.wait("condition=Ready", "pod/client")
	s.awaitServices(brokerGroup, analyzerSet)
	s.t.Log("\n" + s.kubectl("get", "millrace"))
}

// upgrade changes the operator's image, and with it that of the pods whose spec names none.
func (s story) upgrade() {
	s.patch(brokerGroup, fmt.Sprintf(`{"image": %q}`, s.imageOf(brokerPod)))
	s.wait("condition=Ready", brokerGroup)
	brokers, next := s.containers(brokerPods), s.imageAfter(analyzerPod)
	domain := s.sendTreesToEachShard("upgrade")
	before := s.report(domain)

	s.during(s.orders, func() {
		s.helm("upgrade", "millrace", packagedChart(s.t), "--wait", "--reuse-values", "--set-string", "image="+next)
		s.awaitImage(analyzerPods, next)
		s.wait("condition=Ready", brokerGroup, analyzerSet)
	})
	require.Equal(s.t, brokers, s.containers(brokerPods), "a new operator restarts no pod for its own sake")
	s.awaitReport(domain, before)
}

func (s story) uninstall() {
	domain := s.sendTreesToEachShard("uninstall")
	report, claims := s.report(domain), s.kubectl("get", "pvc", "--output=name")
	s.during(s.orders, func() {
		s.helm("uninstall", "millrace", "--wait")
		s.kubectl(append([]string{"get", brokerGroup, analyzerSet}, crds...)...)
		s.replace(func() { s.kubectl("delete", "pod", brokerPod, analyzerPod, "--wait=false") }, brokerPod, analyzerPod)
	})
	require.Equal(s.t, claims, s.kubectl("get", "pvc", "--output=name"))
	s.awaitReport(domain, report)
}

// runPod starts a pod that the restricted level admits. Its container and its spec may get further fields.
func (s story) runPod(name, image, container, spec string, args ...string) {
	list, err := json.Marshal(args)
	require.NoError(s.t, err)
	s.apply(fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q}, "spec": {%s "restartPolicy": "OnFailure",
		"securityContext": {"runAsNonRoot": true, "fsGroup": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
		"containers": [{%s "name": "main", "image": %q, "imagePullPolicy": %q, "args": %s,
			"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}`,
		name, spec, container, image, s.pullPolicy, list))
}

func (s story) imageOf(pod string) string { return s.field("pod/"+pod, ".spec.containers[0].image") }

// imageAfter returns the one of the suite's two tags that a pod does not run.
func (s story) imageAfter(pod string) string {
	if s.imageOf(pod) == s.image {
		return s.nextImage
	}
	return s.image
}

func (s story) awaitImage(pods, image string) {
	s.eventually(func(t *assert.CollectT) {
		for has := range strings.FieldsSeq(s.kubectl("get", "pods", pods, "--output=jsonpath={.items[*].spec.containers[0].image}")) {
			require.Equal(t, image, has)
		}
	})
}

func (s story) client(stdin string, args ...string) (string, error) {
	return s.exec("client", stdin, append([]string{"/client"}, args...)...)
}

// awaitServices waits for kube-proxy, which learns of a ready pod a moment after we do.
func (s story) awaitServices(objects ...string) {
	for _, object := range objects {
		url := s.field(object, ".status.addresses.http")
		s.eventually(func(t *assert.CollectT) {
			_, err := s.client("", "get", url+"/readyz")
			require.NoError(t, err)
		})
	}
}
