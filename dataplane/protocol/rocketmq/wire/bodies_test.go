package wire_test

import (
	"bytes"
	"compress/zlib"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func TestRouteGoldenBytes(t *testing.T) {
	route := wire.Route{
		Brokers: []wire.BrokerData{{Addrs: map[int64]string{0: "h:10911", 1: "[::1]:1"}, Name: `,"7":`, Cluster: "c"}},
		Queues:  []wire.QueueData{{BrokerName: "b", Perm: wire.PermRead | wire.PermWrite, ReadQueues: 4, WriteQueues: 2}},
	}
	const rest = `,"brokerName":",\"7\":","cluster":"c"}],"queueDatas":[{"brokerName":"b","perm":6,"readQueueNums":4,` +
		`"topicSysFlag":0,"writeQueueNums":2}],"filterServerTable":{}}`
	require.Equal(t, `{"brokerDatas":[{"brokerAddrs":{"0":"h:10911","1":"[::1]:1"}`+rest, string(route.Encode(true)))
	require.Equal(t, `{"brokerDatas":[{"brokerAddrs":{0:"h:10911",1:"[::1]:1"}`+rest, string(route.Encode(false)))

	got, err := wire.DecodeRoute(route.Encode(true))
	require.NoError(t, err)
	require.Equal(t, route, got)
}

func TestWantsStandardJSON(t *testing.T) {
	require.False(t, wire.WantsStandardJSON(&remoting.Command{Version: 399}))
	require.True(t, wire.WantsStandardJSON(&remoting.Command{Version: 401}))
	require.True(t, wire.WantsStandardJSON(&remoting.Command{Fields: remoting.Fields{remoting.String("acceptStandardJsonOnly", "true")}}))
}

func TestHeartbeatsOfGoAndJava(t *testing.T) {
	const body = `{"clientID":"@1","heartbeatFingerprint":0,"producerDataSet":[{"groupName":"p"}],"consumerDataSet":[{"groupName":"g",
		"consumeType":"CONSUME_PASSIVELY","messageModel":"BROADCASTING","consumeFromWhere":"CONSUME_FROM_LAST_OFFSET","unitMode":false,
		"subscriptionDataSet":[{"topic":"T","subString":"a||b","tagsSet":["a","b"],"subVersion":1798887380123456789,QUIRKS}]}]}`
	want := wire.Heartbeat{ClientID: "@1", Producers: []wire.ProducerData{{Group: "p"}}, Consumers: []wire.ConsumerData{{
		Group: "g", ConsumeType: "CONSUME_PASSIVELY", MessageModel: "BROADCASTING", ConsumeFromWhere: "CONSUME_FROM_LAST_OFFSET",
		Subscriptions: []wire.Subscription{{Topic: "T", Expression: "a||b", ExpressionType: wire.ExpressionTag, Version: 1798887380123456789}},
	}}}
	for _, text := range []string{
		strings.Replace(body, "QUIRKS", `"codeSet":["97","98"],"expressionType":""`, 1),
		strings.Replace(body, "QUIRKS", `"codeSet":[97,98],"expressionType":"TAG"`, 1),
		string(want.Encode()),
	} {
		got, err := wire.DecodeHeartbeat([]byte(text))
		require.NoError(t, err)
		require.Equal(t, want, got)
		require.True(t, got.Consumers[0].Broadcasts())
	}
	_, err := wire.DecodeHeartbeat([]byte("{"))
	require.ErrorContains(t, err, "heartbeat is malformed")
}

func TestConsumerIDs(t *testing.T) {
	require.Equal(t, `{"consumerIdList":["a@1","b\"2"]}`, string(wire.EncodeConsumerIDs([]string{"a@1", `b"2`})))
	require.Equal(t, `{"consumerIdList":[]}`, string(wire.EncodeConsumerIDs(nil)))
}

func TestDelay(t *testing.T) {
	for level, want := range map[int]time.Duration{-1: 0, 0: 0, 1: time.Second, 5: time.Minute, 15: 20 * time.Minute, 18: 2 * time.Hour, 99: 2 * time.Hour} {
		require.Equal(t, want, wire.Delay(level))
	}
}

func TestDecompress(t *testing.T) {
	plain := bytes.Repeat([]byte("millrace "), 1000)
	newZlib := func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }
	for codec, newWriter := range map[wire.SysFlag]func(io.Writer) io.WriteCloser{
		0:              newZlib,
		wire.CodecZlib: newZlib,
		wire.CodecLZ4:  func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
		wire.CodecZstd: func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	} {
		var packed bytes.Buffer
		w := newWriter(&packed)
		_, err := w.Write(plain)
		require.NoError(t, err)
		require.NoError(t, w.Close())

		got, err := wire.Decompress(packed.Bytes(), wire.Compressed|codec, len(plain))
		require.NoError(t, err)
		require.Equal(t, plain, got)
		_, err = wire.Decompress(packed.Bytes(), wire.Compressed|codec, len(plain)-1)
		require.ErrorContains(t, err, "more than 8999 bytes")
		_, err = wire.Decompress(plain, wire.Compressed|codec, len(plain))
		require.Error(t, err)
		got, err = wire.Decompress(plain, codec, 0)
		require.NoError(t, err)
		require.Equal(t, plain, got)
	}
}
