package interop

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/cat"
	"github.com/millrace/millrace/test/internal/server"
)

// sendShopTrees writes that many roots over one connection.
func (w *world) sendShopTrees(trees int, nth func(n int) cat.Node) {
	out := bufio.NewWriter(w.dial(server.CATPort))
	for n := range trees {
		_, _ = out.Write(cat.Tree{Domain: "shop", Index: n, At: time.Now(), Root: nth(n)}.Frame()) // Flush has the error
	}
	require.NoError(w.t, out.Flush())
}

// awaitShopCalls waits until the transaction report has that many calls, and returns its rows.
func (w *world) awaitShopCalls(since time.Time, want int64) (rows []server.Row) {
	w.eventually(func() (err error) {
		rows, err = w.server.API().Report("transaction", "shop", since)
		require.NoError(w.t, err, "the server answers throughout")
		var calls int64
		for _, row := range rows {
			calls += row.Count
		}
		if calls != want {
			return fmt.Errorf("the report has %d calls, want %d", calls, want)
		}
		return nil
	})
	return rows
}

// checkoutTree returns a request that every analyzer has something to say about.
func checkoutTree(n int) cat.Node {
	note := func(typ, name string) cat.Node { return cat.Event{Type: typ, Name: name, Status: cat.Success} }
	took := time.Duration(n*7919%3000) * 997 * time.Microsecond
	return cat.Transaction{Type: "URL", Name: fmt.Sprint("/cart/", n), Status: cat.Success, Duration: took, Children: []cat.Node{
		cat.Transaction{Type: "SQL", Name: "find", Status: cat.Success, Duration: took / 3, Children: []cat.Node{note("SQL.Database", "jdbc:mysql://db:3306/shop")}},
		cat.Transaction{Type: "Call", Name: "pay", Status: fmt.Sprint(n % 3), Duration: took / 2, Children: []cat.Node{note("Call.app", "pay")}},
		cat.Event{Type: "Error", Name: "Timeout", Status: "ERROR"},
		cat.Metric{Name: "sales", Value: float64(n) / 10},
		cat.Heartbeat{Extension: "jvm", Reading: "heap", Value: float64(n) / 7},
	}}
}

func TestReportsOutliveAKill(t *testing.T) {
	t.Parallel()
	const trees = 2000
	w := newMillraceWorld(t, t.TempDir())
	start := time.Now()
	all := func() map[string]string {
		reports := map[string]string{}
		for name := range strings.FieldsSeq("transaction event problem heartbeat business cross dependency matrix storage top state") {
			for _, by := range []string{"", "machine,minute,detail,duration"} {
				var report struct {
					Partial bool
					Rows    json.RawMessage
				}
				query := url.Values{"domain": {"shop"}, "from": {start.UTC().Format(time.RFC3339)}, "by": {by}}
				w.eventually(func() error {
					if err := w.server.API().JSON("/api/v1/reports/"+name+"?"+query.Encode(), &report); err != nil || !report.Partial {
						return err
					}
					return fmt.Errorf("the %s report is partial", name)
				})
				require.NotEqual(t, "[]", string(report.Rows), name)
				reports[name+" by "+by] = string(report.Rows)
			}
		}
		return reports
	}
	// The first half is in saved reports, and the second only in the log.
	w.sendShopTrees(trees, checkoutTree)
	w.awaitShopCalls(start, 3*trees)
	w.restart(os.Interrupt)
	w.sendShopTrees(trees, func(n int) cat.Node { return checkoutTree(trees + n) })
	sent := time.Now()
	w.awaitShopCalls(start, 6*trees)
	t.Logf("the last tree was in its report after %s", time.Since(sent))
	before := all()
	time.Sleep(time.Until(sent.Add(2 * time.Second)))
	w.restart(os.Kill)
	require.Equal(t, before, all())
}

// readDeepTrace has several callers ask at once for the only tree, which is 100,000 deep.
func (w *world) readDeepTrace(since time.Time) {
	ids, err := w.server.API().FailedSamples("shop", "get-99999", since)
	require.NoError(w.t, err)
	require.Len(w.t, ids, 1)
	var callers sync.WaitGroup
	for range 6 {
		callers.Go(func() {
			if trace, err := w.server.API().Trace(ids[0]); assert.NoError(w.t, err) {
				assert.Len(w.t, trace.Trees[0].Nodes, 100_001)
			}
		})
	}
	callers.Wait()
}

func TestReportsKeepMemoryBounded(t *testing.T) {
	t.Parallel()
	// A slow, failed cache call of a new type has a new row in four reports.
	nested := func(int) (root cat.Node) {
		root = cat.Event{Type: "Leaf"}
		for n := range 100_000 {
			root = cat.Transaction{Type: fmt.Sprint("Cache.", n), Name: fmt.Sprint("get-", n), Status: "miss", Duration: time.Second, Children: []cat.Node{root}}
		}
		return root
	}
	distinct := func(n int) cat.Node {
		return cat.Transaction{Type: "URL", Name: fmt.Sprint("/item-", n), Status: cat.Success, Duration: time.Millisecond}
	}
	for name, test := range map[string]struct {
		trees int
		calls int64
		nth   func(int) cat.Node
	}{"a million names": {1_000_000, 1_000_000, distinct}, "100,000 deep": {1, 100_000, nested}} {
		t.Run(name, func(t *testing.T) {
			w := newMillraceWorld(t, t.TempDir())
			start := time.Now()
			w.sendShopTrees(test.trees, test.nth)
			rows := w.awaitShopCalls(start, test.calls)
			require.LessOrEqual(t, len(rows), 5001)

			if test.trees == 1 {
				w.readDeepTrace(start)
			}

			process, err := procfs.NewProc(w.server.PID())
			require.NoError(t, err)
			status, err := process.NewStatus()
			require.NoError(t, err)
			stat, err := process.Stat()
			require.NoError(t, err)
			t.Logf("peak RSS %d MiB, %d rows, %.1f s of CPU", status.VmHWM>>20, len(rows), stat.CPUTime())
			require.Less(t, status.VmHWM, uint64(512<<20))
		})
	}
}
