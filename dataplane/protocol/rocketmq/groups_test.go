package rocketmq_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func (c *conn) members() []string {
	var list struct {
		IDs []string `json:"consumerIdList"`
	}
	require.NoError(c.t, json.Unmarshal(c.ok(onQueue(wire.GetConsumerListByGroup, "")).Body, &list))
	return list.IDs
}

func (c *conn) join(client string) *conn {
	c.ok(heartbeat(client, pushConsumer("t", "")))
	return c
}

// expectChange waits for a notice to rebalance, and checks who is in the group then.
func (c *conn) expectChange(members ...string) {
	c.t.Helper()
	require.Equal(c.t, "g", receive(c.t, c.notices))
	require.Equal(c.t, members, c.members())
}

func TestMembersHearOfEveryChange(t *testing.T) {
	s := newServer(t)
	a := s.dial()
	a.expect(remoting.SystemError, onQueue(wire.GetConsumerListByGroup, ""))
	a.join("@a").expectChange("@a")
	a.expect(wire.PullNotFound, pull("%RETRY%g", 0))

	b := s.dial().join("b")
	a.expectChange("@a", "b")
	b.join("b")
	b.ok(request{code: wire.UnregisterClient, fields: fields{"clientID": "b", "producerGroup": "g"}})
	require.Equal(t, []string{"@a", "b"}, a.members())
	require.Empty(t, a.notices, "nothing has changed")

	b.ok(heartbeat("b", pushConsumer("other", "")))
	a.expectChange("@a")
	b.ok(request{code: wire.UnregisterClient, fields: fields{"clientID": "b", "consumerGroup": "g"}})
	a.expectChange("@a")

	b.join("b")
	a.expectChange("@a", "b")
	b.Close("test")
	a.expectChange("@a")
}

func TestASilentMemberIsDropped(t *testing.T) {
	s := newServer(t)
	a, silent, start := s.dial().join("a"), s.dial().join("silent"), s.clock.Now()
	s.runUntil(time.Second, func() bool {
		silent.ok(route(wire.AutoCreateTopic)) // its connection is not idle
		return len(a.join("a").members()) == 1
	})
	require.GreaterOrEqual(t, s.clock.Since(start), 2*time.Minute)
	require.Equal(t, []string{"a"}, a.members())
}

func TestAnOldConnectionDoesNotTakeTheMemberWithIt(t *testing.T) {
	s := newServer(t)
	old, fresh := s.dial().join("a"), s.dial().join("a")
	old.ok(request{code: wire.UnregisterClient, fields: fields{"clientID": "a", "consumerGroup": "g"}})
	require.Equal(t, []string{"a"}, fresh.members())
}

func TestMembersKeepTheirQueuesAcrossARestart(t *testing.T) {
	s := newServer(t)
	s.dial().join("returns")
	s.dial().join("gone")
	s.dial().join("left").ok(request{code: wire.UnregisterClient, fields: fields{"clientID": "left", "consumerGroup": "g"}})
	s.dial().join("leaves")
	s.restart()
	s.dial().ok(request{code: wire.UnregisterClient, fields: fields{"clientID": "leaves", "consumerGroup": "g"}})

	c, start := s.dial(), s.clock.Now()
	require.Equal(t, []string{"gone", "returns"}, c.members())
	c.join("returns").expectChange("gone", "returns")
	s.runUntil(time.Second, func() bool { return len(c.join("returns").members()) == 1 })
	require.Greater(t, s.clock.Since(start), 30*time.Second)
	c.expectChange("returns")

	s.restart()
	require.Equal(t, []string{"returns"}, s.dial().members())
}

func TestABadGroupDoesNotShutOutTheClientsOthers(t *testing.T) {
	c := newServer(t).dial()
	bad := pushConsumer("t", "")
	bad.Group = strings.Repeat("g", 120)
	c.ok(heartbeat("a", bad))
	bad.Group += "g" // its retry topic would be too long for a record
	c.expect(wire.InvalidParameter, heartbeat("a", bad, pushConsumer("t", "")))
	require.Equal(t, []string{"a"}, c.members())

	c.expect(wire.InvalidParameter, heartbeat(""))
	c.expect(wire.InvalidParameter, heartbeat(strings.Repeat("a", 513)))
	c.expect(wire.InvalidParameter, request{code: wire.HeartBeat, body: []byte("{")})
}

func TestALargeGroupHearsOfManyChangesAtOnce(t *testing.T) {
	s := newServer(t)
	const small, size = 16, 40
	first := s.dial()
	for i := range size {
		c := first
		if i > 0 {
			c = s.dial()
		}
		if c.join(strconv.Itoa(i)); i <= small {
			receive(t, first.notices)
		}
	}
	require.Len(t, first.members(), size)
	require.Empty(t, first.notices)
	s.runUntil(10*time.Millisecond, func() bool { return len(first.notices) > 0 })
}
