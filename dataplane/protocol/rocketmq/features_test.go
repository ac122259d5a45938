package rocketmq_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// dialProducer returns a connection that confirms the broker's calls, and passes them on.
func (s *server) dialProducer(addr netip.AddrPort) (*conn, <-chan *remoting.Command) {
	c, calls := &conn{t: s.t}, make(chan *remoting.Command, 100)
	endpoint := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{})
	endpoint.HandleInline(func(p *remoting.Peer[struct{}], call *remoting.Command) error {
		calls <- call.Clone()
		p.Reply(call.Ticket(), nil)
		return nil
	}, wire.CheckTransactionState, wire.PushReplyMessage)
	var err error
	c.Peer, err = endpoint.Dial(s.t.Context(), new(net.Dialer).DialContext, addr.String())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { c.Close("test") })
	return c, calls
}

func locatorOf(t *testing.T, reply *remoting.Command) int64 {
	locator, err := strconv.ParseInt(field(reply, "msgId")[16:], 16, 64)
	require.NoError(t, err)
	return locator
}

func (c *conn) prepare(body string, pairs ...string) int64 {
	return locatorOf(c.t, c.ok(send("t", body, append(pairs, "TRAN_MSG", "true", "PGROUP", "producers", "UNIQ_KEY", body)...)))
}

func end(locator int64, decision wire.SysFlag) request {
	return request{code: wire.EndTransaction, fields: fields{"producerGroup": "producers", "commitLogOffset": locator, "commitOrRollback": int(decision)}}
}

func producerHeartbeat(client string) request {
	return request{code: wire.HeartBeat, body: wire.Heartbeat{ClientID: client, Producers: []wire.ProducerData{{Group: "producers"}}}.Encode()}
}

func TestATransactionIsDecidedOnce(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	kept, dropped := c.prepare("kept"), c.prepare("dropped")
	c.ok(end(kept, 0))
	c.expect(wire.NoPermission, end(kept, wire.TransactionCommit).with(fields{"producerGroup": "others"}))
	c.expect(wire.PullNotFound, pull("t", 0))
	s.restart()

	c = s.dial()
	c.ok(end(dropped, wire.TransactionRollback))
	for _, locator := range []int64{kept, kept, dropped} {
		c.ok(end(locator, wire.TransactionCommit))
	}
	require.Equal(t, []string{"kept"}, c.read(pull("t", 0)))
	require.Nil(t, c.record("t", 0).Properties.Get(wire.PropertyTransaction))
}

func TestAnUndecidedTransactionIsCheckedAndThenSetAside(t *testing.T) {
	s := newServer(t, func(c *config.Config) { c.Broker.TransactionCheck.Interval = time.Second })
	locator := s.dial().prepare("undecided", wire.PropertyCheckAfterSeconds, "20")
	s.restart()
	// With no producer there, the checks do not run out.
	start := s.clock.Now()
	s.runUntil(time.Second, func() bool { return s.clock.Since(start) > 3*time.Minute })

	c, calls := s.dialProducer(s.brokerAddr())
	s.runUntil(time.Second, func() bool {
		return c.ok(producerHeartbeat("p")) != nil && c.call(pull(wire.AbandonedTopic, 0)).Result() == remoting.Success
	})
	require.Len(t, calls, broker.MaxChecks)
	check := <-calls
	require.Equal(t, fmt.Sprint(locator), field(check, "commitLogOffset"))
	asked := records(t, check)[0]
	require.Equal(t, "t undecided producers", fmt.Sprintf("%s %s %s", asked.Topic, asked.Body, asked.Properties.Get(wire.PropertyProducerGroup)))
	require.Equal(t, "t", string(c.record(wire.AbandonedTopic, 0).Properties.Get(wire.PropertyRealTopic)))
	c.expect(wire.PullNotFound, pull("t", 0))
}

func query(topic, key string) request {
	return request{code: wire.QueryMessage, fields: fields{"topic": topic, "key": key, "maxNum": 32, "beginTimestamp": 0, "endTimestamp": math.MaxInt64}}
}

func TestPositionsAndHandlesAreCheckedAgainstRights(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	stored, undecided := locatorOf(t, c.ok(send("t", "stored", "KEYS", "k"))), c.prepare("undecided")
	handle := field(c.ok(send("t", "delayed", "DELAY", "18")), "recallHandle")
	forged, err := wire.DecodeRecallHandle([]byte(handle))
	require.NoError(t, err)
	forged.Topic = "open"
	s.restart(exposed("open"))

	c, calls := s.dialProducer(s.brokerAddr())
	for _, r := range []request{
		{code: wire.ViewMessageByID, fields: fields{"offset": stored, "topic": "open"}}, query("t", "k"), pull(wire.AbandonedTopic, 0),
		end(undecided, wire.TransactionCommit), end(undecided, wire.TransactionRollback), recall("t", handle), lock("a", 0),
	} {
		c.expect(wire.NoPermission, r)
	}
	c.expect(wire.IllegalOperation, recall("open", handle))
	c.expect(wire.IllegalOperation, recall("open", string(forged.Encode())))

	// A producer of the same group is asked only about the topics that it may send to.
	c.ok(send("open", "own", "TRAN_MSG", "true", "PGROUP", "producers"))
	s.runUntil(time.Second, func() bool { return c.ok(producerHeartbeat("p")) != nil && len(calls) > 1 })
	for range 2 {
		require.Equal(t, "open", field(<-calls, "topic"))
	}
}

