package web_test

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web"
	"github.com/millrace/millrace/dataplane/web/api"
)

const shop = "/api/v1/reports/transaction?domain=shop"

// serve starts a loopback server whose monitor has counted one tree, and returns its address.
func serve(t *testing.T, adjust func(*web.Options)) string {
	registry := prometheus.NewRegistry()
	e := env.Env{Clock: clockwork.NewFakeClockAt(time.Date(2027, 1, 2, 12, 10, 0, 0, time.UTC)), FS: vfs.NewMem(), Metrics: registry}
	defaults := config.Default().Monitor
	m, err := monitor.Open(e, "data", monitor.Options{Decode: cat.Decode, Period: defaults.Period, Retention: defaults.Retention, MaxBytes: 4 << 20})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	require.NoError(t, m.Append(cattest.Request(0, e.Clock.Now()).NT1()))
	require.Eventually(t, func() bool { return m.Status().Trees.Counted == 1 }, time.Minute, 5*time.Millisecond)

	opts := web.Options{
		Status:    func() api.Status { return api.Status{Name: "n0", Ready: true} },
		Ready:     func() bool { return true },
		Monitor:   m,
		Policy:    access.NewPolicy(netip.MustParseAddr("127.0.0.1"), config.Access{}),
		Metrics:   registry,
		Discovery: map[string]http.Handler{cat.RouterPrefix: cat.NewRouter(cat.RouterOptions{CATPort: 2280})},
	}
	if adjust != nil {
		adjust(&opts)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s, served := web.New(e, opts), make(chan error)
	go func() { served <- s.Serve(listener) }()
	t.Cleanup(func() {
		require.NoError(t, s.Close())
		require.NoError(t, <-served)
	})
	return listener.Addr().String()
}

type exchange struct {
	method, host, path string
	code               int
	contains           string
}

func (x exchange) check(t *testing.T, addr string) string {
	t.Helper()
	request, err := http.NewRequest(x.method, "http://"+addr+x.path, nil)
	require.NoError(t, err)
	request.Host = x.host
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, x.code, response.StatusCode, "%+v: %s", x, body)
	require.Contains(t, string(body), x.contains, "%+v", x)
	return string(body)
}

func TestEndpoints(t *testing.T) {
	addr := serve(t, func(o *web.Options) { o.Advertise = "dev.test" })
	for _, x := range []exchange{
		{path: "/api/", code: 200, contains: "/api/v1/reports/event?domain="},
		{path: "/healthz", code: 200},
		{path: "/readyz", code: 200},
		{path: "/metrics", code: 200, contains: "millrace_monitor_trees_total 1"},
		{path: "/api/v1/status", code: 200, contains: `"name":"n0"`},
		{path: "/nothing", code: 404},
		{path: "/api/v2", code: 404, contains: `{"error":`},
		{method: "POST", path: shop, code: 405, contains: "use GET"},

		{path: shop + "&from=&to=", code: 200, contains: `"from":"2027-01-02T12:00:00Z","to":"2027-01-02T13:00:00Z"`},
		{path: shop + "&from=2027-01-02T18:30:00+08:00", code: 200, contains: `"from":"2027-01-02T10:00:00Z","to":"2027-01-02T13:00:00Z"`},
		{path: shop + "&to=2027-01-02T12:00:00Z", code: 200, contains: `"from":"2027-01-02T11:00:00Z","to":"2027-01-02T12:00:00Z","sealed":true,"partial":false,"rows":[]`},
		{path: shop + "&from=0001-01-01T00:00:00Z&to=9999-12-31T23:59:59Z", code: 200, contains: `"count":1`},
		{path: shop + "&by=Machine,+minute", code: 200, contains: `"machine":"192.0.2.0"`},
		{path: shop + "&by=machine&by=minute", code: 200, contains: `"minutes":[{"start":"2027-01-02T12:10:00Z"`},
		{path: "/api/v1/reports/event?domain=nobody", code: 200, contains: `"rows":[]`},
		{path: "/api/v1/reports/tx?domain=shop", code: 404, contains: "transaction, event"},
		{path: "/api/v1/reports/event", code: 400, contains: "domain is required"},
		{path: shop + "&from=yesterday", code: 400, contains: "RFC 3339"},
		{path: shop + "&from=2027-01-02T12:00:00Z&to=2027-01-02T11:00:00Z", code: 400, contains: "before"},
		{path: shop + "&to=1960-01-01T00:00:00Z", code: 400, contains: "1970"},
		{path: shop + "&from=1950-01-01T00:00:00Z&to=1960-01-01T00:00:00Z", code: 400, contains: "1970"},
		{path: shop + "&form=x", code: 400, contains: "form"},
		{path: shop + "&domain=pay", code: 400, contains: "more than once"},
		{path: shop + "&by=day", code: 400, contains: "machine or minute"},
		{path: shop + "&name=%zz", code: 400, contains: "URL-encoded"},

		{host: "rebound.test", path: shop, code: 403, contains: "loopback"},
		{host: "127.0.0.1.rebound.test:8080", path: "/api/v1/status", code: 403},
		{host: "rebound.test", path: "/healthz", code: 200},
		{host: "rebound.test", path: "/metrics", code: 200},
		{host: "rebound.test", path: "/cat/s/router", code: 200, contains: "127.0.0.1:2280;"},
		{host: "LocalHost:9999", path: shop, code: 200},
		{host: "[::1]:8080", path: shop, code: 200},
		{host: "dev.test", path: shop, code: 200},
	} {
		x.check(t, addr)
	}
}

