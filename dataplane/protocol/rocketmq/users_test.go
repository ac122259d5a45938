package rocketmq_test

import (
	"net/http"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// userOf has every right, but only over the topic and the group that are given. Its secret is its key, twice.
func userOf(key, topic, group string) config.User {
	scope := config.Scope{Topics: []string{topic}, Groups: []string{group}}
	return config.User{Key: key, Secret: config.Secret(key + key), Send: scope.Topics, Consume: scope, Administer: scope}
}

func withUsers(users ...config.User) func(*config.Config) {
	return func(c *config.Config) { c.Listen, c.Access.Users = "0.0.0.0", users }
}

// as returns the same connection, for another user.
func (c *conn) as(key string) *conn {
	signer := *c
	signer.key = key
	return &signer
}

// anyRequest has what any handler needs, about topic t and group g.
func anyRequest(code remoting.Code, locator int64) request {
	r := send("t", "").as(code).with(pull("t", 0).fields).with(fields{
		"group": "g", "producerGroup": "g", "groupName": "g", "clientID": "c", "clientId": "c", "offset": locator, "commitLogOffset": locator, "delayLevel": 0,
		"timestamp": 0, "sysFlag": 0, "bornTimestamp": 1, "flag": 0, "defaultTopic": wire.AutoCreateTopic, "defaultTopicQueueNums": 4,
	})
	r.body = heartbeat("c", pushConsumer("t", "")).body
	return r
}

// A handler that forgets to ask callerOf fails here.
func TestEveryCodeRefusesStrangers(t *testing.T) {
	s := newServer(t)
	s.dial().ok(send("t", "private"))
	s.dial().ok(heartbeat("c", pushConsumer("t", "")))
	locator := s.dial().record("t", 0).Locator
	s.restart(withUsers(userOf("neighbour", "other", "other"), config.User{Key: "nobody", Secret: "nobodynobody"}))
	// These succeed, and do nothing, for a group that is not the caller's.
	harmless := map[remoting.Code]bool{wire.UnregisterClient: true, wire.EndPops: true}
	for _, code := range rocketmq.GuardedCodes() {
		t.Run(strconv.Itoa(int(code)), func(t *testing.T) {
			c, r := s.dial(), anyRequest(code, locator)
			c.t = t
			for _, key := range []string{"", "unknown", "nobody"} {
				c.as(key).expect(wire.NoPermission, r)
			}
			if !harmless[code] {
				require.NotEqual(t, remoting.Success, c.as("neighbour").call(r).Result())
			}
		})
	}
}

func TestOneConnectionServesSeveralUsers(t *testing.T) {
	s := newServer(t, withUsers(userOf("owner", "t", "g"), userOf("neighbour", "t", "other")))
	c := s.dial()
	owner, neighbour := c.as("owner"), c.as("neighbour")
	owner.ok(send("t", "a"))
	for _, r := range requestsOn("t", owner.record("t", 0).Locator) {
		owner.ok(r)
		c.expect(wire.NoPermission, r)
		c.expect(wire.NoPermission, request{r.code, fields{"AccessKey": "owner"}, r.body}.with(r.fields))
	}
	for _, r := range []request{
		heartbeat("b", pushConsumer("t", "")), pull("t", 0), commit("t", 0), onQueue(wire.GetConsumerListByGroup, ""), sendBack(1),
		send("%RETRY%g", "x", "RETRY_TOPIC", "t"), pull("%RETRY%g", 0).with(fields{"consumerGroup": "other"}),
	} {
		require.Contains(t, string(neighbour.expect(wire.NoPermission, r).Remark), `user neighbour may not consume as group "g"`)
	}
	c.as("unknown").ok(route("t"))
}

func TestWrongSecretsDoNotStopAConnectionThatHasProvedItsKey(t *testing.T) {
	s := newServer(t)
	user := userOf("owner", "t", "g")
	s.restart(withUsers(user))
	proved := s.dial().as("owner")
	proved.ok(send("t", "first"))
	guess, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+loopback(s.node.Addresses().HTTP).String()+"/api/v1/topics", nil)
	require.NoError(t, err)
	guess.SetBasicAuth("owner", "a guess")
	// The ports share one allowance, which grows back meanwhile.
	for round, refused := 0, false; !refused; round++ {
		require.Less(t, round, 20, "new connections are never refused")
		for range 20 {
			response, err := http.DefaultClient.Do(guess)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
		}
		refused = s.dial().as("owner").call(send("t", "new")).Result() == wire.NoPermission
	}
	proved.ok(send("t", "second"))
}

func TestAnOpenTopicBringsItsTraceAndReplyTopics(t *testing.T) {
	s := newServer(t, exposed("open"))
	c := s.dial()
	for _, topic := range []string{"RMQ_SYS_TRACE_TOPIC", "DefaultCluster_REPLY_TOPIC"} {
		c.ok(send(topic, "x"))
		c.expect(wire.NoPermission, pull(topic, 0))
	}
	c.expect(wire.NoPermission, send("any_REPLY_TOPIC", "x"))
}

