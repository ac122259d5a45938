package node_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/node"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/web/api"
)

func setUp() (env.Env, config.Config) {
	disk := vfs.NewMem()
	disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: 1 << 30})
	e, c := env.System(), config.Default()
	e.FS, c.Ports = disk, config.Ports{}
	return e, c
}

func start(t *testing.T, e env.Env, c config.Config) *node.Node {
	n, err := node.Start(e, c, "1.2.3")
	require.NoError(t, err)
	t.Cleanup(func() { _ = n.Close() }) // one test breaks the disk
	return n
}

func local(addr netip.AddrPort) string {
	return netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), addr.Port()).String()
}

func get(t *testing.T, n *node.Node, path string) (code int, body []byte) {
	response, err := http.Get("http://" + local(n.Addresses().HTTP) + path)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, body
}

func TestEitherHalfRunsAlone(t *testing.T) {
	for _, halves := range []struct{ broker, monitor bool }{{true, true}, {true, false}, {false, true}} {
		e, c := setUp()
		c.Broker.Enabled, c.Monitor.Enabled = halves.broker, halves.monitor
		n := start(t, e, c)
		require.Equal(t, halves.broker, n.Addresses().NameServer.IsValid())
		require.Equal(t, halves.monitor, n.Addresses().CAT.IsValid())

		code, _ := get(t, n, "/readyz")
		require.Equal(t, http.StatusOK, code)
		_, metrics := get(t, n, "/metrics")
		require.Equal(t, halves.broker, strings.Contains(string(metrics), "millrace_broker_"))
		_, body := get(t, n, "/api/v1/status")
		var status api.Status
		require.NoError(t, json.Unmarshal(body, &status))
		require.Equal(t, []string{"n0", "leader", "n0", "1.2.3"}, []string{status.Name, status.Role, status.Leader, status.Version})
		require.Equal(t, halves.broker, status.Broker != nil)
		require.Equal(t, halves.monitor, status.Monitor != nil)
		require.NoError(t, n.Close())
	}
}

func TestBeyondLoopbackOnlyNamedReportsAreOpen(t *testing.T) {
	e, c := setUp()
	c.Listen, c.Access.Anonymous.Reports = "0.0.0.0", []string{"shop"}
	n := start(t, e, c)
	for domain, want := range map[string]int{"shop": http.StatusOK, "bank": http.StatusUnauthorized} {
		code, _ := get(t, n, "/api/v1/reports/transaction?domain="+domain)
		require.Equal(t, want, code, domain)
	}
}

func TestADataDirectoryTakesOneServer(t *testing.T) {
	e, c := setUp()
	first := start(t, e, c)
	_, err := node.Start(e, c, "")
	require.ErrorContains(t, err, "is another server using it?")
	require.NoError(t, first.Close())
	start(t, e, c)
}

func TestAFailedStartHoldsNothing(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	e, c := setUp()
	for _, port := range []*uint16{&c.Ports.NameServer, &c.Ports.Broker, &c.Ports.VIP, &c.Ports.QMQ, &c.Ports.CAT, &c.Ports.HTTP} {
		*port = netip.MustParseAddrPort(taken.Addr().String()).Port()
		_, err := node.Start(e, c, "")
		require.ErrorIs(t, err, syscall.EADDRINUSE)
		require.ErrorContains(t, err, taken.Addr().String())
		*port = 0
	}
	start(t, e, c)
}

func TestAFailedDiskStopsTheNode(t *testing.T) {
	e, c := setUp()
	var broken atomic.Bool
	e.FS = errorfs.Wrap(e.FS, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if broken.Load() && op.Kind == errorfs.OpFileSyncData && strings.HasSuffix(op.Path, ".wal") {
			return errors.New("the disk is gone")
		}
		return nil
	}))
	n := start(t, e, c)
	peer, err := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{}).Dial(t.Context(), new(net.Dialer).DialContext, local(n.Addresses().Broker))
	require.NoError(t, err)
	defer peer.Close("test")

	broken.Store(true)
	beat := wire.Heartbeat{ClientID: "c", Consumers: []wire.ConsumerData{{Group: "g"}}}
	require.NoError(t, peer.CallOneWay(&remoting.Command{Code: wire.HeartBeat, Body: beat.Encode()}))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	require.ErrorContains(t, n.Wait(ctx.Done()), "the disk is gone")
}