func lock(client string, queues ...int32) request {
	body := wire.LockRequest{Group: "g", ClientID: client}
	for _, id := range queues {
		body.Queues = append(body.Queues, wire.MessageQueue{BrokerName: "millrace", Topic: "t", QueueID: id})
	}
	encoded, _ := json.Marshal(body)
	return request{code: wire.LockBatchMQ, body: encoded}
}

func (c *conn) locked(r request) (queues []int32) {
	var answer struct {
		Queues []wire.MessageQueue `json:"lockOKMQSet"`
	}
	require.NoError(c.t, json.Unmarshal(c.ok(r).Body, &answer))
	for _, q := range answer.Queues {
		queues = append(queues, q.QueueID)
	}
	return queues
}

func TestLocksOutliveTheServerUntilTheyLapse(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	c.ok(send("t", "x"))
	require.Equal(t, []int32{0, 1, 2}, c.locked(lock("a", 0, 1, 2, 99)))
	s.restart()

	c = s.dial()
	c.ok(lock("b", 0, 1).as(wire.UnlockBatchMQ))
	c.ok(lock("a", 2).as(wire.UnlockBatchMQ))
	require.Equal(t, []int32{2, 3}, c.locked(lock("b", 0, 1, 2, 3)))
	s.clock.Advance(40 * time.Second)
	require.Equal(t, []int32{0}, c.locked(lock("a", 0)))
	s.clock.Advance(21 * time.Second)
	require.Equal(t, []int32{1}, c.locked(lock("b", 0, 1)))

	// What an ordered consumer gives up on is a dead letter at once.
	c.ok(send("%RETRY%g", "poison", "RETRY_TOPIC", "t", "DELAY", "3").with(fields{"j": 1, "l": 16}))
	require.Equal(t, []string{"poison"}, c.read(pull("%DLQ%g", 0)))
}

func recall(topic, handle string) request {
	return request{code: wire.RecallMessage, fields: fields{"topic": topic, "recallHandle": handle}}
}

func TestRecall(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	require.Empty(t, field(c.ok(send("t", "past", "TIMER_DELIVER_MS", "1")), "recallHandle"))
	recalled := field(c.ok(send("t", "recalled", "TIMER_DELAY_SEC", "10", "UNIQ_KEY", "an id")), "recallHandle")
	kept := field(c.ok(send("t", "kept", "TIMER_DELAY_SEC", "11")), "recallHandle")
	require.Equal(t, "an id", field(c.ok(recall("t", recalled)), "msgId"))
	s.restart()

	c = s.dial()
	c.ok(recall("t", recalled))
	require.Equal(t, "kept", string(s.arrival(c, "t", 1).Body))
	for _, handle := range []string{kept, "", "???", string(wire.RecallHandle{Topic: "t", BrokerName: "millrace", DueMillis: math.MaxInt64}.Encode())} {
		c.expect(wire.IllegalOperation, recall("t", handle))
	}
}

func TestLookups(t *testing.T) {
	s := newServer(t)
	c, start := s.dial(), s.clock.Now().UnixMilli()
	first := locatorOf(t, c.ok(send("t", "first", "UNIQ_KEY", "id", "KEYS", "k  other")))
	s.clock.Advance(time.Second)
	c.ok(send("t", "unnamed", "KEYS", "k id"))
	c.ok(send("u", "elsewhere", "KEYS", "k"))

	require.Equal(t, []string{"unnamed", "first"}, c.read(query("t", "k")))
	require.Equal(t, []string{"first"}, c.read(query("t", "k").with(fields{"endTimestamp": start})))
	require.Equal(t, []string{"first"}, c.read(query("t", "id").with(fields{"_UNIQUE_KEY_QUERY": true})))
	madeUp := string(c.record("t", 1).Properties.Get(wire.PropertyUniqueKey))
	require.Equal(t, []string{"unnamed"}, c.read(query("t", madeUp)))
	c.expect(wire.QueryNotFound, query("u", madeUp))
	c.expect(wire.QueryNotFound, query("none", "k"))

	require.Equal(t, []string{"first"}, c.read(request{code: wire.ViewMessageByID, fields: fields{"offset": first}}))
	c.expect(remoting.SystemError, request{code: wire.ViewMessageByID, fields: fields{"offset": -1}})
	require.Equal(t, fmt.Sprint(start), field(c.ok(onQueue(wire.GetEarliestStoreTime, "t")), "timestamp"))
	require.Equal(t, "-1", field(c.ok(onQueue(wire.GetEarliestStoreTime, "t").with(fields{"queueId": 1})), "timestamp"))
}

