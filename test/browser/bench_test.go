package browser

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/test/internal/cat"
	"github.com/millrace/millrace/test/internal/server"
)

var (
	domains = flag.Int("domains", 2000, "domains in BenchmarkPages")
	minutes = flag.Int("minutes", 60, "how long each of them has been reporting")
	topics  = flag.Int("topics", 40_000, "topics in BenchmarkPages")
)

const (
	pageBudget = 200 * time.Millisecond
	// One domain in failing throws all the time, and one topic in consumed has a group.
	failing, consumed = 10, 20
)

// BenchmarkPages times each page from request to last byte, and fails for one whose mean is over budget.
// Every domain has reported once a minute, and every topic has a message.
func BenchmarkPages(b *testing.B) {
	s, now := start(b), time.Now()
	for minute := range *minutes {
		trees := make([]cat.Tree, *domains)
		for i := range trees {
			trees[i] = request(fmt.Sprint("app-", i), fmt.Sprint("app-", (i+1+minute%5)%*domains), minute, now.Add(time.Duration(minute+1-*minutes)*time.Minute), i%failing == 0)
		}
		s.report(trees...)
		s.await("/api/v1/reports/transaction?domain=app-0", `"partial":false`)
	}
	var sending errgroup.Group
	sending.SetLimit(128)
	for i := range *topics {
		sending.Go(func() error {
			topic := fmt.Sprint("/api/v1/topics/topic-", i)
			_, err := s.call(http.MethodPost, fmt.Sprint(topic, "/send?key=key-", i), "hello")
			if err == nil && i%consumed == 0 {
				if _, err = s.call(http.MethodPost, topic+"/send?delay=1h", "later"); err == nil {
					_, err = s.call(http.MethodPost, topic+"/pull", fmt.Sprintf(`{"group": "group-%d"}`, i))
				}
			}
			return err
		})
	}
	require.NoError(b, sending.Wait())

	pages := []string{
		"/", "/alerts", fmt.Sprintf("/trace?id=%s", traceOf(s)), "/topic?name=topic-0", "/group?name=group-0", "/group/reset?group=group-0&to=earliest",
		"/messages?key=key-7", "/messages?topic=topic-7", "/cluster", "/topics?sort=-lag", "/topics?sort=-sendRate",
		"/reports/transaction?domain=app-0&type=URL&name=app-1&row=1&compare=day",
	}
	for report := range strings.FieldsSeq("transaction event problem heartbeat business cross dependency matrix storage top state") {
		pages = append(pages, "/reports/"+report+"?domain=app-0")
	}
	for list := range strings.FieldsSeq("domains reports/dependency reports/top reports/storage reports/state topics groups delays dead-letters clients changes") {
		pages = append(pages, "/"+list, "/"+list+"?offset=150", "/"+list+"?q=-12")
	}
	for _, page := range pages {
		b.Run(strings.TrimPrefix(page, "/"), func(b *testing.B) {
			var slowest time.Duration
			cpu := cpuSeconds(s)
			for b.Loop() {
				began := time.Now()
				_, err := s.call(http.MethodGet, page, "")
				require.NoError(b, err)
				slowest = max(slowest, time.Since(began))
			}
			mean := b.Elapsed() / time.Duration(b.N)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(mean.Seconds()*1000, "mean-ms")
			b.ReportMetric(slowest.Seconds()*1000, "max-ms")
			cpuMs := (cpuSeconds(s) - cpu) * 1000 / float64(b.N)
			b.ReportMetric(cpuMs, "server-cpu-ms")
			if mean > pageBudget {
				b.Errorf("%s took %s, and %.0f ms of the server's CPU", page, mean, cpuMs)
			}
		})
	}
}

func cpuSeconds(s site) float64 {
	seconds, err := server.API{URL: s.url}.Metric("process_cpu_seconds_total", nil)
	require.NoError(s.tb, err)
	return seconds
}

func traceOf(s site) string {
	_, id, _ := strings.Cut(s.must(http.MethodGet, "/reports/problem?domain=app-0", ""), `"/trace?id=`)
	id, _, _ = strings.Cut(id, `"`)
	return id
}
