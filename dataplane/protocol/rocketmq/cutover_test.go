package rocketmq_test

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/transport"
)

// oldCluster is one port that answers as RocketMQ's name server and as its broker "old", in Java's JSON.
type oldCluster struct {
	address string

	mu         sync.Mutex
	surveys    int
	registered map[string]wire.TopicConfig
}

var oldBodies = map[remoting.Code]string{
	wire.GetBrokerClusterInfo: `{"brokerAddrTable":{"old":{"brokerAddrs":{0:"ADDRESS"},"brokerName":"old","cluster":"DefaultCluster"}}}`,
	wire.GetAllTopicConfig: `{"topicConfigTable":{"t":{"readQueueNums":3,"writeQueueNums":3,"perm":6},"listed":{"readQueueNums":1,"writeQueueNums":1,"perm":6},` +
		`"fifo":{"readQueueNums":1,"writeQueueNums":1,"perm":6,"attributes":{"message.type":"FIFO"}},"old":{"readQueueNums":1,"writeQueueNums":1,"perm":7},` +
		`"huge":{"readQueueNums":5000,"writeQueueNums":1,"perm":6},"SCHEDULE_TOPIC_XXXX":{"readQueueNums":18,"writeQueueNums":18,"perm":6}}}`,
	wire.GetAllSubscriptionGroupConfig: `{"subscriptionGroupTable":{"g":{"groupName":"g","retryMaxTimes":3},"TOOLS_CONSUMER":{"groupName":"TOOLS_CONSUMER"}}}`,
	wire.GetAllConsumerOffset:          `{"offsetTable":{"t@g":{0:7,1:9},"t@TOOLS_CONSUMER":{0:1},"t@deleted":{0:1}}}`,
	wire.GetConsumerListByGroup:        `{"consumerIdList":["there"]}`,
}

func startOldCluster(t *testing.T) *oldCluster {
	old := &oldCluster{}
	endpoint := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{})
	endpoint.HandleDefault(func(p *remoting.Peer[struct{}], request *remoting.Command) (err error) {
		if !new(wire.Verifier).Verify(request, "old secret") {
			return remoting.Errorf(wire.NoPermission, "bad signature")
		}
		old.mu.Lock()
		defer old.mu.Unlock()
		switch request.Code {
		case wire.GetBrokerClusterInfo:
			old.surveys++
		case wire.RegisterBroker:
			var body wire.Registration
			body, err = wire.Decode[wire.Registration](request.Body)
			old.registered = body.Topics.Topics
		}
		p.Reply(request.Ticket(), []byte(strings.ReplaceAll(oldBodies[request.Code], "ADDRESS", p.LocalAddr().String())))
		return err
	})
	listener, err := transport.Listen(env.System(), transport.Options{
		Name: "old", Addrs: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:0")}, MaxFrameBytes: remoting.MaxFrameBytes, IdleTimeout: patience,
	}, endpoint)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, listener.Close()) })
	old.address = listener.Addrs()[0].String()
	return old
}

func (old *oldCluster) join(c *config.Config) {
	c.Broker.Cutover = config.Cutover{NameServers: []string{old.address}, Key: "admin", Secret: "old secret", OrderedTopics: []string{"list*"}}
}

func (old *oldCluster) state() (topics map[string]wire.TopicConfig, surveys int) {
	old.mu.Lock()
	defer old.mu.Unlock()
	return old.registered, old.surveys
}

func TestCutoverImportsAndRegisters(t *testing.T) {
	old := startOldCluster(t)
	s := newServer(t, old.join)
	c := s.dial()
	var topics map[string]wire.TopicConfig
	await := func(topic string, perm wire.Perm) {
		s.runUntil(100*time.Millisecond, func() bool { topics, _ = old.state(); return topics[topic].Perm == perm })
	}
	await("t", 6)
	await("fifo", 4)
	await("listed", 4)
	require.Equal(t, 3, topics["t"].WriteQueues)
	// The old cluster makes no topic on a first send, so there is no TBW102.
	require.Equal(t, []string{"DefaultCluster", "DefaultCluster_REPLY_TOPIC", "fifo", "listed", "millrace", "t"}, slices.Sorted(maps.Keys(topics)))

	require.Equal(t, `{"groupList":["g"]}`, c.text(toolRequest(wire.QueryTopicConsumeByWho, "t")))
	require.Contains(t, c.text(toolRequest(wire.GetSubscriptionGroupConfig, "")), `"retryMaxTimes":3`)
	c.ok(heartbeat("here", pushConsumer("t", "")))
	require.Equal(t, `{"consumerIdList":["here","there"]}`, c.text(toolRequest(wire.GetConsumerListByGroup, "")))

	// What an administrator does here stands against later imports.
	c.ok(putTopic("fifo", 1, 6))
	c.ok(toolRequest(wire.DeleteTopicInBroker, "listed"))
	s.restart()
	_, before := old.state()
	s.runUntil(time.Second, func() bool { _, surveys := old.state(); return surveys > before+10 })
	await("fifo", 6)
	require.NotContains(t, topics, "listed")

	s.dial().ok(setPermission("4"))
	await("t", 4)
}

func TestCutoverNeverTakesAnotherBrokersName(t *testing.T) {
	old := startOldCluster(t)
	s := newServer(t, old.join, func(c *config.Config) { c.Broker.Name = "old" })
	s.runUntil(time.Second, func() bool { _, surveys := old.state(); return surveys > 5 })
	topics, _ := old.state()
	require.Nil(t, topics)
}
