package cat_test

import (
	"encoding/binary"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
)

var noon = time.Date(2027, 1, 2, 12, 10, 0, 0, time.UTC)

func TestBadFramesAreCountedAndHarmNoOthers(t *testing.T) {
	s := startServer(t, noon, "")
	payload := cattest.Request(0, noon).NT1()
	good := cattest.Frame(payload)
	send := func(conn io.Writer, parts ...[]byte) {
		_, err := conn.Write(slices.Concat(parts...))
		require.NoError(t, err)
	}

	steady := dial(t, s.catAddr)
	send(steady, good, cattest.Frame(nil), cattest.Frame([]byte("hello")), cattest.Frame(payload[:len(payload)-1]), good)

	send(steady, cattest.Frame(slices.Concat(payload, make([]byte, monitor.MaxFrameBytes))), good)

	for _, garbage := range [][]byte{
		append(binary.BigEndian.AppendUint32(nil, monitor.MaxFrameBytes+1), "out of step"...),
		binary.BigEndian.AppendUint32(nil, 1<<30),
	} {
		conn := dial(t, s.catAddr)
		send(conn, good, garbage)
		answer, err := io.ReadAll(conn)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		require.Empty(t, answer, "the server closes without writing")
	}

	cut := dial(t, s.catAddr)
	send(cut, good, good[:100])
	require.NoError(t, cut.SetLinger(0)) // C clients end with a reset
	require.NoError(t, cut.Close())

	refused := map[string]uint64{"unknown_format": 2, "malformed": 1, "too_large": 3, "cut_short": 1}
	s.awaitTrees(t, 6, refused)
	send(steady, good)
	s.awaitTrees(t, 7, refused)
}

func TestAStopAccountsForAnUnfinishedFrame(t *testing.T) {
	s := startServer(t, noon, "")
	good := cattest.Frame(cattest.Request(0, noon).NT1())
	_, err := dial(t, s.catAddr).Write(slices.Concat(good, good[:100]))
	require.NoError(t, err)
	s.awaitTrees(t, 1, nil)
	require.NoError(t, s.ingest.Close())
	s.awaitTrees(t, 1, map[string]uint64{"cut_short": 1})
}

// BenchmarkIngest follows typical trees from a socket through the disk into their
// reports. The sender runs in the same process.
func BenchmarkIngest(b *testing.B) {
	s := startServerIn(b, env.System(), b.TempDir(), 1<<30, "")
	const trees = 8000
	var stream []byte
	for n := range trees {
		stream = append(stream, cattest.Frame(cattest.Request(n, time.Now()).NT1())...)
	}
	conn := dial(b, s.catAddr)
	rounds := b.N/trees + 1
	b.ReportAllocs()
	b.SetBytes(int64(len(stream) / trees))
	b.ResetTimer()
	for range rounds {
		_, err := conn.Write(stream)
		require.NoError(b, err)
	}
	for s.monitor.Status().Trees.Counted < uint64(rounds*trees) {
		require.Empty(b, s.monitor.Status().Trees.Refused)
		time.Sleep(time.Millisecond)
	}
	b.StopTimer()
	b.ReportMetric(float64(rounds*trees)/b.Elapsed().Seconds(), "trees/s")
}

// BenchmarkFreshness times a tree from the socket into its report.
func BenchmarkFreshness(b *testing.B) {
	s := startServerIn(b, env.System(), b.TempDir(), 1<<30, "")
	conn := dial(b, s.catAddr)
	q := monitor.Query{Analyzer: "transaction", Domain: "shop", From: time.Now(), View: analyzer.View{Type: "URL"}}
	var trees uint64
	var worst time.Duration
	for b.Loop() {
		sent := time.Now()
		_, err := conn.Write(cattest.Frame(cattest.Request(0, sent).NT1()))
		require.NoError(b, err)
		for trees++; ; time.Sleep(time.Millisecond) {
			report, err := s.monitor.Report(b.Context(), q)
			require.NoError(b, err)
			if len(report.Rows) > 0 && report.Rows[0].Count == trees {
				break
			}
		}
		worst = max(worst, time.Since(sent))
	}
	b.ReportMetric(float64(worst.Milliseconds()), "worst-ms")
}
