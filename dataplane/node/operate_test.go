package node_test

import (
	"io"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/operate"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

func TestTheOperatorsCalls(t *testing.T) {
	e, c := setUp()
	n := start(t, e, c)
	peers := peer.NewClient(peer.Options{})
	defer peers.Close()
	server := operate.Client{Peers: peers, Address: local(n.Addresses().Peer)}

	health, err := server.Health(t.Context())
	require.NoError(t, err)
	require.False(t, health.Broker.Filling)
	require.Equal(t, c.Monitor.Period, health.Monitor.Period)
	require.Contains(t, []time.Duration{time.Hour, 2 * time.Hour}, health.Monitor.PeriodStart.Sub(health.Monitor.SealedStart))

	for _, step := range []struct{ put, want operate.Topic }{
		{operate.Topic{Name: "t", Queues: 8, RetryLimit: 3}, operate.Topic{Name: "t", Queues: 8, RetryLimit: 3}},
		{operate.Topic{Name: "t", Pin: []string{"millrace"}}, operate.Topic{Name: "t", Queues: 8, Pin: []string{"millrace"}}},
		{operate.Topic{Name: "t", Queues: 2}, operate.Topic{Name: "t", Queues: 2}},
	} {
		got, err := server.PutTopic(t.Context(), step.put)
		require.NoError(t, err)
		require.Equal(t, step.want, got)
	}
	for range 2 {
		require.NoError(t, server.DeleteTopic(t.Context(), "t"))
	}
	code, _ := get(t, n, "/api/v1/topics/t")
	require.Equal(t, http.StatusNotFound, code)
}

func TestOutsideClientsGetOutsideAddresses(t *testing.T) {
	for _, anonymous := range []bool{false, true} {
		e, c := setUp()
		c.Access.Anonymous.Topics = []string{"public"}
		c.External = config.External{Enabled: true, Anonymous: anonymous}
		n := start(t, e, c)
		c.External.Address = config.ExternalAddress{Host: "192.0.2.7", Broker: 31000, QMQ: 31001, CAT: 31002, HTTP: 31003}
		require.NoError(t, n.Reload(c))
		ports := n.Addresses()

		route := func(port netip.AddrPort) string {
			conn, err := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{}).Dial(t.Context(), dialer{}.dial, local(port))
			require.NoError(t, err)
			defer conn.Close("test")
			reply, err := conn.Call(t.Context(), &remoting.Command{Code: 105, Fields: remoting.Fields{remoting.String("topic", wire.AutoCreateTopic)}}, time.Minute)
			require.NoError(t, err)
			return string(reply.Body)
		}
		require.Contains(t, route(ports.ExternalBroker), "192.0.2.7:31000")
		require.Contains(t, route(ports.NameServer), local(ports.Broker))
		send := dialer{}.rocketMQ(ports.ExternalBroker, wire.SendMessageV2, "b=$ c=TBW102 d=1 e=0 f=0 g=1 h=0")
		require.Equal(t, anonymous, send(t, "", "public"))
		require.False(t, send(t, "", "private"))

		discover := func(path string) string {
			response, err := http.Get("http://" + local(ports.ExternalHTTP) + path)
			require.NoError(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			return string(body)
		}
		require.Contains(t, discover("/cat/s/router?domain=shop"), "192.0.2.7:31002")
		require.Contains(t, discover("/metrics"), "404")
		if require.Equal(t, anonymous, ports.ExternalQMQ.IsValid()); anonymous {
			require.Equal(t, "192.0.2.7:31001", discover("/meta/address"))
			require.True(t, dialer{}.qmqSend(ports.ExternalQMQ)(t, "", "public"))
			require.False(t, dialer{}.qmqSend(ports.ExternalQMQ)(t, "", "private"))
		}
	}
}
