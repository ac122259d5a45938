package qmq_test

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

func TestDiscovery(t *testing.T) {
	s := newServer(t, exposed)
	_, address := s.http("GET", "/meta/address")
	require.Equal(t, s.address(), address)

	s.restart(func(c *config.Config) { c.Advertise = "mq.example" })
	_, address = s.http("GET", "/meta/address")
	require.Equal(t, fmt.Sprint("mq.example:", s.node.Addresses().QMQ.Port()), address)
	route := s.dial().register(wire.Register{Consumer: wire.Consumer{Subject: "%RETRY%a b%g"}, Role: wire.RoleDelayProducer})
	require.Equal(t, "%RETRY%a b%g", route.Subject)
	require.Equal(t, wire.RoleDelayProducer, route.Role)
	require.Equal(t, []wire.Broker{{Name: "millrace", Address: address, Access: wire.ReadWrite}}, route.Brokers)
}

// groupOfThree returns a function that starts a member.
func groupOfThree(t *testing.T) func(int) *server {
	peers := map[string]string{}
	var reserved []net.Listener
	for i := range 3 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { l.Close() })
		reserved, peers[fmt.Sprint("n", i)] = append(reserved, l), l.Addr().String()
	}
	return func(i int) *server {
		require.NoError(t, reserved[i].Close())
		return startServer(t, clockwork.NewRealClock(), func(c *config.Config) {
			c.Name, c.Peers, c.Ports.Peer = fmt.Sprint("n", i), peers, uint16(reserved[i].Addr().(*net.TCPAddr).Port)
		})
	}
}

func TestAnyMemberServes(t *testing.T) {
	t.Parallel()
	start := groupOfThree(t)
	members := []*server{start(0)}
	// Requests that all have the opaque 0 are each answered, even by a member that gives up on finding a leader.
	early := members[0].dial()
	for _, subject := range []string{"a", "b"} {
		early.post(wire.CodeRegister, (&wire.Register{Consumer: wire.Consumer{Subject: subject}, Role: wire.RoleProducer}).Append(nil))
	}
	for _, subject := range []string{"a", "b"} {
		r := early.await(0)
		route, err := wire.DecodeRoute(r.body, wire.Version9)
		require.NoError(t, err)
		require.Equal(t, wire.Success, r.Code)
		require.Equal(t, subject, route.Subject)
		require.Equal(t, members[0].address(), route.Brokers[0].Address)
	}

	members = append(members, start(1), start(2))
	leader := -1
	require.Eventually(t, func() bool {
		leader = slices.IndexFunc(members, func(s *server) bool {
			_, status := s.http("GET", "/api/v1/status")
			return strings.Contains(status, `"role":"leader"`)
		})
		return leader >= 0 && !slices.ContainsFunc(members, func(s *server) bool {
			ready, _ := s.http("GET", "/readyz")
			return ready != http.StatusOK
		})
	}, patience, 20*time.Millisecond)
	first, second := members[(leader+1)%3], members[(leader+2)%3]
	c, p := first.consumer("s", "g", "c"), second.dial()
	require.Equal(t, first.address(), c.refresh().Brokers[0].Address)
	p.send(message("s", "a"))
	require.Equal(t, []string{"a"}, ids(c.pull()))
	// More than a RocketMQ frame holds.
	large := message("large", "m", slices.Repeat([]string{"k=" + strings.Repeat("x", 30_000)}, 20)...)
	p.send(slices.Repeat([]wire.Message{large}, 30)...)
	status, body := second.http("PUT", "/api/v1/qmq/offline?subject=s&group=off")
	require.Equal(t, http.StatusNoContent, status, body)

	members[leader].stop()
	p.send(message("s", "b"))
	require.Equal(t, []string{"b"}, ids(c.next(0)))
	require.Equal(t, wire.Success, c.ack(0, 1))
	require.True(t, first.consumer("s", "off", "c").refresh().Offline)
}

func TestRoutesCoverTheCluster(t *testing.T) {
	t.Parallel()
	a := startServer(t, clockwork.NewRealClock(), func(c *config.Config) { c.Broker.Name = "a" })
	peerPort := a.node.Addresses().Peer.String()
	b := startServer(t, clockwork.NewRealClock(), func(c *config.Config) { c.Broker.Name, c.Broker.Join = "b", []string{peerPort} })
	meta := b.dial()
	expect := func(subject string, want ...wire.Broker) {
		t.Helper()
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.Equal(t, want, meta.register(wire.Register{Consumer: wire.Consumer{Subject: subject}, Role: wire.RoleProducer}).Brokers)
		}, patience, 20*time.Millisecond)
	}
	inA, inB := wire.Broker{Name: "a", Address: a.address(), Access: wire.ReadWrite}, wire.Broker{Name: "b", Address: b.address(), Access: wire.ReadWrite}
	expect("a.b", inA, inB)

	status, body := a.http("PUT", "/api/v1/qmq/offline?subject=a.b&group=g")
	require.Equal(t, http.StatusNoContent, status, body)
	c := b.consumer("a.b", "g", "c")
	require.Eventually(t, func() bool { return c.refresh().Offline }, patience, 20*time.Millisecond)

	peers := peer.NewClient(peer.Options{})
	defer peers.Close()
	_, err := admin.CallPin.Do(t.Context(), peers, peerPort, admin.Pin{Topic: "pinned.one", Groups: []string{"a"}})
	require.NoError(t, err)
	expect("pinned.one", inA)
	require.Equal(t, wire.NotStored, meta.results(meta.encode(message("pinned.one", "m")))[0].Verdict)

	_, err = admin.CallDrain.Do(t.Context(), peers, peerPort, "b")
	require.NoError(t, err)
	inB.Access = wire.ReadOnly
	expect("a.b", inA, inB)
	require.Equal(t, wire.NotStored, meta.results(meta.encode(message("a.b", "m")))[0].Verdict)
	meta.send(message("%RETRY%a.b%g", "m"))
}
