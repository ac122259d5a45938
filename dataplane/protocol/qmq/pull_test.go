package qmq_test

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	rmq "github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func TestAGroupStartsWhereItRegistered(t *testing.T) {
	s := newServer(t)
	p := s.dial()
	p.send(message("s", "before"))
	c := s.consumer("s", "g", "c")
	p.send(message("s", "after"))
	s.restart()
	c.conn = s.dial()
	require.Equal(t, []string{"after"}, ids(c.pull()))
}

func TestFiltersAndBroadcast(t *testing.T) {
	s := newServer(t)
	either, both, none := s.consumer("s", "either", "c"), s.consumer("s", "both", "c"), s.consumer("s", "none", "c")
	either.Mode, both.Mode, both.version = wire.AnyTag, wire.AllTags, wire.Version8
	either.Tags, both.Tags, none.Tags = []string{"eu", "vip"}, []string{"eu", "vip"}, []string{"eu"}
	broadcast, old := s.consumer("s", "h.example@@1", "h.example@@1"), s.consumer("s", "old", "c")
	broadcast.Broadcast, broadcast.Mode, broadcast.Tags, old.version = true, wire.AnyTag, []string{"vip"}, 7
	s.dial().send(tagged(message("s", "vip"), "vip"), message("s", "plain"), tagged(message("s", "eu"), "eu"), tagged(message("s", "all"), "x", "vip", "eu"))

	require.Equal(t, []string{"vip", "eu", "all"}, ids(either.pull()))
	require.Equal(t, []string{"all"}, ids(both.pull()))
	require.Len(t, none.pull(), 4)
	require.Equal(t, []string{"vip", "all"}, ids(broadcast.pull()))
	require.Empty(t, broadcast.pull())
	require.Empty(t, old.pull()[0].Tags)
}

func TestALostReplyComesAgainAndAnyAckSucceeds(t *testing.T) {
	s := newServer(t)
	c := s.consumer("s", "g", "c")
	s.dial().send(message("s", "a"), message("s", "b"))
	c.ask(0)
	lost := c.await(0)
	c.ask(0)
	require.Equal(t, lost.body, c.await(0).body)

	c.take(lost)
	for _, span := range [][2]int64{{-1, -1}, {0, 0}, {0, 0}, {1000, 0}} {
		require.Equal(t, wire.Success, c.ack(span[0], span[1]))
	}
	c.Last = -1 // a restart
	require.Equal(t, []string{"b"}, ids(c.pull()))
	require.Equal(t, wire.Success, c.ack(1, 99))
	s.dial().send(message("s", "c"))
	require.Equal(t, []string{"c"}, ids(c.pull()))
}

func TestAKilledConsumerLosesNothingAndALiveOneKeepsItsMessages(t *testing.T) {
	s := newServer(t)
	killed, slow, other := s.consumer("s", "g", "killed"), s.consumer("s", "g", "slow"), s.consumer("s", "g", "other")
	s.dial().send(message("s", "a"), message("s", "b"), message("s", "c"), message("s", "d"))
	killed.Count = 3
	require.Len(t, killed.pull(), 3)
	killed.ack(0, 0)
	require.Len(t, slow.pull(), 1)
	require.NoError(t, killed.socket.Close())

	var got []string
	for deadline, until := time.Now().Add(patience), s.clock.Now().Add(3*time.Minute); len(got) < 2 || s.clock.Now().Before(until); {
		require.True(t, time.Now().Before(deadline))
		slow.ack(-1, -1)
		s.clock.Advance(2 * time.Second)
		got = append(got, ids(other.pull())...)
	}
	require.ElementsMatch(t, []string{"b", "c"}, got)
}

func TestTwoHundredConsumersShareOneQueue(t *testing.T) {
	s := newServer(t)
	var consumers []*consumer
	var batch []wire.Message
	for i := range 200 {
		c := s.consumer("s", "g", fmt.Sprint("c", i))
		c.Count = 1
		c.ask(time.Minute)
		consumers, batch = append(consumers, c), append(batch, message("s", fmt.Sprint(i)))
	}
	s.dial().send(batch...)
	var got []string
	for _, c := range consumers {
		got = append(got, ids(c.take(c.await(0)))...)
	}
	require.ElementsMatch(t, ids(batch), got)
}

