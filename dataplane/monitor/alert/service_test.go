package alert_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/monitor/alert"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
)

const (
	failing = `{alert: Failing, kind: transaction, domain: shop, type: URL, name: /pay, measure: failRatio, conditions: [{level: error, tests: {MaxVal: 0.5}}]},`
	busy    = `{alert: Busy, kind: transaction, domain: shop, type: URL, conditions: [{tests: {MaxVal: 10}}]},`
	quiet   = `{alert: Quiet, kind: transaction, domain: "sh*", type: URL, conditions: [{tests: {MinVal: 2}}]},`
)

func TestShardsFireOnceOnTheirMergedMinutes(t *testing.T) {
	s := newSet(t, 3, failing+busy)
	s.pay(0, 4, 0)
	s.pay(1, 0, 3)
	s.minute()
	s.pay(0, 4, 0)
	s.pay(1, 0, 3)
	s.pay(2, 0, 3)
	s.minute("firing Busy warning shop", "firing Failing error shop")
	s.pay(2, 0, 1)
	s.minute("resolved Busy warning shop")

	for _, service := range s.services {
		list := service.List()
		require.Equal(t, "s0", list.Evaluator)
		require.Equal(t, []string{"firing", "resolved"}, []string{list.Alerts[0].State, list.Alerts[1].State})
		require.Equal(t, "shop transaction URL /pay: failRatio by minute was 0.6 (MaxVal 0.5)", list.Alerts[0].Summary)
		require.Equal(t, "id-of-500", list.Alerts[0].Trace)
	}
	s.pay(1, 1, 0)
	s.minute("resolved Failing error shop")
	s.minute()
}

func TestAMissingShardNeitherFiresNorClearsByItsAbsence(t *testing.T) {
	s := newSet(t, 2, failing+busy+quiet)
	s.pay(0, 0, 4)
	s.pay(1, 1, 0)
	s.minute("firing Failing error shop")

	s.stop(0)
	s.pay(1, 1, 0)
	s.minute()
	require.Equal(t, []string{"s0"}, s.services[1].List().MissingShards)
	require.True(t, s.services[1].List().Partial)
	s.pay(1, 10, 0)
	s.minute("firing Busy warning shop") // more trees could not undo that

	s.restart(0)
	s.pay(1, 10, 0)
	s.minute("resolved Failing error shop")
	s.minute("firing Quiet warning shop", "resolved Busy warning shop")
}

func TestARestartNeitherRepeatsNorClearsNorFires(t *testing.T) {
	s := newSet(t, 1, failing+quiet)
	s.pay(0, 0, 4)
	s.minute("firing Failing error shop")
	s.stop(0)
	s.clock.Advance(150 * time.Second)
	s.restart(0)
	s.clock.Advance(-30 * time.Second)
	s.minute() // which the server did not see whole
	s.pay(0, 0, 4)
	s.minute()
	s.minute("firing Quiet warning shop", "resolved Failing error shop")
}

func TestMinutesMissedInAnOutageAreTested(t *testing.T) {
	s := newSet(t, 1, failing+busy+quiet)
	s.settings.Delay = new(40 * time.Second)
	s.pay(0, 5, 0)
	s.clock.Advance(40 * time.Second)
	s.minute()
	s.pay(0, 0, 5) // logged, and the server dies before the minute is complete
	s.stop(0)
	s.clock.Advance(5 * time.Minute)
	s.restart(0)
	s.services[0].Configure(s.settings)
	s.services[0].Round(t.Context()) // too soon for what clients have held back
	held := cattest.Tree{Domain: "shop", Root: cattest.Node{At: noon.Add(3 * time.Minute), Type: "URL", Name: "/pay", Status: "0"}}
	s.shards[0].Send(slices.Repeat([]cattest.Tree{held}, 10)...)
	s.minute("firing Busy warning shop", "resolved Failing error shop")

	past := s.services[0].List().Alerts[1]
	require.Equal(t, []time.Time{noon.Add(160 * time.Second), noon.Add(280 * time.Second)}, []time.Time{past.Since, past.Until})
	require.Contains(t, past.Summary, "failRatio by minute was 1 ")
	s.pay(0, 5, 0)
	s.minute("resolved Busy warning shop")
}

