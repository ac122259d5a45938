package rocketmq_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func briefRetention(c *config.Config) { c.Broker.Retention = time.Minute }

func TestCommittedOffsets(t *testing.T) {
	s := newServer(t)
	c, query := s.dial(), onQueue(wire.QueryConsumerOffset, "t")
	c.expect(wire.QueryNotFound, query)
	c.expect(wire.TopicNotExist, commit("t", 0))
	c.sendTagged("t", "a", "b", "c")
	require.Equal(t, "0", c.offset(wire.QueryConsumerOffset, "t"), "a young queue is read from its start")
	c.expect(wire.QueryNotFound, query.with(fields{"setZeroIfNotFound": false}))
	c.expect(wire.InvalidParameter, commit("t", -1))

	c.start(commit("t", 3)) // clients do not wait
	require.Equal(t, "3", c.offset(wire.QueryConsumerOffset, "t"))
	c.ok(pull("t", 0).with(fields{"commitOffset": 1}))
	require.Equal(t, "3", c.offset(wire.QueryConsumerOffset, "t"), "only the flag makes it a commit")
	c.start(longPull("t", 3).with(fields{"sysFlag": wire.PullMayWait | wire.PullCommitOffset, "commitOffset": 2}))
	require.Equal(t, "2", c.offset(wire.QueryConsumerOffset, "t"), "on arrival, and not after the wait")

	s.restart()
	require.Equal(t, "2", s.dial().offset(wire.QueryConsumerOffset, "t"))
}

func TestWhereANewGroupStartsInAnOldQueue(t *testing.T) {
	s := newServer(t, briefRetention)
	c := s.dial()
	c.ok(send("t", "expires"))
	s.runUntil(time.Second, func() bool { return c.offset(wire.GetMinOffset, "t") == "1" })
	c.sendTagged("t", "a", "b")
	require.Equal(t, "1", field(c.expect(wire.PullOffsetMoved, pull("t", 0)), "nextBeginOffset"))

	for group, want := range map[string]struct{ kind, from, offset string }{
		"first": {"CONSUME_PASSIVELY", "CONSUME_FROM_FIRST_OFFSET", "1"},
		"last":  {"CONSUME_PASSIVELY", "CONSUME_FROM_LAST_OFFSET", "3"},
		"time":  {"CONSUME_PASSIVELY", "CONSUME_FROM_TIMESTAMP", ""},
		// Java's pull consumers say this whatever their setting is.
		"pull": {"CONSUME_ACTIVELY", "CONSUME_FROM_LAST_OFFSET", ""},
	} {
		consumer := pushConsumer("t", "")
		consumer.Group, consumer.ConsumeType, consumer.ConsumeFromWhere = group, want.kind, want.from
		c.ok(heartbeat("1", consumer))
		query := onQueue(wire.QueryConsumerOffset, "t").with(fields{"consumerGroup": group})
		if want.offset == "" {
			c.expect(wire.QueryNotFound, query)
		} else {
			require.Equal(t, want.offset, field(c.ok(query), "offset"), group)
		}
	}
}

func TestABroadcastConsumersPullsHoldItsMessages(t *testing.T) {
	s := newServer(t, briefRetention)
	fast, slow, consumer := s.dial(), s.dial(), pushConsumer("t", "")
	consumer.MessageModel = "BROADCASTING"
	fast.sendTagged("t", "a", "b", "c")
	s.runUntil(time.Second, func() bool {
		fast.ok(heartbeat("fast", consumer))
		slow.ok(heartbeat("slow", consumer))
		fast.call(pull("t", 3))
		slow.call(pull("t", 1))
		return slow.offset(wire.GetMinOffset, "t") != "0"
	})
	require.Equal(t, []string{"b", "c"}, slow.read(pull("t", 1)))
}

func TestSearchByTime(t *testing.T) {
	s := newServer(t)
	c, start := s.dial(), s.clock.Now().UnixMilli()
	c.sendTagged("t", "a", "b")
	s.clock.Advance(time.Second)
	c.sendTagged("t", "c")
	for _, want := range []struct {
		at           int64
		lower, upper string
	}{{start - 1, "0", "0"}, {start, "0", "1"}, {start + 1, "2", "1"}, {start + 1000, "2", "2"}, {1<<63 - 1, "3", "2"}} {
		search := onQueue(wire.SearchOffsetByTimestamp, "t").with(fields{"timestamp": want.at})
		require.Equal(t, want.lower, field(c.ok(search), "offset"), want)
		require.Equal(t, want.upper, field(c.ok(search.with(fields{"boundaryType": "Upper"})), "offset"), want)
	}
}
