package cat_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
)

const emptyNT1 = "NT1\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

// pt1 makes a frame from lines in which | stands for a tab and @ for the time of noon.
func pt1(thread string, lines ...string) string {
	header := fmt.Sprintf("PT1|shop|host|192.0.2.1|%[1]s|1|%[1]s|shop-c0000201-%d-1|null|null|null\n", thread, noon.Unix()/3600)
	return strings.NewReplacer("|", "\t", "@", "2027-01-02 12:10:00.000").Replace(header + strings.Join(lines, "|\n") + "|\n")
}

func decode(t *testing.T, frame string, arrival time.Time) *tree.Tree {
	var tr tree.Tree
	require.NoError(t, cat.Decode(&tr, []byte(frame), arrival, tree.Zones{}))
	return &tr
}

func TestDecodeRefuses(t *testing.T) {
	for name, test := range map[string]struct {
		frame string
		want  error
	}{
		"nothing":          {"", tree.ErrUnknownFormat},
		"another format":   {"NT2", tree.ErrUnknownFormat},
		"short header":     {"NT1\x04shop", tree.ErrMalformed},
		"huge length":      {"NT1\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", tree.ErrMalformed},
		"unknown tag":      {emptyNT1 + "X", tree.ErrMalformed},
		"end first":        {emptyNT1 + "T\x00\x00\x00", tree.ErrMalformed},
		"no end":           {emptyNT1 + "t\x00\x00\x00", tree.ErrMalformed},
		"endless nesting":  {emptyNT1 + strings.Repeat("t\x00\x00\x00", tree.MaxNodes+1), tree.ErrTooManyNodes},
		"missing metrics":  {"NM1\x00\x00\x00\x7f", tree.ErrMalformed},
		"endless metrics":  {"NM1\x00\x00\x00\xff\xff\xff\x7f", tree.ErrTooManyNodes},
		"text header":      {"PT1\tshop\n", tree.ErrMalformed},
		"text without end": {pt1("main", "t@|URL|/"), tree.ErrMalformed},
		"text time":        {pt1("main", "Eyesterday|a|b|0|"), tree.ErrMalformed},
		"text duration":    {pt1("main", "A@|a|b|0|soon|"), tree.ErrMalformed},
	} {
		t.Run(name, func(t *testing.T) {
			require.ErrorIs(t, cat.Decode(&tree.Tree{}, []byte(test.frame), noon, tree.Zones{}), test.want)
		})
	}
}

func TestDeepNesting(t *testing.T) {
	const depth = 100_000
	tr := decode(t, emptyNT1+strings.Repeat("t\x00\x00\x00", depth)+strings.Repeat("T\x00\x00\x00", depth), noon)
	require.Len(t, tr.Nodes, depth)
	require.EqualValues(t, depth-2, tr.Nodes[depth-1].Parent)
}

func TestPT1Text(t *testing.T) {
	for name, test := range map[string]struct{ thread, line, name, data string }{
		"Java escapes":         {"main", `E@|a|x\ty|0|1\n2\\n\q\`, "x\ty", "1\n2\\n\\q\\"},
		"C escapes nothing":    {"cat", `E@|a|b|0|C:\temp\new`, "b", `C:\temp\new`},
		"raw tabs and feeds":   {"cat", "E@|a|b|0|1|2|\nEnd|", "b", "1\t2\t\nEnd\t"},
		"null data":            {"cat", "A@|a|b|0|5us|null", "b", ""},
		"a raw tab in a name":  {"cat", "A@|a|select|1|0|5us|x", "select\t1", "x"},
		"an empty name":        {"cat", "A@|a||0|-5us|", "", ""},
		"a name that has us's": {"cat", "A@|a|5us|0|5us|7us", "5us", "7us"},
	} {
		t.Run(name, func(t *testing.T) {
			tr := decode(t, pt1(test.thread, test.line), noon)
			require.Len(t, tr.Nodes, 1)
			n := tr.Nodes[0]
			require.Equal(t, []string{test.name, "0", test.data}, []string{string(n.Name), string(n.Status), string(n.Data)})
		})
	}
}

func TestMetricRecords(t *testing.T) {
	for record, want := range map[string][]string{
		"C|":              {"1 1 "},
		"T|75":            {"1 75 "},
		"S|2,5":           {"1 2.5 "},
		"S,C|3,7,25":      {"3 7.25 "},
		"TD|2,90,a=1,2&b": {"2 90 a=1,2&b"},
		"S,C|three,7":     nil,
		"Z|1":             nil,
	} {
		var got []string
		for _, m := range decode(t, pt1("main", "M@||name|"+record), noon).Metrics {
			got = append(got, fmt.Sprint(m.Count, m.Sum, " ", string(m.Tags)))
		}
		require.Equal(t, want, got, record)
	}
}

func TestDecodingDoesNotAllocate(t *testing.T) {
	for _, c := range captures(t) {
		var tr tree.Tree
		payloads, zones := c.payloads(t), tree.Zones{}
		require.Zero(t, testing.AllocsPerRun(3, func() {
			for _, payload := range payloads {
				_ = cat.Decode(&tr, payload, noon, zones)
			}
		}), c.name)
	}
}

func FuzzNT1(f *testing.F) { fuzzFormat(f, "NT1") }
func FuzzPT1(f *testing.F) { fuzzFormat(f, "PT1") }
func FuzzNM1(f *testing.F) { fuzzFormat(f, "NM1") }

// fuzzFormat goes on into the analyzers: a frame that broke one would do so again
// at every replay.
func fuzzFormat(f *testing.F, magic string) {
	for _, c := range captures(f) {
		for i, payload := range c.payloads(f) {
			if body, ok := bytes.CutPrefix(payload, []byte(magic)); ok && len(body) < 2000 && (i < 20 || bytes.Contains(body, []byte("@"))) {
				f.Add(body)
			}
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var tr tree.Tree
		if cat.Decode(&tr, append([]byte(magic), body...), noon, tree.Zones{}) != nil {
			return
		}
		want := map[*analyzer.Analyzer]uint64{}
		for i, n := range tr.Nodes {
			require.Less(t, int(n.Parent), i)
			if a, ok := map[tree.Kind]*analyzer.Analyzer{tree.Transaction: analyzer.Transaction, tree.Event: analyzer.Event}[n.Kind]; ok {
				want[a] += tr.Calls(i).Count
			}
		}
		for _, a := range analyzer.All {
			counted, merged := a.NewTable(), a.NewReport(analyzer.View{ByMinute: true, ByDuration: true})
			var batch analyzer.Batch
			in := analyzer.Input{Tree: &tr, Thresholds: analyzer.ThresholdsFor("", nil), Sink: func(_ *analyzer.Analyzer, e *analyzer.Entry) { batch.Add(counted, e) }}
			in.Run([]*analyzer.Analyzer{a})
			batch.Flush(1 << 40)
			_, err := merged.Merge(counted.Encode(nil, true))
			require.NoError(t, err)
			_, err = json.Marshal(merged.AppendRows(nil))
			require.NoError(t, err, "every number is finite")
			var got uint64
			for _, row := range merged.AppendRows(nil) {
				got += row.Count
			}
			if want, checked := want[a]; checked {
				require.Equal(t, want, got)
			}
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	payload := cattest.Request(1, noon).NT1()
	var tr tree.Tree
	b.SetBytes(int64(len(payload)))
	for b.Loop() {
		if err := cat.Decode(&tr, payload, noon, nil); err != nil {
			b.Fatal(err)
		}
	}
}
