package rocketmq_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func TestSendBackRetriesAndThenGivesUp(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	originID := field(c.ok(send("t", "poison", "UNIQ_KEY", "id", "TAGS", "a", "TIMER_DELIVER_MS", "1")), "msgId")
	want := properties("UNIQ_KEY", "id", "TAGS", "a", "RETRY_TOPIC", "t", "ORIGIN_MESSAGE_ID", originID, "MSG_REGION", "DefaultRegion", "CLUSTER", "DefaultCluster")
	m := c.record("t", 0)
	for i, wait := range []time.Duration{10 * time.Second, 30 * time.Second} {
		due := s.clock.Now().Add(wait).UnixMilli()
		c.ok(sendBack(m.Locator).with(fields{"maxReconsumeTimes": 2}))
		m = s.arrival(c, "%RETRY%g", i)
		require.GreaterOrEqual(t, m.StoreMillis, due)
		require.EqualValues(t, "%RETRY%g", m.Topic)
		require.EqualValues(t, i+1, m.ReconsumeTimes)
		require.Equal(t, want, m.Properties)
	}
	c.ok(sendBack(m.Locator).with(fields{"maxReconsumeTimes": 2}))
	require.Equal(t, []string{"poison"}, c.read(pull("%DLQ%g", 0)))
	require.Equal(t, want, c.record("%DLQ%g", 0).Properties)
	c.expect(remoting.SystemError, sendBack(999))
	c.expect(remoting.SystemError, sendBack(-1))
}

func TestTheLargestPropertiesSurviveASendBack(t *testing.T) {
	c := newServer(t).dial()
	topic, value := strings.Repeat("t", 127), strings.Repeat("v", wire.MaxPropertiesBytes-512-3)
	c.ok(send(topic, "x", "k", value))
	first := c.record(topic, 0)
	c.ok(sendBack(first.Locator).with(fields{"delayLevel": -1}))
	dead := c.record("%DLQ%g", 0)
	require.EqualValues(t, value, dead.Properties.Get("k"))
	require.Equal(t, first.Properties.Get("UNIQ_KEY"), dead.Properties.Get("UNIQ_KEY"), "an id that the broker gave is kept too")
}

func TestAConsumersOwnCopy(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	own := func(body string, failures, limit int) {
		c.ok(send("%RETRY%g", body, "RETRY_TOPIC", "t", "DELAY", "1").with(fields{"j": failures, "l": limit}))
	}
	own("from Go, which sends both counts as 0", 0, 0)
	own("at the limit", 3, 3)
	own("past the limit", 4, 3)
	require.Equal(t, []string{"past the limit"}, c.read(pull("%DLQ%g", 0)))
	require.EqualValues(t, 3, s.arrival(c, "%RETRY%g", 1).ReconsumeTimes)
	require.Equal(t, []string{"from Go, which sends both counts as 0", "at the limit"}, c.read(pull("%RETRY%g", 0)))
}
