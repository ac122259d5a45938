package rocketmq_test

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// toolRequest is a tool's request about group g and a topic.
func toolRequest(code remoting.Code, topic string) request {
	return request{code: code, fields: fields{"topic": topic, "group": "g", "consumerGroup": "g", "groupName": "g"}}
}

func putTopic(topic string, queues, perm int) request {
	return toolRequest(wire.UpdateAndCreateTopic, topic).with(fields{"readQueueNums": queues, "writeQueueNums": queues, "perm": perm})
}

func putGroup(config string) request {
	return request{code: wire.UpdateAndCreateSubscriptionGroup, body: []byte(config)}
}

func setPermission(perm string) request {
	return request{code: wire.UpdateBrokerConfig, body: []byte("brokerPermission=" + perm + "\n")}
}

func (c *conn) text(r request) string {
	c.t.Helper()
	return string(c.ok(r).Body)
}

// dialWith is for a client that answers the server's calls.
func (s *server) dialWith(endpoint *remoting.Endpoint[struct{}]) *conn {
	p, err := endpoint.Dial(s.t.Context(), new(net.Dialer).DialContext, s.brokerAddr().String())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { p.Close("test") })
	return &conn{Peer: p, t: s.t}
}

func TestBadAdminRequestsChangeNothing(t *testing.T) {
	c := newServer(t).dial()
	for remark, r := range map[string]request{
		"must be 1 to 127":           putTopic("a b", 4, 6),
		"the broker's own":           putTopic(wire.AutoCreateTopic, 4, 6),
		"1 to 1024 queues":           putTopic("t", 1025, 6),
		"must have 1 to":             putTopic("t", 0, 6),
		"perm is 8":                  putTopic("t", 4, 8),
		"+key=value":                 putTopic("t", 4, 6).with(fields{"attributes": "a=b"}),
		"the limit is 4096":          putTopic("t", 4, 6).with(fields{"attributes": "+a=" + strings.Repeat("b", 4096)}),
		`"perm" is missing`:          putTopic("t", 4, 6).with(fields{"perm": nil}),
		"cannot be changed":          toolRequest(wire.DeleteTopicInBroker, wire.AutoCreateTopic),
		"body is malformed":          putGroup(`{"groupName":`),
		"configuration is malformed": putGroup(`{"groupName":"g","consumeEnable":"perhaps"}`),
		`group "" must be`:           putGroup(`null`),
		"only brokerPermission":      {code: wire.UpdateBrokerConfig, body: []byte("flushDiskType=ASYNC_FLUSH\n")},
	} {
		require.Contains(t, string(c.expect(wire.InvalidParameter, r).Remark), remark)
	}
	require.Equal(t, "{}", c.text(request{code: wire.GetAllTopicList}))
	c.expect(remoting.NotSupported, request{code: 9999})
}

