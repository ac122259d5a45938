package cli_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client/clienttest"
	"github.com/millrace/millrace/dataplane/web/api"
)

func serveAnswer[T api.Status | api.Trace | api.Report | api.Domains](t *testing.T, answer T) shell {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(answer)
	}))
	t.Cleanup(server.Close)
	return shell{t, server.URL}
}

func TestReportTable(t *testing.T) {
	report := api.Report{Coverage: api.Coverage{Partial: true, PartialReason: "a shard is down"}, Rows: []api.Row{
		{Type: "URL", Name: "/é\x1b[2J\t\n", Count: 4, Failures: 1, Latency: &api.Latency{MeanMs: 1.5, MaxMs: 3}, Percentiles: &api.Percentiles{P50Ms: 1, P99Ms: 3}},
	}}
	sh := serveAnswer(t, report)
	require.Equal(t, outcome{
		stdout: "TYPE  NAME           COUNT  FAILURES  MEAN_MS  P50_MS  P99_MS  MAX_MS\n" +
			`URL   /é\x1b[2J\t\n  4      1         1.50     1.00    3.00    3.00` + "\n",
		stderr: "millrace: this report is incomplete: a shard is down\n",
	}, sh.try("", "report", "transaction", "--domain", "shop"))

	var got api.Report
	require.NoError(t, json.Unmarshal([]byte(sh.run("", "report", "transaction", "--domain", "shop", "-o", "JSON")), &got))
	require.Equal(t, report, got)
}

func TestReportByMachineAndMinute(t *testing.T) {
	minute := api.Minute{Start: time.Date(2027, 1, 2, 10, 5, 0, 0, time.UTC), Count: 2}
	sh := serveAnswer(t, api.Report{Rows: []api.Row{{Type: "T", Name: "n", Machine: "m", Count: 2, Minutes: []api.Minute{minute}}}})
	require.Equal(t, "TYPE  NAME  MACHINE  MINUTE                COUNT  FAILURES\n"+
		"T     n     m        2027-01-02T10:05:00Z  2      0\n", sh.run("", "report", "event", "--domain", "shop", "--by", "machine,minute"))
}

func TestReportShowsTheColumnsThatItsRowsFill(t *testing.T) {
	sh := serveAnswer(t, api.Report{Analyzer: "business", Rows: []api.Row{{Name: "sales", Count: 2, Values: &api.Values{Sum: 73.5, Min: 3.5, Mean: 36.75, Max: 70}}}})
	require.Equal(t, "NAME   COUNT  SUM   MIN  MEAN   MAX\nsales  2      73.5  3.5  36.75  70\n", sh.run("", "report", "business", "--domain", "shop"))

	sh = serveAnswer(t, api.Report{Rows: []api.Row{
		{Domain: "a", Name: "n", Peer: "p", Count: 1, Samples: &api.Samples{Slowest: "id-1", Failed: []string{"id-2"}}}, {Domain: "b", Name: "n", Count: 1},
	}})
	require.Equal(t, "DOMAIN  NAME  PEER  COUNT  FAILURES  SAMPLE\na       n     p     1      0         id-2\nb       n     -     1      0         -\n", sh.run("", "report", "storage"))
}

func TestDomainsTable(t *testing.T) {
	sh := serveAnswer(t, api.Domains{Domains: []api.Domain{{Name: "shop", Trees: 7, ClockErrors: 1, Machines: []string{"a", "b"}}}})
	require.Equal(t, "DOMAIN  MACHINES  TREES  CLOCK_ERRORS\nshop    2         7      1\n", sh.run("", "domains", "--range", "week"))
}

func TestReportSaysWhenItCoversMoreThanWasAsked(t *testing.T) {
	ten := time.Date(2027, 1, 2, 10, 0, 0, 0, time.UTC)
	sh := serveAnswer(t, api.Report{Coverage: api.Coverage{From: ten, To: ten.Add(time.Hour)}, Rows: []api.Row{{Count: 1}}})
	stderr := func(flags ...string) string {
		return sh.try("", append([]string{"report", "event", "--domain", "shop"}, flags...)...).stderr
	}
	require.Empty(t, stderr())
	require.Empty(t, stderr("--from", "2027-01-02T18:00:00+08:00", "--to", "2027-01-02T11:00:00Z"))
	require.Contains(t, stderr("--from", "2027-01-02T10:30:00Z"), "2027-01-02T10:00:00Z to 2027-01-02T11:00:00Z")
	require.Contains(t, stderr("--to", "2027-01-02t10:30:00z"), "2027-01-02T10:00:00Z to 2027-01-02T11:00:00Z")
}

func TestStatusShowsRefusedTrees(t *testing.T) {
	trees := api.Trees{Counted: 7, Late: 1, Refused: map[string]uint64{"too_late": 2, "future": 3}}
	require.Regexp(t, `Trees +7 counted, 1 of them late\nRefused trees +3 future, 2 too_late\n`,
		serveAnswer(t, api.Status{Monitor: &api.MonitorStatus{Trees: trees}}).run("", "status"))
}

func TestStatusAndReportOfARealServer(t *testing.T) {
	server := clienttest.Start(t)
	broker, web := shell{t, server.NameServer}, shell{t, server.HTTP}
	broker.run("a\nb\n", "send", "t")
	broker.run("", "tail", "t", "--from-beginning", "--count", "2")
	require.Regexp(t, `(?s)Role +leader\n.*Groups +0\nMessages +2\n`, web.run("", "status"))

	require.Contains(t, web.try("", "report", "event", "--domain", "a&b").stderr, `domain "a&b" has no event rows`)
	require.ErrorContains(t, web.try("", "report", "event", "--domain", "d", "--from", "noon").err, "RFC 3339")
	require.ErrorContains(t, broker.try("", "status").err, "is its HTTP port")

	server.Stop()
	for _, args := range [][]string{{"status"}, {"send", "t", "x"}, {"send", "t"}, {"tail", "t"}} {
		require.ErrorContains(t, web.try("line\n", args...).err, "start one with `millrace run`")
	}
}

func TestMistakesNameTheFix(t *testing.T) {
	for want, args := range map[string][]string{
		"usage: millrace send TOPIC":       {"send"},
		`"world" is one argument too many`: {"send", "t", "hello", "world"},
		`there is no command "purge"`:      {"dead-letters", "purge", "g"},
		"the body is empty":                {"send", "t", ""},
		"--domain is required":             {"report", "event"},
		"choose table or json":             {"status", "-o", "yaml"},
		"such as 10.0.0.5:9876":            {"tail", "t", "--server", "host:port"},
	} {
		require.ErrorContains(t, execute(t.Context(), nil, args...).err, want)
	}
}

func TestVersion(t *testing.T) {
	for _, arg := range []string{"version", "--version"} {
		require.Equal(t, outcome{stdout: "millrace 1.2.3\n"}, execute(t.Context(), nil, arg))
	}
}
