package analyzer

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/web/api"
)

// analyze returns an analyzer's encoded table of some trees.
func analyze(a *Analyzer, trees ...tree.Tree) []byte {
	table, batch := a.NewTable(), Batch{}
	in := Input{Thresholds: ThresholdsFor("", nil), Sink: func(_ *Analyzer, e *Entry) { batch.Add(table, e) }}
	for _, t := range trees {
		in.Tree = &t
		in.Run([]*Analyzer{a})
	}
	batch.Flush(math.MaxInt64)
	return table.Encode(nil, true)
}

func rowsOf(t require.TestingT, a *Analyzer, parts ...[]byte) []api.Row {
	report := a.NewReport(View{ByDuration: true})
	_, err := report.Merge(slices.Concat(parts...))
	require.NoError(t, err)
	return report.AppendRows(nil)
}

func url(id, status, data string, milli, micros int64) tree.Tree {
	return tree.Tree{Header: tree.Header{ID: []byte(id)}, Nodes: []tree.Node{
		{Parent: tree.NoParent, Type: []byte("URL"), Status: []byte(status), Data: []byte(data), UnixMilli: milli, Micros: micros},
	}}
}

func TestNumbersInURLs(t *testing.T) {
	for path, want := range map[string]string{
		"/item/123/view": "/item/{num}/view", "/2027-01-02/1.5,2/": "/{num}/{num}/", "7": "{num}", "/v2/商品7//": "/v2/商品7//", "": "",
	} {
		require.Equal(t, want, string(appendPath(nil, []byte(path))))
	}
}

func TestSendersWithoutAnAddressAreToldApartByHostName(t *testing.T) {
	from := func(ip, host string) tree.Tree {
		sent := url("", "0", "", 0, 1)
		sent.IP, sent.Hostname = []byte(ip), []byte(host)
		return sent
	}
	report := Transaction.NewReport(View{ByMachine: true})
	_, err := report.Merge(analyze(Transaction, from("127.0.0.1", "pod-a"), from("127.0.0.1", "pod-b"), from("127.0.0.1", ""), from("192.0.2.1", "web")))
	require.NoError(t, err)
	var machines []string
	for _, row := range report.AppendRows(nil) {
		machines = append(machines, row.Machine)
	}
	require.Equal(t, []string{"127.0.0.1", "192.0.2.1", "pod-a", "pod-b"}, machines)
}

func TestJDBC(t *testing.T) {
	for url, want := range map[string]string{
		"jdbc:mysql://db:3306/shop?password=a@b":               "db shop",
		"jdbc:mysql:loadbalance://a:3306,b:3306/shop":          "a shop",
		"jdbc:postgresql://user:secret@[2001:db8::1]:5432/geo": "2001:db8::1 geo",
		"jdbc:sqlserver://db:1433;user=a;databaseName=hr;x=y":  "db hr",
		"jdbc:oracle:thin:scott/tiger@db:1521:orcl":            "db orcl",
		"jdbc:oracle:thin:@//db:1521/sales":                    "db sales",
		"jdbc:mysql://db:3306":                                 "db db",
		"jdbc:h2:mem:test;PASSWORD=secret":                     " jdbc:h2:mem:test",
		"":                                                     " ",
	} {
		host, database := parseJDBC([]byte(url))
		require.Equal(t, want, fmt.Sprintf("%s %s", host, database))
	}
}

