package rocketmq_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func (c *conn) route(topic string) wire.Route {
	r, err := wire.DecodeRoute(c.ok(route(topic)).Body)
	require.NoError(c.t, err)
	return r
}

func TestRoutesAndAutoCreation(t *testing.T) {
	s := newServer(t)
	c := s.dialPort(s.node.Addresses().NameServer)
	queues := func(perm wire.Perm, n int32) []wire.QueueData {
		return []wire.QueueData{{BrokerName: "millrace", Perm: perm, ReadQueues: n, WriteQueues: n}}
	}
	c.expect(wire.TopicNotExist, route("t"))
	c.expect(wire.TopicNotExist, pull("t", 0))
	c.expect(wire.TopicNotExist, send("t", "x").with(fields{"c": "other"}))
	require.Equal(t, wire.Route{
		Brokers: []wire.BrokerData{{Name: "millrace", Cluster: "DefaultCluster", Addrs: map[int64]string{0: s.brokerAddr().String()}}},
		Queues:  queues(7, 8),
	}, c.route(wire.AutoCreateTopic))
	require.Equal(t, queues(6, 1), c.route("%RETRY%unheard").Queues)

	s.dialPort(s.node.Addresses().VIP).ok(send("t", "x"))
	c.ok(send("wide", "x").with(fields{"d": 1000}))
	require.Equal(t, queues(6, 4), c.route("t").Queues)
	require.Equal(t, queues(6, 8), c.route("wide").Queues)

	s.restart(func(c *config.Config) { c.Advertise = "broker.example" })
	require.Equal(t, fmt.Sprintf("broker.example:%d", s.brokerAddr().Port()), s.dial().route("t").Brokers[0].Addrs[0])
}

func TestAMessageComesBackAsItWasSent(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	pairs := []string{"UNIQ_KEY", "id", "TAGS", "标签", "KEYS", "k1 k2", "POP_CK", "stale", "CLUSTER", "forged"}
	const body, zstd = "\x00 not inflated \xff", wire.Compressed | wire.CodecZstd
	claimed := zstd | wire.BornHostV6 | wire.StoreHostV6 | wire.PackedBatchMask
	long := request{wire.SendMessage, fields{
		"producerGroup": "p", "topic": "t", "defaultTopic": wire.AutoCreateTopic, "defaultTopicQueueNums": 4, "queueId": 3,
		"sysFlag": claimed, "bornTimestamp": 12345, "flag": -7, "properties": string(properties(pairs...)), "batch": false,
	}, []byte(body)}
	short := send("t", body, pairs...).with(fields{"e": 3, "f": claimed, "g": 12345, "h": -7})

	offset := 0
	for _, c.header = range []remoting.HeaderType{remoting.JSON, remoting.Binary} {
		for _, r := range []request{long, short} {
			reply := c.ok(r)
			require.Equal(t, c.header, reply.Header)
			got := records(t, c.ok(pull("t", offset).with(fields{"queueId": 3})))
			require.Equal(t, []wire.Record{{
				Topic: []byte("t"), QueueID: 3, QueueOffset: int64(offset), Locator: got[0].Locator, Flag: -7, SysFlag: zstd,
				BornMillis: 12345, BornHost: c.LocalAddr(), StoreMillis: s.clock.Now().UnixMilli(), StoreHost: s.brokerAddr(),
				Body: []byte(body), Properties: properties("UNIQ_KEY", "id", "TAGS", "标签", "KEYS", "k1 k2", "MSG_REGION", "DefaultRegion", "CLUSTER", "DefaultCluster"),
			}}, got)
			for key, want := range map[string]string{
				"msgId":   fmt.Sprintf("7F000001%08X%016X", s.brokerAddr().Port(), got[0].Locator),
				"queueId": "3", "queueOffset": strconv.Itoa(offset), "transactionId": "id", "MSG_REGION": "DefaultRegion", "TRACE_ON": "true",
			} {
				require.Equal(t, want, field(reply, key), key)
			}
			offset++
		}
	}
}

func TestAnAdvertisedIPv6AddressIsInIDsAndRecords(t *testing.T) {
	s := newServer(t, func(c *config.Config) { c.Advertise = "2001:db8::1" })
	c, want := s.dial(), netip.AddrPortFrom(netip.MustParseAddr("2001:db8::1"), s.brokerAddr().Port())
	require.Len(t, field(c.ok(send("t", "x")), "msgId"), 56)
	require.Equal(t, want, c.record("t", 0).StoreHost)
	require.Equal(t, want.String(), c.route("t").Brokers[0].Addrs[0])
}

func TestPipelinedSendsKeepTheirOrder(t *testing.T) {
	c := newServer(t).dial()
	var want []string
	var replies []<-chan *remoting.Command
	for i := range 2000 {
		want = append(want, strconv.Itoa(i))
		replies = append(replies, c.start(send("t", want[i])))
	}
	for i, reply := range replies {
		require.Equal(t, want[i], field(receive(t, reply), "queueOffset"))
	}
	require.Equal(t, want, c.read(pull("t", 0)))
}

