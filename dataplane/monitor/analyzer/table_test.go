package analyzer

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/web/api"
)

type call struct {
	typ, name, machine string
	minute, micros     int64
}

func encode(calls ...call) []byte {
	table, batch := Transaction.NewTable(), Batch{}
	for _, c := range calls {
		batch.Add(table, &Entry{
			Key:     Key{Type: []byte(c.typ), Name: []byte(c.name), Machine: []byte(c.machine)},
			Measure: Measure{UnixMilli: c.minute * 60_000, Calls: tree.Calls{Count: 1, Micros: uint64(c.micros)}},
		})
	}
	batch.Flush(math.MaxInt64)
	return table.Encode(nil, true)
}

func merge(t require.TestingT, view View, parts ...[]byte) *Table {
	report := Transaction.NewReport(view)
	for _, part := range parts {
		_, err := report.Merge(part)
		require.NoError(t, err)
	}
	return report
}

func TestMergedPercentilesAreWithinOnePercent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		durations := rapid.SliceOfN(rapid.Int64Range(0, 1e9), 1, 500).Draw(t, "micros")
		var parts [][]byte
		for chunk := range slices.Chunk(durations, rapid.IntRange(1, 200).Draw(t, "part")) {
			var calls []call
			for i, micros := range chunk {
				calls = append(calls, call{machine: fmt.Sprint(i % 3), micros: micros})
			}
			parts = append(parts, encode(calls...))
		}
		row := merge(t, View{}, parts...).AppendRows(nil)[0]
		slices.Sort(durations)
		for perMille, got := range map[int]float64{500: row.P50Ms, 900: row.P90Ms, 950: row.P95Ms, 990: row.P99Ms, 999: row.P999Ms} {
			want := float64(durations[(perMille*len(durations)+999)/1000-1]) / 1000
			require.InDelta(t, want, got, want/100, "%d per mille", perMille)
		}
		require.Equal(t, []float64{float64(durations[0]) / 1000, float64(slices.Max(durations)) / 1000}, []float64{row.MinMs, row.MaxMs})
	})
}

func TestHighPercentilesShowTheOneSlowCall(t *testing.T) {
	row := merge(t, View{}, encode(call{micros: 1000}, call{micros: 1000}, call{micros: 5_000_000})).AppendRows(nil)[0]
	require.InEpsilonSlice(t, []float64{1, 5000, 5000}, []float64{row.P50Ms, row.P90Ms, row.P99Ms}, 0.01)
}

func TestViews(t *testing.T) {
	stored := encode(call{"URL", "/", "a", 7, 1000}, call{"URL", "/", "b", 7, 2000}, call{"URL", "/", "a", 5, 4000}, call{"SQL", "q", "a", 5, 8000})
	describe := func(view View) (rows []string) {
		for _, row := range merge(t, view, stored).AppendRows(nil) {
			rows = append(rows, fmt.Sprintf("%s %s %v", row.Name, row.Machine, row.SumMs))
		}
		return rows
	}
	require.Equal(t, []string{"q  8", "/  7"}, describe(View{}))
	require.Equal(t, []string{"/ a 5", "/ b 2"}, describe(View{Type: "URL", ByMachine: true}))
	require.Equal(t, []string{"  8", "  7"}, describe(View{TypesOnly: true}))
	require.Equal(t, []string{"/  2"}, describe(View{Machine: "b"}))
	require.Equal(t,
		[]api.Minute{{Start: time.Unix(300, 0).UTC(), Count: 1, SumMs: 4, MeanMs: 4, MaxMs: 4}, {Start: time.Unix(420, 0).UTC(), Count: 2, SumMs: 3, MeanMs: 1.5, MaxMs: 2}},
		merge(t, View{Name: "/", ByMinute: true}, stored).AppendRows(nil)[0].Minutes)
}

func TestLimitsKeepTotalsHoweverTheStreamIsCut(t *testing.T) {
	text := func(n int) string { return fmt.Sprint(n) }
	for name, test := range map[string]struct {
		calls, named int
		nth          func(n int) call
	}{
		"types":          {MaxTypes + 50, MaxTypes, func(n int) call { return call{typ: text(n)} }},
		"names per type": {MaxNamesPerType + 50, MaxNamesPerType, func(n int) call { return call{name: text(n)} }},
		"names":          {MaxNames + 50, MaxNames, func(n int) call { return call{typ: text(n % 4), name: text(n)} }},
		"machines":       {MaxMachines + 50, MaxMachines, func(n int) call { return call{machine: text(n)} }},
		"cells":          {MaxCells + 50, MaxCells, func(n int) call { return call{name: text(n % 200), machine: text(n / 200)} }},
	} {
		t.Run(name, func(t *testing.T) {
			var calls []call
			for n := range 2 * test.calls {
				calls = append(calls, test.nth(n%test.calls))
			}
			rows := merge(t, Everything, encode(calls...)).AppendRows(nil)
			var named, total int
			for _, row := range rows {
				total += int(row.Count)
				if row.Name != Others && row.Machine != Others {
					named++
					require.EqualValues(t, 2, row.Count)
				}
			}
			require.Equal(t, []int{test.named, len(calls)}, []int{named, total})

			var folded []byte
			for chunk := range slices.Chunk(calls, len(calls)/3+1) {
				folded = merge(t, Everything, folded, encode(chunk...)).Encode(nil, true)
			}
			require.Equal(t, rows, merge(t, Everything, folded).AppendRows(nil))
		})
	}
}

func TestClean(t *testing.T) {
	require.Equal(t, "下单 \uFFFD", Clean([]byte("下单 \xff"), 16))
	require.Equal(t, "下单服务…", Clean([]byte(strings.Repeat("下单服务", 100)), 16))
	rapid.Check(t, func(t *rapid.T) {
		text := Clean(rapid.SliceOf(rapid.Byte()).Draw(t, "raw"), 8)
		require.True(t, utf8.ValidString(text) && len(text) <= 8)
		require.Equal(t, text, Clean([]byte(text), 8))
	})
}

func TestStoredFormat(t *testing.T) {
	stored := encode(call{"URL", "/", "a", 7, 100})
	const key, counts, spread = "\x0a\x03URL\x01/\x00\x00\x01a", "\x31\x01dd", "\x06\x00\x90\x4e\x83\x02\x01"
	require.Equal(t, key+counts+"e"+"\x00"+spread+"\x00\x00"+"\x05\x07"+counts, string(stored))
	for n := 1; n < len(stored); n++ {
		_, err := Transaction.NewReport(Everything).Merge(stored[:n])
		require.ErrorIs(t, err, ErrEncoding)
	}
}
