package cat_test

import (
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/shard"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/web"
	"github.com/millrace/millrace/dataplane/web/api"
)

// server is the whole monitoring half, on real sockets and with a stopped clock.
type server struct {
	monitor           *monitor.Monitor
	ingest            *transport.Server
	catAddr, httpAddr netip.AddrPort
}

func startServer(t *testing.T, now time.Time, advertise string) *server {
	return startServerIn(t, env.Env{Clock: clockwork.NewFakeClockAt(now), FS: vfs.NewMem()}, "data", 4<<20, advertise)
}

func startServerIn(t testing.TB, e env.Env, dir string, maxBytes int64, advertise string) *server {
	defaults := config.Default().Monitor
	m, err := monitor.Open(e, dir, monitor.Options{Decode: cat.Decode, Period: defaults.Period, Retention: defaults.Retention, MaxBytes: maxBytes})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })

	anyPort := netip.MustParseAddrPort("127.0.0.1:0")
	ingest, err := cat.Listen(e, anyPort, m)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, ingest.Close()) })

	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(anyPort))
	require.NoError(t, err)
	s := &server{monitor: m, ingest: ingest, catAddr: ingest.Addrs()[0], httpAddr: netip.MustParseAddrPort(listener.Addr().String())}
	router := cat.NewRouter(cat.RouterOptions{Advertise: advertise, CATPort: s.catAddr.Port(), HTTPPort: s.httpAddr.Port()})
	httpServer := web.New(e, web.Options{
		Monitor:   m,
		Trace:     shard.NewSet(e, shard.Options{Monitor: m}).Trace,
		Policy:    access.NewPolicy(anyPort.Addr(), config.Access{}),
		Discovery: map[string]http.Handler{cat.RouterPrefix: router},
	})
	served := make(chan error)
	go func() { served <- httpServer.Serve(cat.RepairRequests(listener)) }()
	t.Cleanup(func() {
		require.NoError(t, httpServer.Close())
		require.NoError(t, <-served)
	})
	return s
}

func dial(t testing.TB, addr netip.AddrPort) *net.TCPConn {
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(addr))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(2*time.Minute)))
	return conn
}

func (s *server) awaitTrees(t testing.TB, counted uint64, refused map[string]uint64) {
	if refused == nil {
		refused = map[string]uint64{}
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, api.Trees{Counted: counted, Refused: refused}, s.monitor.Status().Trees)
	}, time.Minute, 5*time.Millisecond)
}

func (s *server) report(t *testing.T, analyzer, domain string) (report api.Report) {
	response, err := http.Get("http://" + s.httpAddr.String() + "/api/v1/reports/" + analyzer + "?domain=" + domain)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
	require.NoError(t, json.NewDecoder(response.Body).Decode(&report))
	return report
}