func TestBatches(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	c.ok(send("t", "single"))
	reply := c.ok(batch("t", wire.BatchItem{Body: []byte("a"), Flag: 1, Properties: properties("TAGS", "x")}, wire.BatchItem{Body: []byte("b")}))
	require.Equal(t, "1", field(reply, "queueOffset"))
	a, b := c.record("t", 1), c.record("t", 2)
	require.Equal(t, []string{"a", "b"}, c.read(pull("t", 1)))
	require.EqualValues(t, 1, a.Flag)
	require.EqualValues(t, "x", a.Properties.Get("TAGS"))
	require.Equal(t, fmt.Sprintf("%s,%s", wire.AppendOffsetID(nil, a.StoreHost, a.Locator), wire.AppendOffsetID(nil, b.StoreHost, b.Locator)), field(reply, "msgId"))

	require.NotEqual(t, a.Properties.Get("UNIQ_KEY"), b.Properties.Get("UNIQ_KEY"), "Go gives a batch's messages no id")
	s.restart()
	require.Equal(t, a.Properties, s.dial().record("t", 1).Properties)
}

func TestSendRefusals(t *testing.T) {
	c := newServer(t).dial()
	largest, item := strings.Repeat("x", wire.MaxBodyBytes), wire.BatchItem{Body: []byte("x")}
	withProperties := func(pairs ...string) request {
		return batch("t", item, wire.BatchItem{Body: item.Body, Properties: properties(pairs...)})
	}
	cutShort := batch("t", item, item)
	cutShort.body = cutShort.body[:len(cutShort.body)-1]
	c.ok(send("t", largest))
	c.ok(send(strings.Repeat("t", 127), "x"))
	for want, requests := range map[remoting.Result][]request{
		wire.MessageIllegal: {
			send("t", ""), send("t", largest+"x"), send("t", "x", "k", strings.Repeat("v", wire.MaxPropertiesBytes)),
			send("t", "x").with(fields{"f": 0x701}),
			send("t", "x", "DELAY", "soon"), send("t", "x", "TIMER_DELAY_SEC", "9223372036854775807"), send("t", "x", "TIMER_DELAY_SEC", "99999999"),
			batch("t"), cutShort, batch("t", item).with(fields{"f": 1}), batch("%RETRY%g", item, item), batch("t", slices.Repeat([]wire.BatchItem{item}, 65_537)...),
			withProperties("DELAY", "1"), withProperties("TRAN_MSG", "true"), send("t", "x", "TRAN_MSG", "true"), withProperties("DELAY", "0", "TIMER_DELAY_SEC", "5"),
		},
		wire.InvalidParameter: {
			send("", "x"), send("a b", "x"), send(strings.Repeat("t", 128), "x"), send("%RETRY%", "x"), send("t", "x").with(fields{"e": 4}),
		},
		wire.NoPermission:     {send("TBW102", "x"), send("SCHEDULE_TOPIC_XXXX", "x"), send("%DLQ%g", "x")},
		remoting.SystemError:  {send("t", "x").with(fields{"e": nil}), send("t", "x").with(fields{"g": "today"})},
		remoting.NotSupported: {send("t", "x").as(9999)},
	} {
		for _, r := range requests {
			require.NotEmpty(t, c.expect(want, r).Remark)
		}
	}
	require.Equal(t, "1", c.offset(wire.GetMaxOffset, "t"))
	c.ok(withProperties("DELAY", "0"))
}

func TestAFullDiskGivesAResultThatClientsRetry(t *testing.T) {
	s := newServer(t)
	s.dial().ok(send("t", "a"))
	s.setAvailable(1 << 20)
	s.restart()
	c := s.dial()
	require.Contains(t, string(c.expect(wire.ServiceNotAvailable, send("t", "b")).Remark), "disk is full")
	c.ok(heartbeat("c", pushConsumer("t", "")))
	require.Equal(t, []string{"a"}, c.read(pull("t", 0)))
	c.ok(commit("t", 1))
	require.Equal(t, "1", c.offset(wire.QueryConsumerOffset, "t"))
}

func TestDelays(t *testing.T) {
	s := newServer(t)
	c, start := s.dial(), s.clock.Now()
	delays := []struct {
		wait  time.Duration
		pairs []string
	}{
		{0, []string{"TIMER_DELIVER_MS", "1"}},
		{2 * time.Second, []string{"TIMER_DELAY_MS", "2000", "TIMER_DELIVER_MS", "1"}},
		{3 * time.Second, []string{"DELAY", "0", "TIMER_DELAY_SEC", "3", "TIMER_DELAY_MS", "1"}},
		{4 * time.Second, []string{"TIMER_DELIVER_MS", strconv.FormatInt(start.UnixMilli()+4000, 10)}},
		{5 * time.Second, []string{"DELAY", "2", "TIMER_DELAY_SEC", "1"}},
	}
	for _, d := range slices.Backward(delays) {
		c.ok(send("t", d.wait.String(), d.pairs...))
	}
	for i, d := range delays {
		s.clock.Advance(d.wait - s.clock.Since(start))
		s.runUntil(0, func() bool { return c.offset(wire.GetMaxOffset, "t") != strconv.Itoa(i) })
		require.Equal(t, []string{d.wait.String()}, c.read(pull("t", i)))
		require.Nil(t, c.record("t", i).Properties.Get("DELAY"))
	}
}
