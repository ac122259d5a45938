package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func deleteTopic(name string) *remoting.Command {
	return command(wire.DeleteTopicInBroker, nil, "topic", name)
}

// awaitBody waits until each server's answer to a request matches a pattern.
func awaitBody(t *testing.T, request *remoting.Command, pattern string, at ...*server) {
	t.Helper()
	for _, s := range at {
		c := s.dial()
		eventually(t, func(t require.TestingT) { require.Regexp(t, pattern, string(c.ok(request).Body)) })
	}
}

func TestDeletionsReachAGroupThatWasDown(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	for _, topic := range []string{"gone", "again", "kept"} {
		b.dial().ok(send(topic, "old"))
	}
	b.dial().ok(heartbeat("client", "kept"))
	groupsOfKept := command(wire.QueryTopicConsumeByWho, nil, "topic", "kept")
	awaitBody(t, groupsOfKept, `\["g"\]`, a)
	b.stop()

	atA := a.dial()
	atA.ok(deleteTopic("gone"))
	atA.ok(deleteTopic("again"))
	atA.ok(send("again", "new"))
	atA.ok(command(wire.DeleteSubscriptionGroup, nil, "groupName", "g", "cleanOffset", true))
	atA.ok(deleteTopic("%RETRY%g"))
	b.start()
	awaitBody(t, command(wire.GetAllTopicList, nil), `:\["again","kept"\]`, a, b)
	awaitBody(t, groupsOfKept, `^{}$`, a, b)
	awaitBody(t, command(wire.GetTopicStatsInfo, nil, "topic", "again"), `"queueId":0,"topic":"again"}:{"minOffset":1,"maxOffset":1,`, b)
	require.Equal(t, []string{"new"}, atA.bodies("again"))
	require.Equal(t, []string{"old"}, b.dial().bodies("kept"))
}

func TestAGroupThatJoinsLaterKeepsATopicOfADeletedName(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	startGroup(t, "b", a)
	a.dial().ok(send("t", "deleted"))
	a.dial().ok(deleteTopic("t"))

	late := startGroup(t, "c")
	late.dial().ok(send("t", "its own"))
	late.stop()
	late.config.Broker.Join = []string{a.config.Listen}
	late.start()
	a.awaitState("c", admin.Active)
	awaitBody(t, command(wire.GetAllTopicList, nil), `\["t"\]`, a, late)
	require.Equal(t, []string{"its own"}, late.dial().bodies("t"))
}

func TestSettingsSpread(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	a.dial().ok(command(wire.UpdateAndCreateSubscriptionGroup, []byte(`{"groupName":"g","consumeEnable":false}`)))
	b := startGroup(t, "b", a)
	awaitBody(t, command(wire.GetAllSubscriptionGroupConfig, nil), `"consumeEnable":false`, b)

	putTopic := func(queues, perm int) *remoting.Command {
		return command(wire.UpdateAndCreateTopic, nil, "topic", "t", "readQueueNums", queues, "writeQueueNums", queues, "perm", perm)
	}
	a.dial().ok(putTopic(6, 6))
	awaitRoute(t, "t", "a:r6w6 b:r6w6", b)
	b.dial().ok(putTopic(2, 6))
	awaitRoute(t, "t", "a:r6w2 b:r6w2", a)
	b.dial().ok(putTopic(2, 4))
	awaitBody(t, command(wire.GetTopicConfig, nil, "topic", "t"), `"perm":4`, a)
	_, err := a.dial().call(send("t", "x"))
	require.ErrorContains(t, err, "topic t is closed to sends (result 16)")
	awaitBody(t, command(wire.GetBrokerClusterInfo, nil), `"DefaultCluster":\["a","b"\]`, a, b)
}