func TestAReplyReachesARequesterThatHasSentNoHeartbeat(t *testing.T) {
	s := newServer(t)
	requester, calls := s.dialProducer(s.brokerAddr())
	responder, reply := s.dial(), send("DefaultCluster_REPLY_TOPIC", "pong", wire.PropertyReplyTo, "asker").as(wire.SendReplyMessageV2)
	responder.ok(route("DefaultCluster_REPLY_TOPIC"))
	responder.expect(remoting.SystemError, reply)
	requester.ok(send("t", "ping", wire.PropertyReplyTo, "asker"))
	responder.ok(reply)
	require.Equal(t, "pong", string(receive(t, calls).Body))
}

func TestTheBrokerCallsAProducerThroughARelayAndAfterAnElection(t *testing.T) {
	s := newStage(t)
	first, second, follower := s.seat(), s.seat(), s.seat()
	s.elect(first, second, follower)
	c, calls := s.dialProducer(follower.addr)
	c.ok(producerHeartbeat("asker"))
	locator := c.prepare("undecided")
	handle := field(c.ok(send("t", "delayed", "DELAY", "18")), "recallHandle")
	require.Equal(t, []int32{0}, c.locked(lock("a", 0)))

	s.elect(second, first, follower)
	require.Equal(t, remoting.Success, s.await(c.start(recall("t", handle))).Result())
	require.Empty(t, c.locked(lock("b", 0)))
	s.runUntil(100*time.Millisecond, func() bool { return len(calls) > 0 })
	require.Equal(t, fmt.Sprint(locator), field(<-calls, "commitLogOffset"))
	c.ok(end(locator, wire.TransactionCommit))
	require.Equal(t, []string{"undecided"}, c.read(query("t", "undecided")))
	s.dialPort(second.addr).ok(send("_REPLY_TOPIC", "pong", wire.PropertyReplyTo, "asker").as(wire.SendReplyMessageV2))
	require.Equal(t, "pong", string(receive(t, calls).Body))
}

func TestARetryGoesToTheCohortThatChoseItsOriginal(t *testing.T) {
	s := newServer(t)
	join := func(client, tags string) *conn {
		c, consumer := s.dial(), pushConsumer("t", tags)
		consumer.Subscriptions = append(consumer.Subscriptions, wire.Subscription{Topic: "%RETRY%g", Expression: "*"})
		c.ok(heartbeat(client, consumer))
		return c
	}
	a := join("a", "a")
	a.sendTagged("t", "b")
	waiting := a.park("%RETRY%g", 0)
	b, sameAsB := join("b", "b"), join("c", " b || b")
	require.Equal(t, []string{"a"}, a.members())
	require.Equal(t, []string{"b", "c"}, sameAsB.members())

	b.ok(sendBack(b.record("t", 0).Locator).with(fields{"delayLevel": 1}))
	require.EqualValues(t, 1, s.arrival(b, "%RETRY%g", 0).ReconsumeTimes)
	require.Empty(t, receive(t, waiting).Body)
}

func TestAConsumerIsNotServedByAnothersCondition(t *testing.T) {
	s := newServer(t)
	s.dial().ok(send("t", "x", "n", "1"))
	for client, condition := range map[string]string{"one": "n = 1", "two": "n = 2"} {
		consumer := pushConsumer("t", condition)
		consumer.Subscriptions[0].ExpressionType = wire.ExpressionSQL
		s.dial().ok(heartbeat(client, consumer))
	}
	s.dial().expect(wire.SubscriptionNotExist, pull("t", 0))
}

func FuzzRecallHandle(f *testing.F) {
	f.Add(wire.RecallHandle{Topic: "t", BrokerName: "b", DueMillis: 1, ID: "an id", Locator: 2}.Encode())
	f.Fuzz(func(t *testing.T, text []byte) {
		if handle, err := wire.DecodeRecallHandle(text); err == nil {
			again, err := wire.DecodeRecallHandle(handle.Encode())
			require.NoError(t, err)
			require.Equal(t, handle, again)
		}
	})
}

func TestCohortsKeepTheirPlacesAcrossAnElection(t *testing.T) {
	s := newStage(t)
	first, second, follower := s.seat(), s.seat(), s.seat()
	s.elect(first, second, follower)
	a, b := s.dialPort(follower.addr), s.dialPort(first.addr)
	a.ok(heartbeat("a", pushConsumer("t", "a")))
	b.ok(heartbeat("b", pushConsumer("t", "b")))
	a.sendTagged("t", "a", "b", "a")
	a.ok(commit("t", 1))

	s.elect(second, first, follower)
	b.Close("test")
	// Until its heartbeat, a new connection could be either's, and must not commit for the other.
	s.dialPort(second.addr).ok(commit("t", 3))
	require.Equal(t, remoting.Success, s.await(a.start(heartbeat("a", pushConsumer("t", "a")))).Result())
	require.Equal(t, "1", a.offset(wire.QueryConsumerOffset, "t"))
	a.ok(commit("t", 3))

	b = s.dialPort(second.addr)
	b.ok(heartbeat("b", pushConsumer("t", "b")))
	require.Equal(t, "0", b.offset(wire.QueryConsumerOffset, "t"))
	require.Len(t, b.read(pull("t", 0)), 1)
}