func TestRowsOnTheWire(t *testing.T) {
	addr := serve(t, nil)
	rows := func(path string) string {
		var report struct{ Rows json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(exchange{path: path, code: 200}.check(t, addr)), &report))
		return string(report.Rows)
	}
	require.JSONEq(t, `[{"type":"URL","name":"/shop/page-0","count":1,"failures":0,
		"sumMs":5,"minMs":5,"meanMs":5,"maxMs":5,"p50Ms":5,"p90Ms":5,"p95Ms":5,"p99Ms":5,"p999Ms":5,"p9999Ms":5,"stdMs":0,
"samples":{"slowest":"shop-7f000001-499692-1","succeeded":"shop-7f000001-499692-1"}}]`, rows(shop+"&type=URL"))
	require.JSONEq(t, `[{"type":"SQL.Method","name":"select","count":3,"failures":0,"samples":{"succeeded":"shop-7f000001-499692-1"}}]`, rows("/api/v1/reports/event?domain=shop&name=select"))
}

func TestReportsBeyondLoopbackAreClosedUnlessOpened(t *testing.T) {
	for name, test := range map[string]struct {
		anonymous config.Anonymous
		code      int
		contains  string
	}{
		"by default":     {config.Anonymous{}, 401, "access.anonymous.reports"},
		"another domain": {config.Anonymous{Reports: []string{"pay"}}, 401, "access.anonymous.reports"},
		"opened":         {config.Anonymous{Reports: []string{"sh*"}}, 200, `"count":1`},
		"another network": {
			config.Anonymous{Reports: []string{"*"}, Networks: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}, 401, "access.anonymous.networks",
		},
	} {
		t.Run(name, func(t *testing.T) {
			addr := serve(t, func(o *web.Options) {
				o.Policy = access.NewPolicy(netip.IPv4Unspecified(), config.Access{Anonymous: test.anonymous})
			})
			exchange{host: "apm.svc", path: shop, code: test.code, contains: test.contains}.check(t, addr)
			exchange{host: "apm.svc", path: "/api/v1/status", code: 200}.check(t, addr)
		})
	}
}

func TestAnOpenEndingDoesNotOpenTheDomainThatANameIsCutTo(t *testing.T) {
	addr := serve(t, func(o *web.Options) {
		o.Policy = access.NewPolicy(netip.IPv4Unspecified(), config.Access{Anonymous: config.Anonymous{Reports: []string{"*-public"}}})
	})
	exchange{path: shop + "-public", code: 200}.check(t, addr)
	exchange{path: shop + strings.Repeat("x", 200) + "-public", code: 401}.check(t, addr)
}

func TestABrokerWithoutAMonitor(t *testing.T) {
	var ready atomic.Bool
	addr := serve(t, func(o *web.Options) {
		o.Monitor, o.Discovery, o.Ready = nil, nil, ready.Load
	})
	exchange{path: "/healthz", code: 200}.check(t, addr)
	exchange{path: "/readyz", code: 503}.check(t, addr)
	ready.Store(true)
	exchange{path: "/readyz", code: 200}.check(t, addr)
	exchange{path: shop, code: 404, contains: "only a broker"}.check(t, addr)
	require.NotContains(t, exchange{path: "/api/", code: 200}.check(t, addr), "reports")
}

func TestConnectionsPastTheCapAreClosed(t *testing.T) {
	addr := serve(t, func(o *web.Options) { o.MaxConns = 1 })
	holder, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	served := func() bool {
		response, err := http.Get("http://" + addr + "/healthz")
		return err == nil && response.Body.Close() == nil
	}
	require.False(t, served())
	require.NoError(t, holder.Close())
	require.Eventually(t, served, time.Minute, 5*time.Millisecond)
}
