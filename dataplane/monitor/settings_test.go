package monitor_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
)

func TestTheConfigurationNamesEveryAnalyzer(t *testing.T) {
	require.Equal(t, config.Analyzers, monitor.Analyzers())
}

func TestNewSettingsApplyToLaterTreesOnly(t *testing.T) {
	h := newHarness(t)
	slow := call(noon)
	slow.Root.Duration = 300 * time.Millisecond
	other := slow
	other.Domain = "pay"
	h.send(slow, other)
	h.settle()

	h.opts.ExcludeDomains = []string{"p*"}
	h.opts.Analysis = config.Analysis{Analyzers: []string{"Problem"}, Thresholds: []config.Thresholds{
		{Domains: []string{"ads"}, URL: time.Hour}, {Domains: []string{"sh*"}, SQL: time.Hour}, {URL: 250 * time.Millisecond},
	}}
	h.configure()
	require.NoError(t, h.Keep())
	require.ErrorContains(t, h.Configure(config.Monitor{}), "monitor.period.duration")
	h.send(slow, other)
	h.settle()

	for range 2 {
		require.EqualValues(t, 1, h.count(time.Time{}, time.Time{}))
		problems := h.query(monitor.Query{Analyzer: "problem", View: analyzer.View{ByDetail: true}}).Rows
		require.Len(t, problems, 1)
		require.Equal(t, []string{"shop", "long-url", "250"}, []string{problems[0].Domain, problems[0].Type, problems[0].Detail})
		require.EqualValues(t, 1, problems[0].Count)
		require.EqualValues(t, 2, h.query(monitor.Query{Analyzer: "state", Domain: "shop"}).Rows[0].Count, "state always runs")
		require.Equal(t, map[string]uint64{"excluded": 1}, h.Status().Trees.Refused)
		h.cutPower(0, 0)
		h.open()
	}
}

func TestAPeriodOfADayFollowsTheZone(t *testing.T) {
	for _, test := range []struct {
		zone, start string
		hours       int
	}{
		{"Asia/Shanghai", "2027-01-02T00:00:00+08:00", 24},
		{"America/New_York", "2027-03-14T00:00:00-05:00", 23},
		{"America/New_York", "2027-11-07T00:00:00-04:00", 25},
		{"America/Santiago", "2027-09-05T01:00:00-03:00", 23}, // has no midnight
		{"America/Havana", "2027-11-07T00:00:00-04:00", 25},   // has two
	} {
		start, err := time.Parse(time.RFC3339, test.start)
		require.NoError(t, err)
		h := newHarness(t, func(h *harness) { h.opts.Period.Duration, h.opts.Period.TimeZone = 24*time.Hour, test.zone })
		end := start.Add(time.Duration(test.hours) * time.Hour)
		for _, at := range []time.Time{start, end.Add(-time.Second)} {
			h.clock.Advance(at.Sub(h.clock.Now()))
			require.Equal(t, []time.Time{start.UTC(), end.UTC()}, []time.Time{h.Status().PeriodStart, h.Status().PeriodEnd}, test.zone)
		}
	}
}

func TestAClockThatLeapsAheadDeletesNoReport(t *testing.T) {
	h := newHarness(t)
	h.send(call(noon))
	h.settle()
	const leap = 400 * 24 * time.Hour
	h.clock.Advance(leap)
	h.send(call(noon))
	h.settle()
	require.NoError(t, errors.Join(h.Keep(), h.Keep()))

	h.clock.Advance(-leap)
	require.EqualValues(t, 1, h.count(time.Time{}, time.Time{}))
	h.opts.Period.Duration = time.Minute
	h.configure()
	require.Equal(t, noon.Add(time.Minute), h.Status().PeriodEnd, "nor does it put off a change of policy")
}

func TestExpiryTakesPartOfADay(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.opts.Retention.Reports = 48 * time.Hour })
	for _, wait := range []time.Duration{0, 2 * time.Hour, 47 * time.Hour} {
		h.clock.Advance(wait)
		h.send(call(h.clock.Now()))
		h.settle()
	}
	require.NoError(t, h.Keep())
	require.EqualValues(t, 2, h.count(time.Unix(0, 0), time.Time{}))

	h.opts.Retention.Reports = 1000 * time.Hour
	h.configure()
	require.EqualValues(t, 2, h.count(time.Unix(0, 0), time.Time{}), "the first is gone, and the second outlives its day's rollup")
}

func TestAResultSaysWhatItLacks(t *testing.T) {
	h := newHarness(t)
	h.send(call(noon))
	h.settle()
	local := func() *monitor.Result {
		result, err := h.Local(t.Context(), monitor.Query{Analyzer: "transaction", Domain: "shop"})
		require.NoError(t, err)
		return result
	}
	result, encoded := local(), local().Encode(nil)
	require.NoError(t, result.Merge("apm-1", encoded))
	result.Missing("apm-2", errors.New("refused"))
	report := result.Report()
	require.EqualValues(t, 2, report.Rows[0].Count)
	require.True(t, report.Partial)
	require.Equal(t, []string{"apm-2"}, report.MissingShards)
	require.Error(t, local().Merge("apm-1", encoded[:len(encoded)-1]))
}

func FuzzResult(f *testing.F) {
	h := newHarness(f)
	h.send(call(noon), call(noon.Add(time.Minute)))
	h.settle()
	q := monitor.Query{Analyzer: "transaction", View: analyzer.View{ByMinute: true, ByDuration: true}}
	seed, err := h.Local(f.Context(), q)
	require.NoError(f, err)
	f.Add(seed.Encode(nil))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		result, err := h.Local(t.Context(), q)
		require.NoError(t, err)
		if result.Merge("another", encoded) == nil {
			require.NotEmpty(t, result.Report().Rows)
		}
	})
}
