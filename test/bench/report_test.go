package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func runsOf(f figure, values ...float64) (runs []sample) {
	for _, value := range values {
		runs = append(runs, sample{Figures: map[figure]float64{f: value}})
	}
	return runs
}

func TestFaults(t *testing.T) {
	other := entry{Name: "other", Runs: runsOf(rate, 100, 500, 90)}
	twice, small := target{Figure: rate, Against: "other", AtLeast: 2}, target{Figure: peakMemory, AtMost: 256}
	for name, test := range map[string]struct {
		target target
		entry  entry
		fault  string
	}{
		"at the ratio":       {twice, entry{Runs: runsOf(rate, 200, 10, 210)}, ""},
		"at the bound":       {small, entry{Runs: runsOf(peakMemory, 256, 50)}, ""},
		"a peer left out":    {target{Figure: rate, Against: "absent", AtLeast: 9}, entry{Runs: runsOf(rate, 1)}, ""},
		"one fast run":       {twice, entry{Runs: runsOf(rate, 199, 900, 150)}, "missed with 1.99"},
		"one run over limit": {small, entry{Runs: runsOf(peakMemory, 50, 257, 50)}, "missed with 257"},
		"a missing figure":   {small, entry{Runs: runsOf(rate, 1)}, "no run gave the figure"},
		"a failure":          {twice, entry{Error: "round 1: no room"}, "millrace failed in round 1: no room"},
	} {
		t.Run(name, func(t *testing.T) {
			test.entry.Name = millraceName
			err := faults([]result{{Targets: []target{test.target}, Entries: []entry{other, test.entry}}})
			if test.fault == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.fault)
			}
		})
	}
}

func TestALaterFileReplacesARow(t *testing.T) {
	measured := func(row string, rates ...float64) result {
		return result{Row: row, Title: row, Targets: []target{{Figure: rate, Against: "other", AtLeast: 2}}, Entries: []entry{
			{Name: millraceName, Product: "Millrace", Runs: runsOf(rate, rates...)},
			{Name: "other", Product: "Other", Runs: []sample{{Figures: map[figure]float64{rate: 1000, loadBusy: 95}}}},
		}}
	}
	earlier, later := filepath.Join(t.TempDir(), "a.json"), filepath.Join(t.TempDir(), "b.json")
	require.NoError(t, saveResults(earlier, []result{measured("a", 1100), measured("b", 1500)}))
	require.NoError(t, saveResults(later, []result{measured("a", 4000, 2500, 3000)}))
	results, err := loadResults([]string{earlier, later})
	require.NoError(t, err)

	var text strings.Builder
	writeMarkdown(&text, results)
	require.Contains(t, text.String(), "| a | Messages a second: at least 2x other | 3x (3,000 against 1,000) | Yes |\n"+
		"| b | Messages a second: at least 2x other | 1.5x (1,500 against 1,000) | **No** |\n")
	require.Contains(t, text.String(), "| millrace | 3 | 3,000 (2,500 to 4,000) |")
	require.Contains(t, text.String(), "other: the load was the limit")
	svg, err := drawChart(results)
	require.NoError(t, err)
	require.Contains(t, string(svg), ">1.5x<")
}

// A misspelt name would leave its target unchecked for good.
func TestTargetsNameContenders(t *testing.T) {
	for i, r := range rows {
		require.NotContains(t, namesOf(rows[:i]), r.name)
		var names []string
		for _, c := range r.contenders {
			require.NotContains(t, names, c.label(), r.name)
			names = append(names, c.label())
		}
		for _, target := range r.targets {
			require.Contains(t, names, target.subject(), r.name)
			require.Contains(t, append(names, ""), target.Against, r.name)
		}
	}
}
