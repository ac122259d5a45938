package cat_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/web/api"
)

type capture struct {
	name   string
	stream []byte

	Domain, Hostname, IP string
	Frames, Heartbeats   int
	MinMilli             int64 `json:"min_timestamp_ms"`
	MaxMilli             int64 `json:"max_timestamp_ms"`
	Transactions, Events []expectedRow
	Metrics              []expectedMetric
	Tree                 struct {
		ID       string `json:"message_id"`
		ParentID string `json:"parent_id"`
		RootID   string `json:"root_id"`
		Root     expectedNode
	}
}

type expectedRow struct {
	Type, Name      string
	Count, Failures uint64
	SumMs           *float64 `json:"sum_ms"`
}

type expectedMetric struct {
	Name, Tags string
	Count      int64
	Sum        float64
}

type expectedNode struct {
	Kind, Type, Name, Status string
	Micros                   int64 `json:"duration_us"`
	Children                 []expectedNode
}

func captures(t testing.TB) []capture {
	paths, err := filepath.Glob("testdata/*.bin")
	require.NoError(t, err)
	require.Len(t, paths, 11)
	all := make([]capture, len(paths))
	for i, path := range paths {
		c := &all[i]
		c.name = strings.TrimSuffix(filepath.Base(path), ".bin")
		c.stream, err = os.ReadFile(path)
		require.NoError(t, err)
		expected, err := os.ReadFile("testdata/" + c.name + ".json")
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(expected, c))
	}
	return all
}

func (c capture) payloads(t testing.TB) (payloads [][]byte) {
	framer := transport.Framer{MaxFrameBytes: len(c.stream)}
	require.NoError(t, framer.Feed(c.stream, func(payload []byte) error {
		payloads = append(payloads, payload)
		return nil
	}))
	return payloads
}

func TestCapturesGiveTheirReports(t *testing.T) {
	for i, c := range captures(t) {
		hour := time.UnixMilli(c.MinMilli).Truncate(time.Hour)
		for name, now := range map[string]time.Time{
			"as sent": time.UnixMilli(c.MaxMilli), "hour's start": hour, "hour's end": hour.Add(time.Hour - time.Second),
		} {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				s := startServer(t, now, "")
				conn := dial(t, s.catAddr)
				random := rand.New(rand.NewPCG(uint64(i), uint64(now.Unix())))
				for rest := c.stream; len(rest) > 0; {
					n := min(len(rest), 1+random.IntN(1<<random.IntN(12)))
					_, err := conn.Write(rest[:n])
					require.NoError(t, err)
					rest = rest[n:]
					time.Sleep(50 * time.Microsecond) // or the kernel would join the pieces
				}
				s.awaitTrees(t, uint64(c.Frames), nil)
				requireRows(t, s, "transaction", c.Domain, c.Transactions)
				requireRows(t, s, "event", c.Domain, c.Events)
				requireOtherReports(t, s, c)
			})
		}
	}
}

func requireRows(t *testing.T, s *server, analyzer, domain string, want []expectedRow) {
	hasSum := map[[2]string]bool{}
	for _, row := range want {
		hasSum[[2]string{row.Type, row.Name}] = row.SumMs != nil
	}
	report := s.report(t, analyzer, domain)
	require.False(t, report.Partial)
	var got []expectedRow
	for _, row := range report.Rows {
		seen := expectedRow{Type: row.Type, Name: row.Name, Count: row.Count, Failures: row.Failures}
		if hasSum[[2]string{row.Type, row.Name}] {
			seen.SumMs = &row.SumMs
		}
		got = append(got, seen)
	}
	require.ElementsMatch(t, want, got)
}

// otherRows has rows that a capture's calls must give: analyzer, type, name, peer, detail, count and failures.
var otherRows = map[string][]string{
	"java30-caller": {
		"cross|Call|stock:reserve|stock-svc|192.0.2.21:9000|4|1", "dependency|Call|stock-svc|||4|1", "storage|RPC|call|stock-svc|192.0.2.21|4|1",
		"matrix|Call|/cart/check|URL||4|0", "problem|PigeonCall|stock:reserve|||1|1",
	},
	"java30-sampled": {"problem|Call|rank:score|||90|90", "problem|MQ|consume|||25|25", "matrix|Request|/search|URL||500|0", "dependency|Index|URL|||501|1"},
	"java40-basic": {
		"top|Error|java.lang.IllegalStateException|||1|1", "problem|error|java.lang.IllegalStateException|||1|1", "problem|long-sql|pay.insert||100|1|0",
		"storage|SQL|insert|shop|192.0.2.50|1|0", "storage|Cache|get|redis||12|0", "dependency|Database|shop|||1|0",
	},
}