func TestTopicsAndGroupsKeepWhatToolsGiveThem(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	c.ok(putTopic("t", 2, 6).with(fields{"attributes": "+a=1,+b=2"}))
	c.ok(putTopic("t", 3, 4).with(fields{"attributes": "-a,+c=3", "order": true}))
	c.ok(putGroup(`{"groupName":"g","retryMaxTimes":1,"consumeBroadcastEnable":false,"consumeTimeoutMinute":7}`))
	value := request{code: wire.PutKVConfig, fields: fields{"namespace": "n", "key": "k", "value": "v"}}
	c.ok(value)
	s.restart()
	c = s.dial()

	require.JSONEq(t, `{"topicName":"t","readQueueNums":3,"writeQueueNums":3,"perm":4,"order":true,"attributes":{"b":"2","c":"3"}}`,
		c.text(toolRequest(wire.GetTopicConfig, "t")))
	require.Contains(t, c.text(route("t")), `"perm":4`)
	c.expect(wire.NoPermission, send("t", "a"))
	require.JSONEq(t, `{"groupName":"g","consumeEnable":true,"retryMaxTimes":1,"consumeBroadcastEnable":false,"consumeTimeoutMinute":7}`,
		c.text(toolRequest(wire.GetSubscriptionGroupConfig, "")))
	require.Equal(t, "v", field(c.ok(value.as(wire.GetKVConfig)), "value"))
	c.ok(value.as(wire.DeleteKVConfig))
	c.expect(wire.QueryNotFound, value.as(wire.GetKVConfig))

	// The group's limit is for a consumer that names none.
	c.ok(send("u", "a").with(fields{"j": 1}))
	c.ok(sendBack(c.record("u", 0).Locator))
	require.Equal(t, []string{"a"}, c.read(pull("%DLQ%g", 0)))
	require.Contains(t, c.text(request{code: wire.ViewBrokerStatsData, fields: fields{"statsName": "SNDBCK_PUT_NUMS", "statsKey": "u@g"}}), `"statsMinute":{"sum":1,`)

	broadcaster := pushConsumer("u", "")
	broadcaster.MessageModel = "BROADCASTING"
	c.ok(heartbeat("c", broadcaster))
	c.expect(wire.NoPermission, pull("u", 0))
}

func TestBrowsingHoldsNothing(t *testing.T) {
	c := newServer(t).dial()
	c.ok(send("t", "a"))
	tool, asTool := pushConsumer("t", ""), fields{"consumerGroup": wire.ToolsGroup}
	tool.Group = wire.ToolsGroup
	c.ok(heartbeat("dashboard", tool))
	require.Equal(t, []string{"a"}, c.read(pull("t", 0).with(asTool).with(fields{"sysFlag": wire.PullCommitOffset})))
	c.ok(commit("t", 0).with(asTool))
	c.ok(send("t", "b")) // after any note of progress
	require.Equal(t, `{"topicList":["t"]}`, c.text(request{code: wire.GetAllTopicList}))
	require.Equal(t, "{}", c.text(toolRequest(wire.QueryTopicConsumeByWho, "t")))
}

func TestAReadOnlyBrokerTakesLateSendsAndSaysWhatIsLeft(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	c.ok(setPermission("4"))
	c.ok(send("t", "a"))
	c.ok(send("t", "b", "DELAY", "18"))
	c.prepare("c")
	s.restart()
	c = s.dial()
	require.Contains(t, c.text(route("t")), `"perm":4`)
	info, err := wire.Decode[wire.KVTable](c.ok(request{code: wire.GetBrokerRuntimeInfo}).Body)
	require.NoError(t, err)
	require.Equal(t, "1 1 1", info.Table["leftUnconsumed"]+" "+info.Table["leftDelayed"]+" "+info.Table["leftUndecided"])
	c.ok(setPermission("6"))
	require.Contains(t, c.text(route("t")), `"perm":6`)
}

func TestListsShowOnlyWhatTheCallerAdministers(t *testing.T) {
	s := newServer(t)
	for _, topic := range []string{"t", "other"} {
		s.dial().ok(send(topic, "a"))
	}
	s.dial().ok(heartbeat("c", pushConsumer("t", "")))
	s.dial().ok(putGroup(`{"groupName":"theirs"}`))
	s.restart(withUsers(userOf("owner", "t", "g")))
	owner := s.dial().as("owner")
	require.Equal(t, `{"topicList":["%RETRY%g","t"]}`, owner.text(request{code: wire.GetAllTopicList}))
	require.NotContains(t, owner.text(request{code: wire.GetAllTopicConfig}), "other")
	require.NotContains(t, owner.text(request{code: wire.GetAllSubscriptionGroupConfig}), "theirs")
	owner.expect(wire.NoPermission, toolRequest(wire.InvokeBrokerToResetOffset, "other"))
	owner.expect(wire.NoPermission, setPermission("4"))
	owner.ok(toolRequest(wire.DeleteTopicInBroker, "%RETRY%g"))
}

