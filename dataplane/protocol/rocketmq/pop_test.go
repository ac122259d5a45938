package rocketmq_test

import (
	"encoding/json"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func popOf(topic string) request {
	return onQueue(wire.PopMessage, topic).with(fields{"queueId": -1, "maxMsgNums": 32, "invisibleTime": 60_000, "pollTime": 0, "initMode": wire.PopFromStart})
}

// about names the first record of a pop's reply.
func about(t *testing.T, code remoting.Code, popped *remoting.Command) request {
	r := records(t, popped)[0]
	popTime, err := strconv.ParseInt(field(popped, "popTime"), 10, 64)
	require.NoError(t, err)
	receipt := wire.NewPopReceipt("millrace", int(r.QueueID), r.QueueOffset, popTime, 60_000)
	return onQueue(code, string(r.Topic)).with(fields{"queueId": r.QueueID, "offset": r.QueueOffset, "extraInfo": receipt})
}

func withJSON[T wire.BatchAcks | wire.AssignmentQuery](t *testing.T, code remoting.Code, body T) request {
	encoded, err := json.Marshal(body)
	require.NoError(t, err)
	return request{code: code, body: encoded}
}

func TestPoppedMessagesComeBackUnlessAcked(t *testing.T) {
	for _, header := range []remoting.HeaderType{remoting.JSON, remoting.Binary} {
		t.Run(strconv.Itoa(int(header)), func(t *testing.T) {
			s := newServer(t)
			c := s.dial()
			c.header = header
			for _, body := range []string{"single", "batch 1", "forgotten", "batch 2"} {
				c.ok(send("t", body))
			}
			popped := c.ok(popOf("t"))
			require.Len(t, records(t, popped), 4)
			c.expect(wire.PollingTimeout, popOf("t"))

			c.ok(about(t, wire.AckMessage, popped))
			batch := wire.BatchAck{Topic: "t", Group: "g", StartOffset: 1}
			batch.Add(1)
			batch.Add(3)
			c.ok(withJSON(t, wire.BatchAckMessage, wire.BatchAcks{Acks: []wire.BatchAck{batch}}))

			s.restart()
			s.clock.Advance(time.Minute)
			again := records(t, s.dial().ok(popOf("t")))
			require.Len(t, again, 1)
			require.Equal(t, "forgotten", string(again[0].Body))
			require.EqualValues(t, 1, again[0].ReconsumeTimes)
		})
	}
}

func TestChangingTheInvisibleTime(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	c.ok(send("t", "a"))
	first := c.ok(popOf("t"))
	change := about(t, wire.ChangeInvisibleTime, first)

	s.clock.Advance(50 * time.Second)
	renewed := c.ok(change.with(fields{"invisibleTime": 60_000}))
	require.Equal(t, []string{field(first, "popTime"), "110000"}, []string{field(renewed, "popTime"), field(renewed, "invisibleTime")})
	s.clock.Advance(50 * time.Second)
	c.expect(wire.PollingTimeout, popOf("t"))

	c.ok(change.with(fields{"invisibleTime": 0}))
	require.Zero(t, records(t, c.ok(popOf("t")))[0].ReconsumeTimes, "it was given back untried")
	c.expect(wire.NoMessage, change.with(fields{"invisibleTime": 0}))
	c.expect(wire.InvalidParameter, change.with(fields{"invisibleTime": 0, "extraInfo": "x"}))
}

func TestAPoppedMessageThatKeepsFailingBecomesADeadLetter(t *testing.T) {
	for name, tc := range map[string]struct {
		limit      any
		deliveries int
	}{"named": {2, 3}, "default": {nil, 16}} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			c := s.dial()
			c.ok(send("t", "poison"))
			pop := popOf("t").with(fields{"maxReconsumeTimes": tc.limit, "invisibleTime": 1000})
			for range tc.deliveries {
				c.ok(pop)
				s.clock.Advance(time.Second)
			}
			c.expect(wire.PollingTimeout, pop.with(fields{"invisibleTime": 3_600_000}))
			dead := s.arrival(c, "%DLQ%g", 0)
			require.Equal(t, "poison", string(dead.Body))
			require.EqualValues(t, tc.deliveries, dead.ReconsumeTimes)
			require.Equal(t, "t", string(dead.Properties.Get(wire.PropertyRetryTopic)))
			s.runUntil(time.Second, func() bool { return c.offset(wire.QueryConsumerOffset, "t") == "1" })
		})
	}
}

