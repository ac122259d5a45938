package relay

import (
	"context"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/transport/transporttest"
)

// Each client of a follower needs a second descriptor, long after its port has taken it.
func TestStreamsLeaveDescriptorsForFiles(t *testing.T) {
	const limit, child = 64, "MILLRACE_TEST_FEW_DESCRIPTORS"
	if os.Getenv(child) == "" { // the limit is the whole process's
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), child+"=1")
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return
	}
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: limit}))
	var clients []transport.Conn
	for range limit * 3 / 4 {
		socket, _ := net.Pipe()
		transport.Attach(socket, func(c transport.Conn) sessionFunc {
			clients = append(clients, c)
			return nil
		})
	}
	leader, err := peer.Listen(netip.MustParseAddrPort("127.0.0.1:0"), peer.Options{})
	require.NoError(t, err)
	defer leader.Close()
	r := New(env.Env{Clock: clockwork.NewRealClock()}, Options{Name: "echo", Protocol: echo{}, Client: peer.NewClient(peer.Options{})})
	var dialled atomic.Bool
	r.stream.Handle(leader, func(context.Context, Origin) (func(net.Conn), error) {
		dialled.Store(true)
		return func(net.Conn) {}, nil
	})
	go func() { _ = leader.Serve() }()
	r.Follow(peer.Member{ID: 1, Address: "127.0.0.1:" + strconv.Itoa(int(leader.Port()))})
	conn := transporttest.NewConn()
	require.NoError(t, conn.Deliver(r.Open(conn), ask(Call, 1)))
	require.Never(t, dialled.Load, 200*time.Millisecond, time.Millisecond)
	clients[0].Close(transport.ReasonPeer)
	require.Eventually(t, dialled.Load, time.Minute, time.Millisecond)
}