func requireOtherReports(t *testing.T, s *server, c capture) {
	rows := func(analyzer string) []api.Row { return s.report(t, analyzer, c.Domain+"&by=detail").Rows }
	var metrics []expectedMetric
	for _, row := range rows("business") {
		metrics = append(metrics, expectedMetric{row.Name, row.Detail, int64(row.Count), row.Sum})
	}
	require.ElementsMatch(t, c.Metrics, metrics)

	readings := rows("heartbeat")
	require.Equal(t, c.Heartbeats > 0, len(readings) > 0)
	var total uint64
	for _, row := range readings {
		total += row.Count
	}
	require.EqualValues(t, bytes.Count(c.stream, []byte("<extensionDetail ")), total)
	require.EqualValues(t, c.Frames, rows("state")[0].Count)

	for _, want := range otherRows[c.name] {
		analyzer, _, _ := strings.Cut(want, "|")
		var got []string
		for _, r := range rows(analyzer) {
			got = append(got, fmt.Sprintf("%s|%s|%s|%s|%s|%d|%d", analyzer, r.Type, r.Name, r.Peer, r.Detail, r.Count, r.Failures))
		}
		require.Contains(t, got, want)
	}
}

func TestCapturesDecode(t *testing.T) {
	for _, c := range captures(t) {
		t.Run(c.name, func(t *testing.T) {
			var tr tree.Tree
			var heartbeats int
			var shapes []expectedNode
			first, last := int64(math.MaxInt64), int64(0)
			metrics := map[[2]string]expectedMetric{}
			for _, payload := range c.payloads(t) {
				require.NoError(t, cat.Decode(&tr, payload, time.UnixMilli(c.MaxMilli), tree.Zones{}))
				require.Equal(t, []string{c.Domain, c.Hostname, c.IP}, []string{string(tr.Domain), string(tr.Hostname), string(tr.IP)})
				for _, n := range tr.Nodes {
					first, last = min(first, n.UnixMilli), max(last, n.UnixMilli)
					if n.Kind == tree.Heartbeat {
						heartbeats++
					}
				}
				for _, m := range tr.Metrics {
					key := [2]string{string(m.Name), string(m.Tags)}
					metrics[key] = expectedMetric{key[0], key[1], metrics[key].Count + m.Count, metrics[key].Sum + m.Sum}
				}
				if string(tr.ID) == c.Tree.ID {
					require.Equal(t, []string{c.Tree.ParentID, c.Tree.RootID}, []string{string(tr.ParentID), string(tr.RootID)})
					shapes = append(shapes, shape(&tr, 0))
				}
			}
			require.Equal(t, c.Heartbeats, heartbeats)
			require.Equal(t, []int64{c.MinMilli, c.MaxMilli}, []int64{first, last})
			require.Contains(t, shapes, c.Tree.Root)
			require.Len(t, metrics, len(c.Metrics))
			for _, want := range c.Metrics {
				require.Equal(t, want, metrics[[2]string{want.Name, want.Tags}])
			}
		})
	}
}

func shape(tr *tree.Tree, i int) expectedNode {
	n := tr.Nodes[i]
	kinds := map[tree.Kind]string{tree.Transaction: "transaction", tree.Event: "event", tree.TraceLine: "trace"}
	node := expectedNode{Kind: kinds[n.Kind], Type: string(n.Type), Name: string(n.Name), Status: string(n.Status), Micros: n.Micros}
	if n.Kind == tree.Transaction {
		node.Children = []expectedNode{}
	}
	for child := range tr.Nodes {
		if int(tr.Nodes[child].Parent) == i {
			node.Children = append(node.Children, shape(tr, child))
		}
	}
	return node
}
