package rocketmq_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// exposed listens beyond loopback. The tests still dial loopback, which must prove nothing.
func exposed(topics ...string) func(*config.Config) {
	return func(c *config.Config) { c.Listen, c.Access.Anonymous.Topics = "0.0.0.0", topics }
}

func requestsOn(topic string, locator int64) []request {
	return []request{
		send(topic, "x"), batch(topic, wire.BatchItem{Body: []byte("x")}), pull(topic, 0), pull(topic, 0).as(wire.LitePullMessage),
		commit(topic, 1), onQueue(wire.QueryConsumerOffset, topic), onQueue(wire.GetMinOffset, topic), onQueue(wire.GetMaxOffset, topic),
		onQueue(wire.SearchOffsetByTimestamp, topic).with(fields{"timestamp": 0}), heartbeat("a", pushConsumer(topic, "")), sendBack(locator),
	}
}

func TestBeyondLoopbackAllButRoutesIsClosed(t *testing.T) {
	s := newServer(t)
	s.dial().ok(send("t", "a"))
	for setting, change := range map[string]func(*config.Config){
		"access.anonymous.topics": func(c *config.Config) { c.Listen, c.Access = "0.0.0.0", config.Access{} },
		"access.anonymous.networks": func(c *config.Config) {
			exposed("*")(c)
			c.Access.Anonymous.Networks = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
		},
	} {
		s.restart(change)
		ports := s.node.Addresses()
		for _, port := range []netip.AddrPort{ports.NameServer, ports.Broker, ports.VIP} {
			c := s.dialPort(port)
			for _, r := range append(append(requestsOn("t", 1), requestsOn("%RETRY%g", 1)...),
				onQueue(wire.GetConsumerListByGroup, ""), onQueue(wire.UnregisterClient, "")) {
				require.Contains(t, string(c.expect(wire.NoPermission, r).Remark), setting)
			}
			require.Equal(t, s.brokerAddr().String(), c.route("t").Brokers[0].Addrs[0])
		}
	}
}

func TestOnlyNamedTopicsAreOpen(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	c.ok(send("open-1", "a"))
	c.ok(send("secret", "b"))
	open, secret := c.record("open-1", 0).Locator, c.record("secret", 0).Locator
	c.ok(sendBack(secret).with(fields{"delayLevel": -1}))
	dead := c.record("%DLQ%g", 0).Locator

	s.restart(exposed("open-*"))
	c = s.dial()
	for _, r := range requestsOn("open-1", open) {
		c.ok(r)
	}
	for _, r := range append(requestsOn("secret", secret), requestsOn("%DLQ%g", dead)...) {
		c.expect(wire.NoPermission, r)
	}
	require.NotContains(t, string(c.call(sendBack(secret)).Remark), "secret", "guessing positions must not list the topics")

	copied := s.arrival(c, "%RETRY%g", 0)
	require.EqualValues(t, "a", copied.Body)
	c.ok(sendBack(copied.Locator))
	c.ok(send("%RETRY%g", "own copy", "RETRY_TOPIC", "open-1"))
}

func TestARetryTopicIsNoWayIntoAClosedTopic(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	c.ok(send("secret", "private"))
	c.ok(sendBack(c.record("secret", 0).Locator))
	copied := s.arrival(c, "%RETRY%g", 0)

	s.restart(exposed("open"))
	c = s.dial()
	for name, r := range map[string]request{
		"reading a copy":     pull("%RETRY%g", 0),
		"taking a copy over": sendBack(copied.Locator).with(fields{"group": "mine"}),
		// A consumer shows a copy to its application under the name in RETRY_TOPIC.
		"sending a copy":       send("%RETRY%g", "forged", "RETRY_TOPIC", "secret"),
		"sending two names":    send("%RETRY%g", "forged", "RETRY_TOPIC", "open", "RETRY_TOPIC", "secret"),
		"sending no name":      send("%RETRY%g", "forged"),
		"a QMQ group's copies": commit("%RETRY%workers@secret", 0).with(fields{"consumerGroup": "mine"}),
	} {
		t.Run(name, func(t *testing.T) {
			reply := c.call(r)
			require.Equal(t, wire.NoPermission, reply.Result())
			require.Empty(t, reply.Body)
		})
	}

	s.restart(exposed("secret"))
	s.dial().expect(remoting.Success, pull("%RETRY%g", 0))
}

func TestAProducerCannotChooseTheTopicOfARetry(t *testing.T) {
	s := newServer(t, exposed("open"))
	c := s.dial()
	c.ok(send("open", "forged", "RETRY_TOPIC", "secret"))
	c.ok(sendBack(c.record("open", 0).Locator))
	require.NotContains(t, string(s.arrival(c, "%RETRY%g", 0).Properties), "secret")
}