func TestEachKindOfRule(t *testing.T) {
	s := newSet(t, 1, `
		{alert: Avg, kind: transaction, domain: shop, type: SQL, measure: avg, exclude: ["batch*"], conditions: [{tests: {MaxVal: 30, MinVal: 30}}]},
		{alert: Max, kind: transaction, domain: shop, type: SQL, name: All, measure: max, conditions: [{tests: {MaxVal: 900}}, {level: error, tests: {MaxVal: 901}}]},
		{alert: Event, kind: event, domain: shop, type: Login, measure: failRatio, conditions: [{tests: {MaxVal: 1}}]},
		{alert: Sales, kind: business, domain: shop, name: sales, measure: sum, conditions: [{tests: {MaxVal: 12.5}}]},
		{alert: Heap, kind: heartbeat, domain: shop, name: heap, conditions: [{tests: {MaxVal: 90}}]},
		{alert: Errors, kind: exception, domain: "*", name: Total, exclude: [Harmless], conditions: [{tests: {MaxVal: 1}}, {level: error, tests: {MaxVal: 2}}]},
		{alert: Never, kind: event, domain: nobody, type: Login, conditions: [{tests: {MaxVal: 1}}]}`)
	sql := func(name string, ms int) cattest.Node {
		return cattest.Node{Type: "SQL", Name: name, Status: "0", Duration: time.Duration(ms) * time.Millisecond}
	}
	heap := func(value int) cattest.Node {
		return cattest.Node{Heartbeat: true, Type: "Heartbeat", Data: fmt.Sprintf(`<status><extension id="jvm"><extensionDetail id="heap" value="%d"/></extension></status>`, value)}
	}
	thrown := func(name string) cattest.Node {
		return cattest.Node{Event: true, Type: "Exception", Name: name, Status: "ERROR"}
	}
	s.send(0, "shop", "192.0.2.1", sql("a", 20), sql("b", 40), sql("batch-1", 900), heap(50), thrown("Boom"), thrown("Harmless"),
		cattest.Node{Event: true, Type: "Login", Name: "web", Status: "denied"}, cattest.Node{Metric: true, Name: "sales", Status: "S,C", Data: "2,12.5"})
	s.send(0, "shop", "192.0.2.2", heap(95))
	s.send(0, "bank", "192.0.2.3", thrown("Boom"), thrown("Bang"))
	alerts := []string{
		"Avg warning shop", "Errors error bank", "Errors warning bank", "Errors warning shop",
		"Event warning shop", "Heap warning shop 192.0.2.2", "Max warning shop", "Sales warning shop",
	}
	for _, state := range []string{"firing ", "resolved "} {
		var want []string
		for _, a := range alerts {
			want = append(want, state+a)
		}
		s.minute(want...)
	}
}

func TestConditionsKeepToTheirMinutesAndTimeOfDay(t *testing.T) {
	s := newSet(t, 1, `
		{alert: Long, kind: transaction, domain: shop, type: URL, conditions: [{minutes: 3, tests: {MaxVal: 1}}]},
		{alert: Lunch, kind: transaction, domain: shop, type: URL, conditions: [{from: "12:59", until: "13:01", tests: {MaxVal: 1}}]},
		{alert: Rest, kind: transaction, domain: shop, type: URL, conditions: [{from: "13:01", until: "12:59", tests: {MaxVal: 1}}]}`)
	s.clock.Advance(58 * time.Minute)
	for _, want := range [][]string{
		{"firing Rest warning shop"},
		{"firing Lunch warning shop", "resolved Rest warning shop"},
		{"firing Long warning shop"},
		{"firing Rest warning shop", "resolved Lunch warning shop"},
	} {
		s.pay(0, 1, 0)
		s.minute(want...)
	}
}

func TestTheBaselineIsTheMeanOfEarlierWeeks(t *testing.T) {
	s := newSet(t, 1, `{alert: Drop, kind: transaction, domain: shop, type: URL, conditions: [{tests: {DescPer: 50}}]}`)
	for _, calls := range []int{10, 30} {
		s.pay(0, calls, 0)
		s.minute()
		s.clock.Advance(7*24*time.Hour - time.Minute)
	}
	s.pay(0, 10, 0)
	s.minute("firing Drop warning shop")
	require.Contains(t, s.services[0].List().Alerts[0].Summary, "was 10 against a baseline of 20 (DescPer 50)")
}

func TestReceivers(t *testing.T) {
	s := newSet(t, 1, failing+busy)
	pager := newHook(t)
	require.NoError(t, s.shards[0].Env.ReplaceFile("monitor/token", []byte("sesame\r\n")))
	s.settings.Receivers = append(s.settings.Receivers, config.Receiver{
		Name: "pager", Webhook: pager.url, TokenFile: "monitor/token", Levels: []config.AlertLevel{config.LevelError}, Repeat: 2 * time.Minute,
	})
	fail := func(wantPaged []string, want ...string) {
		t.Helper()
		s.pay(0, 0, 10)
		s.minute(want...)
		require.Equal(t, wantPaged, pager.news())
	}
	paged := []string{"firing Failing error shop"}
	pager.down.Store(true)
	fail(nil, "firing Busy warning shop", "firing Failing error shop")
	problems := s.services[0].List().Problems
	require.Len(t, problems, 1)
	require.Contains(t, problems[0], "receiver pager")
	require.NotContains(t, problems[0], "secret-path")
	pager.down.Store(false)
	fail(paged)
	require.Equal(t, "Bearer sesame", pager.token)
	fail(nil)
	fail(paged)

	s.settings.Rules = nil
	pager.down.Store(true)
	fail(nil, "resolved Busy warning shop", "resolved Failing error shop")
	pager.down.Store(false)
	fail([]string{"resolved Failing error shop"})
	s.clock.Advance(24 * time.Hour)
	s.minute()
	require.Empty(t, s.services[0].List().Alerts)
}

func TestAlertsPastTheLimitAreAProblem(t *testing.T) {
	var rules strings.Builder
	for i := range 11 {
		fmt.Fprintf(&rules, `{alert: R%d, kind: exception, domain: "*", conditions: [{tests: {MaxVal: 1}}]},`, i)
	}
	s := newSet(t, 1, rules.String())
	s.settings.Receivers = nil
	var trees []cattest.Tree
	for i := range alert.MaxAlerts / 10 {
		trees = append(trees, cattest.Tree{Domain: fmt.Sprint("d", i), Root: cattest.Node{Event: true, At: noon, Type: "Error", Name: "Boom"}})
	}
	s.shards[0].Send(trees...)
	s.minute()
	list := s.services[0].List()
	require.Len(t, list.Alerts, alert.MaxAlerts)
	require.Equal(t, []string{"more alerts fire than the limit of 10000"}, list.Problems)
}