func TestAResetMovesEveryCohort(t *testing.T) {
	s := newServer(t)
	members := map[string]*conn{"a": s.dial(), "b": s.dial()}
	for _, tag := range []string{"a", "b"} {
		s.dial().ok(send("t", tag, "TAGS", tag))
	}
	for tag, c := range members {
		c.ok(heartbeat(tag, pushConsumer("t", tag)))
	}
	for _, c := range members {
		c.ok(commit("t", 2))
	}
	s.dial().ok(toolRequest(wire.InvokeBrokerToResetOffset, "t").with(fields{"timestamp": 0}))
	for tag, c := range members {
		c.ok(commit("t", 2)) // it has yet to hear
		require.Equal(t, "0", field(c.expect(wire.PullOffsetMoved, pull("t", 2)), "nextBeginOffset"))
		require.Equal(t, []string{tag}, c.read(pull("t", 0)))
		c.ok(commit("t", 2))
		c.expect(wire.PullNotFound, pull("t", 2))
	}
	require.Contains(t, s.dial().text(toolRequest(wire.GetConsumeStats, "t")), `"queueId":0,"topic":"t"}:{"brokerOffset":2,"consumerOffset":2,`)
}

func TestQuestionsArePassedOnToConsumers(t *testing.T) {
	s := newServer(t)
	asked := make(chan *remoting.Command, 4)
	endpoint := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{})
	endpoint.HandleInline(func(p *remoting.Peer[struct{}], question *remoting.Command) error {
		asked <- question.Clone()
		p.Reply(question.Ticket(), []byte(`{"consumerTable":{},"messageQueueTable":{{"queueId":0}:5}}`))
		return nil
	}, wire.ConsumeMessageDirectly, wire.GetConsumerStatusFromClient, wire.ResetConsumerClientOffset)
	consumer, tool := s.dialWith(endpoint), s.dial()
	tool.ok(send("t", "a"))
	tool.expect(wire.ConsumerNotOnline, toolRequest(wire.GetConsumerConnectionList, ""))
	broadcaster := pushConsumer("t", "x || y")
	broadcaster.MessageModel = "BROADCASTING"
	consumer.ok(heartbeat("c", broadcaster))
	require.Contains(t, tool.text(toolRequest(wire.GetConsumerConnectionList, "")), `"tagsSet":["x","y"]`)

	id := fmt.Sprintf("%032X", tool.record("t", 0).Locator)
	direct := toolRequest(wire.ConsumeMessageDirectly, "t").with(fields{"clientId": "c", "msgId": id})
	require.Contains(t, tool.text(direct), "messageQueueTable")
	require.Equal(t, []string{"a"}, bodies(t, receive(t, asked)))
	tool.expect(remoting.SystemError, direct.with(fields{"clientId": "absent"}))
	tool.expect(wire.InvalidParameter, direct.with(fields{"msgId": "no"}))

	require.Equal(t, `{"consumerTable":{"c":{{"queueId":0}:5}}}`, tool.text(toolRequest(wire.InvokeBrokerToGetConsumerStatus, "t")))
	receive(t, asked)

	s.clock.Advance(time.Second)
	reset := tool.text(toolRequest(wire.InvokeBrokerToResetOffset, "t").with(fields{"timestamp": -1, "isForce": true, "queueId": 0}))
	require.Equal(t, `{"offsetTable":{{"brokerName":"millrace","queueId":0,"topic":"t"}:1}}`, reset)
	require.Equal(t, reset, string(receive(t, asked).Body))
}

func TestALeasedGroupIsShownAtItsOldestOpenMessage(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	for _, body := range []string{"stuck", "acked", "open"} {
		c.ok(send("t", body))
	}
	c.ok(popOf("t"))
	c.ok(onQueue(wire.AckMessage, "t").with(fields{"offset": 1}))
	require.Contains(t, string(c.ok(onQueue(wire.GetConsumeStats, "t")).Body), `"brokerOffset":2,"consumerOffset":0,`)
}
