package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/server"
)

const (
	analyzerPods = "--selector=app.kubernetes.io/instance=apm"
	batch        = 200
)

// report is what must stay the same in a transaction report, wherever its trees are kept.
type report struct {
	Partial bool
	Rows    []struct {
		Type, Name          string
		Count, Failures     int
		SumMs, MaxMs, P99Ms float64
	}
}

func (s story) reportPath(domain string) string {
	return "/api/v1/reports/transaction?" + url.Values{"domain": {domain}, "from": {s.start.UTC().Format(time.RFC3339)}}.Encode()
}

func (s story) get(url string, answer any) error {
	body, err := s.client("", "get", url)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(body), answer)
}

func (s story) report(domain string) (r report) {
	require.NoError(s.t, s.get(s.asAdministrator(analyzerSet)+s.reportPath(domain), &r))
	return r
}

func (s story) awaitReport(domain string, want report) {
	s.t.Helper()
	s.awaitAnswer(domain, func(t *assert.CollectT, got report) { require.Equal(t, want, got) })
}

func (s story) awaitAnswer(domain string, check func(*assert.CollectT, report)) {
	s.t.Helper()
	url := s.asAdministrator(analyzerSet) + s.reportPath(domain)
	s.eventually(func(t *assert.CollectT) {
		var got report
		require.NoError(t, s.get(url, &got))
		check(t, got)
	})
}

func (s story) awaitTrees(domain string, n int) {
	s.t.Helper()
	s.awaitAnswer(domain, func(t *assert.CollectT, got report) {
		require.False(t, got.Partial)
		require.Len(t, got.Rows, 1)
		require.Equal(t, []int{n, n / 10}, []int{got.Rows[0].Count, got.Rows[0].Failures})
	})
}

// sendTreesToEachShard uses each pod's own address, so that none has them all. They all use the same ids.
func (s story) sendTreesToEachShard(name string) (domain string) {
	domain = name + "-" + s.id
	ips := strings.Fields(s.kubectl("get", "pods", analyzerPods, "--output=jsonpath={.items[*].status.podIP}"))
	for _, ip := range ips {
		s.must(s.client("", "trees", ip+server.CATPort, domain, strconv.Itoa(batch)))
	}
	s.awaitTrees(domain, batch*len(ips))
	return domain
}

func (s story) readFlows() {
	sent := len(s.orders.confirmedSoFar())
	s.awaitAnswer("millrace", func(t *assert.CollectT, flows report) {
		var reported int
		for _, row := range flows.Rows {
			if row.Type == "MQ.Send" && row.Name == s.orders.topic {
				reported += row.Count
			}
		}
		require.GreaterOrEqual(t, reported, sent)
	})
}

func (s story) scaleShards(n int) {
	s.kubectl("scale", analyzerSet, "--replicas", strconv.Itoa(n))
	s.wait("condition=Ready", analyzerSet)
	s.eventually(func(t *assert.CollectT) { require.Len(t, s.containers(analyzerPods), n) })
}

// handOver asks the shard that stays for a report and a trace, over and over, while the other leaves.
func (s story) handOver() {
	s.scaleShards(2)
	domain := s.sendTreesToEachShard("shards")
	want, first := s.report(domain), s.containers(analyzerPods)[0]
	base := fmt.Sprintf("http://%s@%s", s.user("millrace-admin"), net.JoinHostPort(s.field("pod/"+analyzerPod, ".status.podIP"), "8080"))
	var samples struct {
		Rows []struct{ Samples struct{ Failed []string } }
	}
	require.NoError(s.t, s.get(base+s.reportPath(domain), &samples))
	trace := base + "/api/v1/traces/" + samples.Rows[0].Samples.Failed[0]

	var reports, traces []string
	var answers atomic.Int64
	watch := func(url string, into *[]string) func(string) {
		return s.background(func(line string) {
			*into = append(*into, line)
			answers.Add(1)
		}, "watch", url)
	}
	endReports, endTraces := watch(base+s.reportPath(domain), &reports), watch(trace, &traces)
	s.eventually(func(t *assert.CollectT) { require.Greater(t, answers.Load(), int64(4)) })
	s.scaleShards(1)
	endReports("")
	endTraces("")

	for _, line := range reports {
		var got report
		require.NoError(s.t, json.Unmarshal([]byte(line), &got), line)
		require.Equal(s.t, want, got, line)
	}
	var shards []string
	for _, line := range traces {
		var got server.Trace
		require.NoError(s.t, json.Unmarshal([]byte(line), &got), line)
		require.Len(s.t, got.Trees, 2, "one of each shard: %s", line)
		shards = slices.Compact([]string{got.Trees[0].Shard, got.Trees[1].Shard})
	}
	require.Equal(s.t, []string{analyzerPod}, shards)
	s.t.Logf("%d reports and %d traces were the same throughout", len(reports), len(traces))

	// The second pod comes back on its old claim, and must not count its old trees again.
	s.scaleShards(2)
	s.awaitReport(domain, want)
	s.must(s.client("", "trees", s.field("pod/apm-analyzer-1", ".status.podIP")+server.CATPort, domain, strconv.Itoa(batch)))
	s.awaitTrees(domain, 3*batch)
	require.Equal(s.t, first, s.containers(analyzerPods)[0], "the pod that stays is not restarted")
}

func (s story) recreateAnalyzers() {
	domain := s.sendTreesToEachShard("again")
	want := s.report(domain)
	s.kubectl("delete", analyzerSet, "--cascade=foreground")
	s.kubectl("apply", "--filename", samples+"/analyzerset.yaml")
	s.wait("condition=Ready", analyzerSet)
	s.awaitReport(domain, want)
}

func (s story) useMinutePeriods() {
	s.patch(periodPolicy, `{"duration": "1m", "ahead": "5s", "grace": "5s"}`)
	s.eventually(func(t *assert.CollectT) {
		require.Contains(t, s.messageOf(analyzerSet, "PolicyApplied"), "periods of 1m")
	})
}

// sealPeriod sends trees as CAT's clients do, by way of the router.
func (s story) sealPeriod() {
	s.useMinutePeriods()
	s.awaitServices(analyzerSet)
	domain := "minute-" + s.id
	reports := s.asAdministrator(analyzerSet) + "/api/v1/reports/transaction?domain=" + domain
	var period struct {
		From, To time.Time
		Sealed   bool
		Rows     []struct{ Count int }
	}
	s.eventually(func(t *assert.CollectT) {
		require.NoError(t, s.get(reports, &period))
		require.Equal(t, time.Minute, period.To.Sub(period.From))
		require.Greater(t, time.Until(period.To), 20*time.Second, "there is time to send within it")
	})
	s.must(s.client("", "cat", s.field(analyzerSet, ".status.addresses.ip"), domain, strconv.Itoa(batch)))
	require.False(s.t, period.Sealed)

	reports += "&from=" + period.From.Format(time.RFC3339) + "&to=" + period.To.Format(time.RFC3339)
	s.wait("jsonpath={.status.lastSealedPeriod}="+period.From.Format(time.RFC3339), analyzerSet)
	require.NoError(s.t, s.get(reports, &period))
	require.True(s.t, period.Sealed)
	require.Len(s.t, period.Rows, 1)
	require.Equal(s.t, batch, period.Rows[0].Count)
}
