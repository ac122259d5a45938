package web_test

import (
	"encoding/json"
	"encoding/xml"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web"
)

// withPayments moves the server to Shanghai, where it is Saturday 20:10, and adds a domain with problems.
func withPayments(t *testing.T) func(*web.Options) {
	return func(o *web.Options) {
		c := config.Default().Monitor
		c.Period.TimeZone = "Asia/Shanghai"
		require.NoError(t, o.Monitor.Configure(c))
		at := time.Date(2027, 1, 2, 12, 7, 0, 0, time.UTC)
		root := cattest.Node{At: at, Type: "URL", Name: `/pay/<"&>`, Status: "500", Duration: 2500 * time.Millisecond, Children: []cattest.Node{
			{Event: true, At: at, Type: "Error", Name: "Timeout", Status: "ERROR"},
		}}
		old := cattest.Node{At: at.Add(-48 * time.Hour)}
		for _, root := range []cattest.Node{root, old} {
			require.NoError(t, o.Monitor.Append(cattest.Tree{Domain: "pay", IP: "192.0.2.7", Root: root}.NT1()))
		}
		require.Eventually(t, func() bool { return o.Monitor.Status().Trees.Refused["too_late"] == 1 }, time.Minute, 5*time.Millisecond)
	}
}

func TestRangesAndViews(t *testing.T) {
	addr := serve(t, withPayments(t))
	for _, x := range []exchange{
		{path: shop + "&range=Day", code: 200, contains: `"from":"2027-01-01T16:00:00Z","to":"2027-01-02T16:00:00Z","sealed":false,"partial":false,"rows":[{`},
		{path: shop + "&range=week", code: 200, contains: `"from":"2026-12-27T16:00:00Z","to":"2027-01-03T16:00:00Z"`},
		{path: shop + "&range=month&date=2026-12-31", code: 200, contains: `"from":"2026-11-30T16:00:00Z","to":"2026-12-31T16:00:00Z","sealed":true`},
		{path: shop + "&range=year", code: 400, contains: "not day, week or month"},
		{path: shop + "&date=20270102", code: 400, contains: "such as 2027-01-02"},
		{path: shop + "&range=day&to=2027-01-02T12:00:00Z", code: 400, contains: "either"},
		{path: shop + "&by=type,duration", code: 200, contains: `"histogram":[{"upToMs":1,"count":3}]`},
		{path: "/api/v1/reports/storage?peer=shop&by=detail", code: 200, contains: `{"domain":"shop","type":"SQL","name":"select","peer":"shop","detail":"192.0.2.50","count":3,`},
		{path: "/api/v1/reports/top", code: 200, contains: `{"domain":"pay","type":"Error","name":"Timeout","count":1,`},
		{path: "/api/v1/reports/state?type=clock&by=machine,detail", code: 200, contains: `{"domain":"pay","type":"clock","name":"too_late","detail":"host","machine":"192.0.2.7","count":1,`},
		{path: "/api/v1/domains", code: 200, contains: `[{"name":"pay","trees":1,"clockErrors":1,"machines":["192.0.2.7"]},{"name":"shop","trees":1,`},
		{path: "/api/v1/domains?date=2026-01-01", code: 200, contains: `"domains":[]`},
		{path: "/api/v1/domains?by=minute", code: 400, contains: "no parameter"},
	} {
		x.check(t, addr)
	}
}

func TestAnswersOverAllDomainsShowOnlyOpenOnes(t *testing.T) {
	opened := func(patterns ...string) string {
		return serve(t, func(o *web.Options) {
			withPayments(t)(o)
			o.Policy = access.NewPolicy(netip.IPv4Unspecified(), config.Access{Anonymous: config.Anonymous{Reports: patterns}})
		})
	}
	closed, shopOnly := opened(), opened("shop")
	for _, path := range []string{"/api/v1/domains", "/api/v1/reports/dependency", "/api/v1/reports/state"} {
		exchange{path: path, code: 401}.check(t, closed)
		require.NotContains(t, exchange{path: path, code: 200, contains: "shop"}.check(t, shopOnly), "pay")
	}
	exchange{path: "/cat/r/t?domain=pay&forceDownload=xml", code: 401}.check(t, shopOnly)
}

