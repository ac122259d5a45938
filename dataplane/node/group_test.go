package node_test

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client/clienttest"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

func fetch(t *testing.T, s *clienttest.Server, path string) (int, []byte) {
	response, err := http.Get("http://" + s.HTTP + path)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, body
}

func statusOf(t *testing.T, s *clienttest.Server) (status api.Status) {
	_, body := fetch(t, s, "/api/v1/status")
	require.NoError(t, json.Unmarshal(body, &status))
	return status
}

func until(t *testing.T, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting")
	}
}

// leaderOf waits until every member knows the same leader, and that all are current.
func leaderOf(t *testing.T, group []*clienttest.Server) (leader int) {
	until(t, func() bool {
		leaders, current := map[string]bool{}, 0
		for i, s := range group {
			status := statusOf(t, s)
			if leaders[status.Leader] = true; status.Role == "leader" {
				leader = i
			}
			for _, m := range status.Broker.Members {
				if m.State == "current" && m.Lag != nil && status.Ready {
					current++
				}
			}
		}
		return len(leaders) == 1 && current == len(group)*len(group)
	})
	return leader
}

// sender keeps sends under way on one connection, as synchronous producers would.
type sender struct {
	conn      *remoting.Peer[struct{}]
	confirmed atomic.Int64
	done      sync.WaitGroup
}

func startSender(t *testing.T, s *clienttest.Server, stop *atomic.Bool) *sender {
	conn, err := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{}).Dial(t.Context(), new(net.Dialer).DialContext, s.NameServer)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close("test") })
	send := &remoting.Command{Code: wire.SendMessageV2, Body: []byte("x"), Fields: remoting.Fields{
		remoting.String("b", "t"), remoting.String("c", wire.AutoCreateTopic), remoting.Int("d", 1), remoting.Int("e", 0),
		remoting.Int("f", 0), remoting.Int("g", 1), remoting.Int("h", 0),
	}}
	p := &sender{conn: conn}
	for range 4 {
		p.done.Go(func() {
			for !stop.Load() {
				reply, err := conn.Call(t.Context(), send, time.Minute)
				if err != nil {
					return
				}
				if reply.Err() == nil {
					p.confirmed.Add(1)
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	return p
}

func awaitProgress(t *testing.T, senders []*sender) {
	for _, p := range senders {
		before := p.confirmed.Load()
		until(t, func() bool { return p.confirmed.Load() > before+20 })
	}
}

func TestConnectionsOutliveLeadersAndAStopHandsOver(t *testing.T) {
	t.Parallel()
	group := clienttest.StartGroup(t, 3)
	leader := leaderOf(t, group)
	var stop atomic.Bool
	var senders []*sender
	for _, s := range group {
		senders = append(senders, startSender(t, s, &stop))
	}
	peers := peer.NewClient(peer.Options{})
	defer peers.Close()
	for range group {
		awaitProgress(t, senders)
		next := (leader + 1) % len(group)
		until(t, func() bool {
			for _, s := range group {
				_ = peers.Peer(s.Peer).HandOver(t.Context(), "n"+strconv.Itoa(next)) // all but the leader refuse
			}
			return statusOf(t, group[next]).Role == "leader"
		})
		leader = leaderOf(t, group)
	}
	_, metrics := fetch(t, group[leader], "/metrics")
	require.Contains(t, string(metrics), "millrace_raft_voters 3\n")

	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		group[leader].Stop()
	}()
	until(t, func() bool {
		code, _ := fetch(t, group[leader], "/readyz")
		return code == http.StatusServiceUnavailable
	})
	<-stopped
	<-senders[leader].conn.Done()
	awaitProgress(t, []*sender{senders[(leader+1)%3], senders[(leader+2)%3]})
	group[leader].Resume()

	stop.Store(true)
	var confirmed int64
	for _, p := range senders {
		p.done.Wait()
		confirmed += p.confirmed.Load()
	}
	leader = leaderOf(t, group)
	stored := statusOf(t, group[leader]).Broker.Messages
	t.Logf("%d confirmed, %d stored", confirmed, stored)
	require.GreaterOrEqual(t, stored, confirmed)
}

func TestAMemberWithoutAMajorityGoesUnready(t *testing.T) {
	t.Parallel()
	group := clienttest.StartGroup(t, 2)
	leaderOf(t, group)
	sending := startSender(t, group[0], new(atomic.Bool))
	awaitProgress(t, []*sender{sending})
	group[1].Stop()
	<-sending.conn.Done()
	code, _ := fetch(t, group[0], "/readyz")
	require.Equal(t, http.StatusServiceUnavailable, code)
	group[1].Resume()
	leaderOf(t, group)
}