func TestAPopWaitsAndFilters(t *testing.T) {
	c := newServer(t).dial()
	filtered := popOf("t").with(fields{"expType": "SQL92", "exp": "n > 1"})
	c.expect(wire.PollingTimeout, filtered.with(fields{"maxMsgNums": 0}))
	waiting := c.start(filtered.with(fields{"pollTime": 15_000}))
	c.ok(send("t", "small", "n", "1"))
	c.ok(send("t", "large", "n", "2"))
	require.Equal(t, []string{"large"}, bodies(t, receive(t, waiting)))

	c.expect(wire.SubscriptionParseFailed, filtered.with(fields{"exp": "n >"}))
	c.expect(wire.InvalidParameter, filtered.with(fields{"order": true}))
	c.expect(wire.InvalidParameter, filtered.with(fields{"invisibleTime": 0}))
}

func TestTheBrokerAssignsQueuesUntilAGroupIsSetToPop(t *testing.T) {
	s := newServer(t)
	first, second := s.dial(), s.dial()
	first.ok(send("t", "a"))
	assigned := func(client string) (queues []int32, mode string) {
		var answer wire.Assignments
		query := wire.AssignmentQuery{Topic: "t", Group: "g", ClientID: client, MessageModel: "CLUSTERING"}
		require.NoError(t, json.Unmarshal(first.ok(withJSON(t, wire.QueryAssignment, query)).Body, &answer))
		for _, a := range answer.List {
			queues, mode = append(queues, a.Queue.QueueID), a.Mode
		}
		return queues, mode
	}
	first.ok(heartbeat("c1", pushConsumer("t", "")))
	second.ok(heartbeat("c2", pushConsumer("t", "")))
	for client, want := range map[string][]int32{"c1": {0, 2}, "c2": {1, 3}} {
		queues, mode := assigned(client)
		require.Equal(t, want, queues)
		require.Equal(t, wire.ModePull, mode)
	}

	first.ok(withJSON(t, wire.SetMessageRequestMode, wire.AssignmentQuery{Topic: "t", Group: "g", Mode: wire.ModePop}))
	s.restart()
	first = s.dial()
	queues, mode := assigned("c2")
	require.Equal(t, []int32{-1}, queues)
	require.Equal(t, wire.ModePop, mode)
}

func TestEndedPopsAreAnsweredAndTakeNothing(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	waiting := c.start(popOf("t").with(fields{"pollTime": 15_000}))
	c.ok(request{code: wire.EndPops})
	require.Equal(t, wire.PollingTimeout, receive(t, waiting).Result())
	c.ok(send("t", "a"))
	require.Zero(t, records(t, c.ok(popOf("t").with(fields{"pollTime": 15_000})))[0].ReconsumeTimes)
}

func TestDeadLetterRequestsAreChecked(t *testing.T) {
	c := newServer(t).dial()
	resend := onQueue(wire.ResendDeadLetters, "")
	for _, body := range [][]byte{nil, []byte(`["a"]`), wire.EncodeOffsets(make([]int64, wire.MaxResent+1))} {
		resend.body = body
		c.expect(wire.InvalidParameter, resend)
	}
	list := pull("", 0).as(wire.ListDeadLetters).with(fields{"offset": -1})
	require.Empty(t, c.ok(list).Body)
	c.expect(wire.InvalidParameter, list.with(fields{"consumerGroup": "g@t"}))
	c.expect(wire.InvalidParameter, list.with(fields{"subject": "h@t"}))
}
