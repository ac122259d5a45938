package rocketmq_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func (c *conn) sendTagged(topic string, tags ...string) {
	for _, tag := range tags {
		c.ok(send(topic, tag, "TAGS", tag))
	}
}

func filtered(offset int, expression string) request {
	return pull("t", offset).with(fields{"sysFlag": wire.PullSubscription, "subscription": expression})
}

func TestPullResults(t *testing.T) {
	c := newServer(t).dial()
	c.sendTagged("t", "a", "订单", "c")
	all := []string{"a", "订单", "c"}
	for _, want := range []struct {
		request request
		result  remoting.Result
		next    string
		bodies  []string
	}{
		{pull("t", 0), remoting.Success, "3", all},
		{pull("t", 0).as(wire.LitePullMessage), remoting.Success, "3", all},
		{pull("t", 1).with(fields{"maxMsgNums": 1}), remoting.Success, "2", all[1:2]},
		{pull("t", 0).with(fields{"maxMsgBytes": 1}), remoting.Success, "1", all[:1]},
		{filtered(0, " * "), remoting.Success, "3", all},
		{filtered(0, ""), remoting.Success, "3", all},
		{filtered(0, " 订单 ||a||"), remoting.Success, "3", all[:2]},
		{filtered(0, "A"), wire.PullRetryImmediately, "3", nil},
		{pull("t", 3), wire.PullNotFound, "3", nil},
		{longPull("t", 4), wire.PullOffsetMoved, "3", nil},
		{longPull("t", -1), wire.PullOffsetMoved, "0", nil},
	} {
		reply := c.expect(want.result, want.request)
		require.Equal(t, want.bodies, bodies(t, reply))
		for key, value := range map[string]string{"nextBeginOffset": want.next, "minOffset": "0", "maxOffset": "3", "suggestWhichBrokerId": "0"} {
			require.Equal(t, value, field(reply, key), "%s of %v", key, want.request.fields)
		}
	}
	c.expect(wire.InvalidParameter, pull("t", 0).with(fields{"queueId": 4}))
	c.expect(wire.InvalidParameter, pull("t", 0).with(fields{"consumerGroup": "g@client"}))
	c.expect(wire.SubscriptionParseFailed, filtered(0, "a >").with(fields{"expressionType": "SQL92"}))
	c.expect(wire.SubscriptionParseFailed, filtered(0, strings.Repeat("a||", 6000)))
}

// park has a later pull answered first, which shows that the connection is not blocked.
func (c *conn) park(topic string, offset int) <-chan *remoting.Command {
	replies := c.start(longPull(topic, offset))
	c.expect(wire.PullNotFound, pull(topic, offset))
	require.Empty(c.t, replies)
	return replies
}

func TestAParkedPullIsAlwaysAnswered(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	c.ok(send("t", "a"))

	parked := c.park("t", 1)
	c.ok(send("t", "b"))
	require.Equal(t, []string{"b"}, bodies(t, receive(t, parked)))

	parked = c.park("t", 2)
	s.clock.Advance(15 * time.Second)
	require.Equal(t, wire.PullNotFound, receive(t, parked).Result())

	parked = c.park("t", 2)
	s.stop()
	reply := receive(t, parked)
	require.NotNil(t, reply)
	require.Equal(t, wire.ServiceNotAvailable, reply.Result())
}

func TestEachMemberHasItsOwnSubscription(t *testing.T) {
	s := newServer(t)
	forA, forB, elsewhere := s.dial(), s.dial(), s.dial()
	forA.sendTagged("t", "a", "b")
	forA.ok(heartbeat("1", pushConsumer("t", "a")))
	forB.ok(heartbeat("2", pushConsumer("t", "b")))
	elsewhere.ok(heartbeat("3", pushConsumer("other", "")))
	require.Equal(t, []string{"a"}, forA.read(pull("t", 0)))
	require.Equal(t, []string{"b"}, forB.read(pull("t", 0).with(fields{"subVersion": int64(1) << 62})))

	s.restart()
	require.Equal(t, []string{"a", "b"}, s.dial().read(pull("t", 0)), "before its heartbeat, a member misses nothing")
}

// Go's pulls say TAG whatever the subscription is, and it cannot check SQL itself.
func TestAnSQLSubscriptionIsNotServedUnfiltered(t *testing.T) {
	s := newServer(t)
	c, consumer := s.dial(), pushConsumer("t", "price > 1")
	consumer.Subscriptions[0].ExpressionType = wire.ExpressionSQL
	c.ok(send("t", "cheap", "price", "1"))
	c.ok(send("t", "dear", "price", "2"))
	c.expect(wire.SubscriptionNotExist, pull("t", 0).with(fields{"expressionType": "SQL92"}))
	c.ok(heartbeat("1", consumer))
	require.Equal(t, []string{"dear"}, c.read(pull("t", 0).with(fields{"expressionType": "TAG"})))
	s.restart()
	require.Equal(t, []string{"dear"}, s.dial().read(pull("t", 0).with(fields{"expressionType": "TAG"})))
}