func TestAnOpenTopicIsNoWayIntoAGroupOfAClosedOne(t *testing.T) {
	s := newServer(t, exposed("open"), withUsers(userOf("owner", "closed", "*")))
	s.dial().as("owner").ok(heartbeat("a", pushConsumer("closed", "")))
	s.restart()
	require.Contains(t, string(s.dial().expect(wire.NoPermission, heartbeat("b", pushConsumer("open", ""))).Remark), "access.anonymous.groups")
}

func TestAWaitingPullEndsWithItsUsersRights(t *testing.T) {
	s := newServer(t, withUsers(userOf("owner", "t", "g"), userOf("leaver", "t", "g")))
	c := s.dial()
	c.as("owner").ok(send("t", "a"))
	parked := c.as("leaver").start(longPull("t", 1))
	c.as("owner").ok(popOf("t"))
	popping := c.as("leaver").start(popOf("t").with(fields{"pollTime": 15_000}))
	c.ok(route("t")) // so both have been admitted
	s.config.Access.Users = s.config.Access.Users[:1]
	require.NoError(t, s.node.Reload(s.config))
	c.as("owner").ok(send("t", "b"))
	require.Equal(t, wire.NoPermission, receive(t, parked).Result())
	require.Equal(t, wire.NoPermission, receive(t, popping).Result())
}

func TestOnlyAConsumersCopyUsesTheReserve(t *testing.T) {
	s := newServer(t)
	s.dial().ok(send("t", "a"))
	s.setAvailable(20 << 20)
	s.restart()
	c, copied := s.dial(), send("%RETRY%g", "a", "RETRY_TOPIC", "t")
	require.Contains(t, string(c.expect(wire.ServiceNotAvailable, copied).Remark), "disk is full")
	c.ok(heartbeat("c", pushConsumer("t", "")))
	c.ok(copied)
}

func TestASignedPullOutlivesItsLeader(t *testing.T) {
	s := newStage(t)
	m := s.seat(func(o *rocketmq.Options) {
		o.Policy = access.NewPolicy(netip.IPv4Unspecified(), config.Access{Users: []config.User{userOf("owner", "t", "g")}})
	})
	s.elect(m)
	c := s.dialPort(m.addr).as("owner")
	c.ok(send("t", "a"))
	c.ok(commit("t", 1))
	deaf, heard := s.deafLeader()
	m.Follow(deaf.Member)
	parked := c.start(longPull("t", 1).with(fields{"sysFlag": wire.PullMayWait | wire.PullCommitOffset, "commitOffset": 0, "suspendTimeoutMillis": 10_000}))
	s.await(heard)
	s.clock.Advance(10 * time.Second)
	s.elect(m)
	require.Equal(t, wire.PullNotFound, s.await(parked).Result(), "its wait is used up")
	require.Equal(t, "1", c.offset(wire.QueryConsumerOffset, "t"), "its offset is stale")
}

func TestATransactionStaysWithItsUserWhileThatMaySend(t *testing.T) {
	s := newServer(t, withUsers(userOf("neighbour", "t", "g"), userOf("owner", "t", "g")))
	c, calls := s.dialProducer(s.brokerAddr())
	neighbour, owner := c.as("neighbour"), s.dial().as("owner")
	locator := owner.prepare("private")
	owner.Close("test")
	neighbour.expect(wire.NoPermission, end(locator, wire.TransactionRollback))
	own := neighbour.prepare("own")
	s.runUntil(time.Second, func() bool { return neighbour.ok(producerHeartbeat("p")) != nil && len(calls) > 1 })
	for range 2 {
		require.Equal(t, strconv.FormatInt(own, 10), field(<-calls, "commitLogOffset"))
	}

	// So that a change of key strands nothing.
	s.config.Access.Users = s.config.Access.Users[:1]
	require.NoError(t, s.node.Reload(s.config))
	neighbour.ok(end(locator, wire.TransactionCommit))
	require.Equal(t, []string{"private"}, neighbour.read(pull("t", 0)))
}

func TestNoOtherUserCanTakeARequestersReplies(t *testing.T) {
	s := newServer(t, withUsers(userOf("owner", "t", "g"), userOf("neighbour", "other", "other")))
	requester, calls := s.dialProducer(s.brokerAddr())
	requester.as("owner").ok(send("t", "ping", wire.PropertyReplyTo, "asker"))
	c, taken := s.dialProducer(s.brokerAddr())
	c.as("neighbour").ok(producerHeartbeat("asker"))
	c.as("neighbour").expect(wire.NoPermission, send("other", "ping", wire.PropertyReplyTo, "asker"))

	s.dial().as("owner").ok(send("DefaultCluster_REPLY_TOPIC", "pong", wire.PropertyReplyTo, "asker").as(wire.SendReplyMessageV2))
	require.Empty(t, taken)
	require.Equal(t, "pong", string(receive(t, calls).Body))
}