func TestSamplesAreTheSlowestAndTheNewestInAnyOrder(t *testing.T) {
	trees := []tree.Tree{url("slowest", "0", "", 1, 9000), url("fine", "0", "", 2, 1), url("batch", "0", "@2;1;900;450,2", 99, 0)}
	var failed []string
	for n := range int64(MaxSamples + 3) {
		id := fmt.Sprint("failed-", n)
		trees, failed = append(trees, url(id, "500", "", 10+n, 5), url(id, "", "", n, 5)), slices.Insert(failed, 0, id)
	}
	rapid.Check(t, func(t *rapid.T) {
		var parts [][]byte
		for chunk := range slices.Chunk(rapid.Permutation(trees).Draw(t, "order"), rapid.IntRange(1, 30).Draw(t, "part")) {
			parts = append(parts, analyze(Transaction, chunk...))
		}
		row := rowsOf(t, Transaction, parts...)[0]
		require.Equal(t, &api.Samples{Slowest: "slowest", Succeeded: "fine", Failed: failed[:MaxSamples]}, row.Samples)
		require.Equal(t, map[string]uint64{"500": MaxSamples + 3, "": MaxSamples + 3, "(batched)": 1}, row.Statuses)
	})
}

func TestStatusesPastTheLimitShareOthers(t *testing.T) {
	var trees []tree.Tree
	for n := range MaxStatuses + 5 {
		trees = append(trees, url("", fmt.Sprint("e", n), "", 0, 0))
	}
	statuses := rowsOf(t, Transaction, analyze(Transaction, trees...))[0].Statuses
	require.Len(t, statuses, MaxStatuses+1)
	require.EqualValues(t, 5, statuses[Others])
}

func TestDeviationAndHistogram(t *testing.T) {
	row := rowsOf(t, Transaction, analyze(Transaction, url("", "0", "", 0, 64_000), url("", "0", "", 0, 128_000)))[0]
	require.Equal(t, 32.0, row.StdMs)
	require.Equal(t, []api.Bucket{{UpToMs: 64, Count: 1}, {UpToMs: 128, Count: 1}}, row.Histogram)

	row = rowsOf(t, Transaction, analyze(Transaction, url("", "0", "@1000;0;52000;50,1000", 0, 0), url("", "0", "", 0, 52_000)))[0]
	require.Zero(t, row.StdMs, "a batch's rounding is no deviation")
}

func TestSumsDoNotDependOnOrder(t *testing.T) {
	metric := func(count int64, sum float64) tree.Tree {
		return tree.Tree{Metrics: []tree.Metric{{Count: count, Sum: sum}}}
	}
	trees := []tree.Tree{metric(1, 0.1), metric(1, 1e15), metric(1, 0.2), metric(1, -1e15), metric(-1, -1), metric(1, math.NaN()), metric(1, math.Inf(1))}
	rapid.Check(t, func(t *rapid.T) {
		row := rowsOf(t, Business, analyze(Business, rapid.Permutation(trees).Draw(t, "order")...))[0]
		require.Equal(t, []float64{6, -0.7, -1e15, 1e15}, []float64{float64(row.Count), row.Sum, row.Min, row.Max})
	})
}

func TestACrowdedTableKeepsTotalsInFewCells(t *testing.T) {
	table, batch := Event.NewTable(), Batch{}
	for n := range 1000 {
		batch.Add(table, &Entry{Key: Key{Type: []byte("T"), Name: fmt.Append(nil, n%500)}, Measure: Measure{Calls: tree.Calls{Count: 1}}})
	}
	batch.Flush(1)
	require.Equal(t, []api.Row{{Type: "T", Name: "0", Count: 2}, {Type: "T", Name: Others, Count: 998}}, rowsOf(t, Event, table.Encode(nil, true)))
}

func FuzzHeartbeat(f *testing.F) {
	f.Add(`<?xml version="1.0" encoding="gbk"?><status><extension id="a"><extensionDetail id="b" value="1.0E9"/><extensionDetail id="c" value="NaN"/>`)
	f.Fuzz(func(t *testing.T, data string) {
		beat := tree.Tree{Nodes: []tree.Node{{Kind: tree.Heartbeat, Parent: tree.NoParent, Type: []byte("heartbeat"), Data: []byte(data)}}}
		_, err := json.Marshal(rowsOf(t, Heartbeat, analyze(Heartbeat, beat)))
		require.NoError(t, err)
	})
}