func TestASubjectsRetryLimitEndsRetries(t *testing.T) {
	s := newServer(t)
	status, body := s.http("PUT", "/api/v1/topics/a.b?retryLimit=1")
	require.Equal(t, 200, status, body)
	require.Empty(t, s.consumer("a.b", "g", "c").pull())
	s.dial().send(message("%RETRY%a.b%g", "failed once", "qmq_times=2"), message("%RETRY%a.b%g", "failed twice", "qmq_times=3"))
	require.Equal(t, []string{"failed twice"}, ids(s.consumer("%DEAD_RETRY%a.b%g", "inspector", "c").pull()))
}

func TestRetriesAndDeadLetters(t *testing.T) {
	s := newServer(t)
	p, main := s.dial(), s.consumer("a.b", "g.1", "c")
	failedAt := s.clock.Now()
	p.send(tagged(message("%RETRY%a.b%g.1", "m", "k=v", "qmq_times=2", "qmq_consumerGroupName=g.1", "qmq_pullOffset=0"), "vip"))
	retries := s.consumer("%RETRY%a.b%g.1", "g.1", "c")
	require.Empty(t, retries.pull())
	again := retries.next(100 * time.Millisecond)[0]
	require.GreaterOrEqual(t, again.DueAt, failedAt.Add(5*time.Second).UnixMilli())
	require.Equal(t, map[string]string{"qmq_createTime": "1234", "qmq_times": "2", "k": "v"}, pairsOf(again))
	require.Len(t, again.Tags, 1)

	// One for a time of the handler's choosing comes to the subject itself, and is for its group alone.
	at := s.clock.Now().Add(time.Second)
	p.send(due(message("a.b", "m", "qmq_times=3", "qmq_consumerGroupName=g.1", fmt.Sprint("qmq_scheduleReceiveTime=", at.UnixMilli())), at))
	again = retries.next(100 * time.Millisecond)[0]
	require.GreaterOrEqual(t, again.DueAt, at.UnixMilli())
	require.Equal(t, "3", pairsOf(again)["qmq_times"])
	require.Empty(t, main.pull())

	p.send(message("%DEAD_RETRY%a.b%g.1", "m", "qmq_times=4", "qmq_consumerGroupName=g.1"))
	dead := s.consumer("%DEAD_RETRY%a.b%g.1", "inspector", "c").pull()
	require.Equal(t, map[string]string{"qmq_createTime": "1234", "qmq_times": "4"}, pairsOf(dead[0]))

	// Java's name for the retries of retries, when the subject has a "%".
	p.send(message("%RETRY%%RETRY%ns%t%g%g", "nested", "qmq_times=3"))
	require.Equal(t, []string{"nested"}, ids(s.consumer("%RETRY%ns%t%g", "g", "c").next(time.Second)))
}

func (s *server) sendByRocketMQ(topic string, sysFlag rmq.SysFlag, properties string, body []byte) {
	endpoint := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{})
	peer, err := endpoint.Dial(s.t.Context(), new(net.Dialer).DialContext, loopback(s.node.Addresses().Broker))
	require.NoError(s.t, err)
	defer peer.Close("test")
	answer, err := peer.Call(s.t.Context(), &remoting.Command{Code: rmq.SendMessageV2, Body: body, Fields: remoting.Fields{
		remoting.String("b", topic), remoting.String("c", rmq.AutoCreateTopic), remoting.Int("d", 1), remoting.Int("e", 0),
		remoting.Int("f", int64(sysFlag)), remoting.Int("g", 1234), remoting.Int("h", 0), remoting.String("i", properties),
	}}, patience)
	require.NoError(s.t, err)
	require.NoError(s.t, answer.Err())
}

func TestBodiesThatInflateComeAFewAtATimeAndCanBeHandedBack(t *testing.T) {
	s := newServer(t)
	shared, broadcast := s.consumer("a.b", "g", "c"), s.consumer("a.b", "h@@1", "h@@1")
	broadcast.Broadcast = true
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write([]byte(strings.Repeat("\xff", 8<<20)))
	require.NoError(t, w.Close())
	for i := range 3 {
		s.sendByRocketMQ("a|b", rmq.Compressed, fmt.Sprint("UNIQ_KEY\x01", i), packed.Bytes())
	}
	var got []wire.Message
	for _, c := range []*consumer{broadcast, shared} {
		for i := range 3 {
			got = c.pull()
			require.Equal(t, []string{fmt.Sprint(i)}, ids(got))
		}
		require.Empty(t, c.pull())
	}
	require.Greater(t, len(got[0].Pairs), 10<<20)
	got[0].Subject = []byte("%RETRY%a.b%g")
	shared.send(got[0])
}
