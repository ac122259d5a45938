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
	minutes = flag.Int("minutes", 60, "for how many minutes each of them has been reporting")
	hours   = flag.Int("hours", 0, "for how many hours before that it has reports too")
	topics  = flag.Int("topics", 40_000, "topics in BenchmarkPages")
)

const (
	pageBudget = 200 * time.Millisecond
	// One domain in failing throws all the time, and one topic in consumed has a group.
	failing, consumed = 10, 20
	// callees is how many others each domain calls.
	callees = 5
)

// fill has every domain report, and gives every topic a message.
func fill(s site) {
	now := time.Now()
	var ages []time.Duration
	for hour := *hours; hour > 0; hour-- {
		ages = append(ages, time.Duration(hour)*time.Hour)
	}
	for minute := *minutes - 1; minute >= 0; minute-- {
		ages = append(ages, time.Duration(minute)*time.Minute)
	}
	for round, age := range ages {
		var trees []cat.Tree
		calls := 1
		if round < *hours {
			calls = callees
		}
		for i := range *domains {
			for callee := range calls {
				trees = append(trees, request(fmt.Sprint("app-", i), fmt.Sprint("app-", (i+1+(round+callee)%callees)%*domains), round*callees+callee, now.Add(-age), i%failing == 0))
			}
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
	require.NoError(s.tb, sending.Wait())
}

// BenchmarkPages times each page from request to last byte, and fails for one whose mean is over budget.
func BenchmarkPages(b *testing.B) {
	s := start(b)
	fill(s)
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
	for list := range strings.FieldsSeq("domains reports/dependency reports/top reports/storage reports/state") {
		pages = append(pages, "/"+list+"?compare=day", "/"+list+"?range=24h")
	}
	pages = append(pages, "/reports/dependency?domain=app-0&range=24h", "/reports/transaction?domain=app-0&range=7d")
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