func TestCATDownloads(t *testing.T) {
	addr := serve(t, withPayments(t))
	const id, times = "pay-7f000001-499692-1", `startTime="2027-01-02 20:00:00" endTime="2027-01-02 20:59:59"`
	for _, x := range []exchange{
		{path: "t?", contains: `<transaction>` + "\n" + `   <transaction-report domain="pay" ` + times},
		{path: "t?ip=192.0.2.7", contains: `<machine ip="192.0.2.7">`},
		{path: "t?", contains: `<type id="URL" totalCount="1" failCount="1" failPercent="100.00" tps="0.00" min="2500.00" max="2500.00" avg="2500.00" sum="2500.00" sum2="6250000.00"`},
		{path: "t?type=URL&op=graphs", contains: `<range value="7" count="1" fails="1" sum="2500.00" avg="2500.00" max="2500.00">`},
		{path: "t?date=2027010221&step=-1", contains: `<duration value="4096" count="1">`},
		{path: "t?", contains: `<failMessageUrl>` + id},
		{path: "e?", contains: `<name id="Timeout" totalCount="1" failCount="1" failPercent="100.00" tps="0.00">`},
		{path: "p?", contains: `<entity id="error:Timeout" type="error" status="Timeout">`},
		{path: "p?", contains: `<segment id="7" count="1">`},
		{path: "e?op=history", contains: `startTime="2027-01-01 00:00:00" endTime="2027-01-01 23:59:59"`},
		{path: "e?op=history&reportType=week&date=20270105", contains: `startTime="2027-01-02 00:00:00" endTime="2027-01-08 23:59:59"`},
		{path: "e?op=history&startDate=20261230&endDate=2027010221", contains: `<statusCode id="ERROR" count="1">`},
	} {
		x.path, x.code = "/cat/r/"+x.path+"&domain=pay&forceDownload=xml", 200
		require.NoError(t, xml.Unmarshal([]byte(x.check(t, addr)), &struct{}{}))
	}
	for path, problem := range map[string]string{
		"t?domain=pay": "forceDownload", "t?forceDownload=xml&date=today": "yyyyMMddHH", "t?forceDownload=xml&op=groupReport": "view or history",
		"p?forceDownload=json&urlThreshold=1s": "urlThreshold",
	} {
		exchange{path: "/cat/r/" + path, code: 400, contains: problem}.check(t, addr)
	}
	exchange{host: "rebound.test", path: "/cat/r/t?domain=pay&forceDownload=xml", code: 403}.check(t, addr)

	download := func(path string) (parts struct{ Report, AllStatistics json.RawMessage }) {
		require.NoError(t, json.Unmarshal([]byte(exchange{path: path + "&domain=pay&forceDownload=json", code: 200}.check(t, addr)), &parts))
		return parts
	}
	const counts = `"totalCount":1,"failCount":1,"failPercent":100,"tps":0,"failMessageUrl":"` + id + `"`
	require.JSONEq(t, `{"domain":"pay","startTime":"2027-01-02 20:00:00","endTime":"2027-01-02 20:59:59","ips":["192.0.2.7"],
		"machines":{"All":{"ip":"All","types":{"Error":{"id":"Error",`+counts+`,"names":{"Timeout":{"id":"Timeout",`+counts+`,
		"ranges":{"7":{"value":7,"count":1,"fails":1}},"statusCodes":{"ERROR":{"id":"ERROR","count":1}}}}}}}}}`, string(download("/cat/r/e?ip=All").Report))
	require.JSONEq(t, `{"status":{"long-url":{"type":"long-url","count":1,"status":{"/pay/<\"&>":{"status":"/pay/<\"&>","count":1,"links":["`+id+`"]}}}}}`,
		string(download("/cat/r/p?type=long-url&urlThreshold=2000").AllStatistics))
	require.JSONEq(t, `{"status":{}}`, string(download("/cat/r/p?type=long-url&urlThreshold=3000").AllStatistics))
}
