package interop

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/need"
	"github.com/millrace/millrace/test/internal/process"
	"github.com/millrace/millrace/test/internal/server"
	"github.com/millrace/millrace/test/interop/catapps"
)

// newShards starts two monitors, a and b, with more settings under the key monitor.
func newShards(t *testing.T, settings string) (a, b *world) {
	servers := []*server.Server{newServer(t, t.TempDir()), newServer(t, t.TempDir())}
	file := filepath.Join(t.TempDir(), "millrace.yaml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil,
		"broker: {enabled: false}\nmonitor: {shards: {a: %s, b: %s}, %s}", servers[0].Host, servers[1].Host, settings), 0o600))
	var worlds []*world
	for i, s := range servers {
		s.Flags = []string{"--config", file, "--name", string(rune('a' + i))}
		require.NoError(t, s.Start(t.Context()))
		t.Cleanup(func() { assert.NoError(t, s.Stop(), "stop the server") })
		worlds = append(worlds, &world{t: t, host: s.Host, server: s})
	}
	return worlds[0], worlds[1]
}

// runProgram runs cmd for the rest of the test.
func runProgram(t *testing.T, cmd *exec.Cmd) *process.Process {
	p, err := process.Start(cmd, filepath.Join(t.TempDir(), "output.log"))
	require.NoError(t, err)
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			t.Logf("the output of %s ends:\n%s", cmd.Args[0], p.Tail())
		}
	})
	return p
}

const sampleShops = `router: [{domains: ["*-shop"], sample: 0.2}]`

// shopReported checks what either shop does. Sampling must have been in force, and have changed no count.
func (w *world) shopReported(domain string, since time.Time) error {
	for analyzer, wanted := range map[string][]string{
		"transaction": {"URL /商品 50 5\n", "SQL items.find 50 0\n", "URL /buy 1 1\n", "System TransactionAggregator"},
		"event":       {"Cart view 50 0\n"},
		"business":    {" orders 3 0\n"},
	} {
		rows, err := w.server.API().Report(analyzer, domain, since)
		var got strings.Builder
		for _, r := range rows {
			fmt.Fprintln(&got, r.Type, r.Name, r.Count, r.Failures)
		}
		if i := slices.IndexFunc(wanted, func(want string) bool { return !strings.Contains(got.String(), want) }); err != nil || i >= 0 {
			return errors.Join(err, fmt.Errorf("the %s report lacks some of %q:\n%s", analyzer, wanted, &got))
		}
	}
	return nil
}

// failedPurchase goes from the report's failed sample to its trace.
func (w *world) failedPurchase(domain string, since time.Time) server.Trace {
	ids, err := w.server.API().FailedSamples(domain, "/buy", since)
	require.NoError(w.t, err)
	require.Len(w.t, ids, 1)
	trace, err := w.server.API().Trace(ids[0])
	require.NoError(w.t, err)
	require.Len(w.t, trace.Trees, 1)
	require.Equal(w.t, []string{"a", "/buy"}, []string{trace.Trees[0].Shard, trace.Trees[0].Nodes[0].Name})
	return trace
}

func TestCATJavaClient(t *testing.T) {
	t.Parallel()
	need.Met(t, "Maven and a JDK", maven.Installed())
	a, b := newShards(t, sampleShops)
	shop, err := catapps.Java(t.TempDir(), a.host)
	require.NoError(t, err)
	since := time.Now()
	runProgram(t, shop)

	b.eventually(func() error { return b.shopReported("java-shop", since) })
	b.eventually(func() error {
		rows, err := b.server.API().Report("transaction", "java-shop", since)
		rows = slices.DeleteFunc(rows, func(r server.Row) bool { return r.Type != "Import" })
		want := []server.Row{{Type: "Import", Name: "file", Count: 1, Failures: 1}, {Type: "Import", Name: "job", Count: 1, Failures: 1}, {Type: "Import", Name: "row", Count: 6000}}
		if err == nil && !slices.Equal(rows, want) {
			return fmt.Errorf("the truncated tree gives %+v, want %+v", rows, want)
		}
		return err
	})
	trace := b.failedPurchase("java-shop", since) // the callee's tree was sent before it
	require.Len(t, trace.Related, 1)
	callee := trace.Related[0]
	require.Equal(t, "java-stock", callee.Domain)
	require.Equal(t, "RemoteCall", trace.Trees[0].Nodes[callee.Caller.Node].Type)
	require.Contains(t, callee.Nodes[1].Data, "java.lang.IllegalStateException: sold out")
	b.eventually(func() error {
		if rows, err := b.server.API().Report("heartbeat", "java-shop", since); len(rows) == 0 {
			return errors.Join(err, errors.New("no heartbeat has come"))
		}
		return nil
	})
}

// holdFallback takes the address that the Python SDK dials when its router call takes over a
// second, so that it reaches no other server. It waits its turn, since another run may hold it.
func holdFallback(t *testing.T) (dialled *atomic.Bool) {
	listen := func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1"+server.CATPort) }
	fallback, err := listen()
	for deadline := time.Now().Add(2 * time.Minute); err != nil && time.Now().Before(deadline); fallback, err = listen() {
		time.Sleep(200 * time.Millisecond)
	}
	need.Met(t, "the SDK's fallback address", err)
	t.Cleanup(func() { fallback.Close() })
	dialled = new(atomic.Bool)
	go func() {
		for conn, err := fallback.Accept(); err == nil; conn, err = fallback.Accept() {
			dialled.Store(true)
			conn.Close()
		}
	}()
	return dialled
}

func TestCATPythonClient(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 || runtime.GOARCH != "amd64" {
		need.Met(t, "root on amd64", errors.New("the SDK's library is built for amd64, and is run in a chroot"))
	}
	need.Met(t, "Python and pip", process.Run(exec.Command("python3", "-m", "pip", "--version")))
	a, b := newShards(t, sampleShops)
	dir := t.TempDir()
	require.NoError(t, catapps.InstallPython(dir, a.host))
	strayed := holdFallback(t)
	since, shop := time.Now(), runProgram(t, catapps.Python(dir))
	b.eventually(func() error {
		if strayed.Load() {
			shop.Kill()
			strayed.Store(false)
			shop = runProgram(t, catapps.Python(dir))
		}
		return b.shopReported("python-shop", since)
	})
	shop.Kill()
	nodes := b.failedPurchase("python-shop", since).Trees[0].Nodes
	require.Contains(t, nodes, struct{ Type, Name, Data string }{"Exception", "SoldOut", "sold out"})
}
