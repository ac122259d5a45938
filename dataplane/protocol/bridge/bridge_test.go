package bridge_test

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/bridge"
	qmq "github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	rmq "github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

type texts = map[string]string

func paired(pairs texts, tags ...string) store.Message {
	m := store.Message{ID: []byte("id"), Paired: true, BornAt: 7}
	for key, value := range pairs {
		m.Body = store.AppendPair(m.Body, key, value)
	}
	for _, tag := range tags {
		m.Tags = m.Tags.Append([]byte(tag))
	}
	return m
}

func collect(all func(func(key, value []byte) bool)) texts {
	found := texts{}
	for key, value := range all {
		found[string(key)] = string(value)
	}
	return found
}

func toQMQ(m store.Message) *qmq.Message {
	converted, _ := new(bridge.ToQMQ).Convert(&store.Stored{Message: m})
	return converted
}

func deflate(plain string) []byte {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write([]byte(plain))
	_ = w.Close()
	return packed.Bytes()
}

func TestToRocketMQ(t *testing.T) {
	long := strings.Repeat("x", 20_000)
	for name, tt := range map[string]struct {
		pairs      texts
		body       string
		properties texts
	}{
		"pairs alone": {
			texts{"b": "<北京>", "a": "1", "qmq_appCode": "shop", "qmq_createTime": "7", "qmq_times": "3"},
			`{"a":"1","b":"<北京>"}`, texts{"a": "1", "b": "<北京>", "qmq_appCode": "shop", "qmq_bodyFormat": "json"},
		},
		"a body":        {texts{"body": "hello", "KEYS": "k"}, "hello", texts{"KEYS": "k"}},
		"a binary body": {texts{"bodyBase64": "AP8="}, "\x00\xff", texts{}},
		"a long body":   {texts{"body#part0": long, "body#part1": long}, long + long, texts{}},
		"no Base64":     {texts{"bodyBase64": "!"}, `{"bodyBase64":"!"}`, texts{"bodyBase64": "!", "qmq_bodyFormat": "json"}},
		"a long value":  {texts{"k#part0": long, "k#part1": long}, `{"k":"` + long + long + `"}`, texts{"qmq_bodyFormat": "json"}},
		"a separator":   {texts{"body": "b", "k": "\x01"}, `{"body":"b","k":"\u0001"}`, texts{"qmq_bodyFormat": "json"}},
		"a directive":   {texts{"RETRY_TOPIC": "t"}, `{"RETRY_TOPIC":"t"}`, texts{"qmq_bodyFormat": "json"}},
	} {
		got := bridge.ToRocketMQ(paired(tt.pairs), store.Filter{})
		require.Equal(t, tt.body, string(got.Body), name)
		require.Equal(t, tt.properties, collect(got.Properties.All()), name)
	}
}

func TestTheTagShownIsOneThatTheConsumerWants(t *testing.T) {
	m := paired(texts{"body": "b"}, "eu", "vip")
	for want, filter := range map[string]store.Filter{"eu": {}, "vip": store.AnyTag("vip", "other")} {
		got := bridge.ToRocketMQ(m, filter)
		require.Equal(t, store.Tags(nil).Append([]byte(want)), got.Tags)
		require.Equal(t, texts{"qmq_tags": "eu||vip"}, collect(got.Properties.All()))
	}
}

func TestAConditionSeesPairs(t *testing.T) {
	filter, err := store.Where("amount > 5")
	require.NoError(t, err)
	for amount, want := range map[string]bool{"6": true, "5": false} {
		m := paired(texts{"amount": amount})
		require.Equal(t, want, filter.Matches(&m))
	}
}

func TestEscapesNeverOutgrowAFrame(t *testing.T) {
	pairs := texts{}
	for i := range 100 {
		pairs[fmt.Sprint(i)] = strings.Repeat("\x01", 30_000)
	}
	m := paired(pairs)
	got := bridge.ToRocketMQ(m, store.Filter{})
	require.True(t, bytes.Equal(m.Body, got.Body))
	require.Equal(t, "pairs", string(got.Properties.Get("qmq_bodyFormat")))
}

func TestToQMQ(t *testing.T) {
	properties := func(name, value string) store.Properties {
		return store.Properties(nil).Append([]byte(name), []byte(value))
	}
	bomb := deflate(strings.Repeat("x", bridge.MaxInflatedBytes+1))
	sentAgain := paired(texts{"qmq_times": "33", "qmq_consumerGroupName": "g", "qmq_corruptData": "true", "qmq_scheduleReceiveTime": "soon"})
	for name, tt := range map[string]struct {
		message store.Message
		want    texts
	}{
		"text":       {store.Message{Body: []byte("北京"), Properties: properties("KEYS", "k")}, texts{"body": "北京", "KEYS": "k"}},
		"binary":     {store.Message{Body: []byte{0, 255}, Failures: 2}, texts{"bodyBase64": "AP8=", "qmq_times": "3"}},
		"compressed": {store.Message{Body: deflate("plain"), Compression: store.Zlib}, texts{"body": "plain"}},
		"damaged":    {store.Message{Body: []byte("abc"), Compression: store.Zstd}, texts{"bodyBase64": "YWJj", "bodyCompression": "zstd"}},
		"too large": {
			store.Message{Body: bomb, Compression: store.Zlib},
			texts{"bodyBase64": base64.StdEncoding.EncodeToString(bomb), "bodyCompression": "zlib"},
		},
		"long": {
			store.Message{Body: []byte(strings.Repeat("京", 11_000))},
			texts{"body#part0": strings.Repeat("京", 10_922), "body#part1": strings.Repeat("京", 78)},
		},
		"a property named body":    {store.Message{Body: []byte("b"), Properties: properties("body", "p")}, texts{"body": "b", "rocketmq_body": "p"}},
		"a dead letter sent again": {sentAgain, texts{}},
	} {
		tt.message.BornAt, tt.want["qmq_createTime"] = 7, "7"
		require.Equal(t, tt.want, collect(store.Pairs(toQMQ(tt.message).Pairs).All()), name)
	}
}

var awkward = rapid.Custom(func(t *rapid.T) string {
	piece := rapid.SampledFrom([]string{"", "a", "京", "😀", "\x01", "\x02", "\xff", "body", "bodyBase64", "body#part0", "k#part0", "k#part1", "TAGS", "qmq_x"}).Draw(t, "piece")
	count := rapid.SampledFrom([]int{1, 1, 1, 1, 101, 3000, 30_000}).Draw(t, "count")
	return strings.Repeat(piece, min(count, 30_000/max(len(piece), 1)))
})

func TestEveryMessageCanBeDeliveredToBothFamilies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := paired(rapid.MapOfN(awkward, awkward, 0, 5).Draw(t, "pairs"), rapid.SliceOfN(awkward, 0, 12).Draw(t, "tags")...)
		id := awkward.Draw(t, "id")
		m.ID = []byte(id[:min(len(id), 512)])

		plain := bridge.ToRocketMQ(m, store.Filter{})
		require.NotEmpty(t, plain.Body)
		require.Less(t, len(plain.ID)+len(plain.Tags)+len(plain.Properties), rmq.MaxPropertiesBytes-1024)
		for name, value := range plain.Properties.All() {
			require.False(t, strings.ContainsAny(string(plain.ID)+string(name)+string(value), rmq.PropertySeparators))
		}
		if plain.Properties.Get("qmq_bodyFormat") != nil {
			require.True(t, json.Valid(plain.Body))
		}

		for _, m := range []store.Message{m, plain} {
			var got qmq.Message
			_, err := got.Decode(toQMQ(m).Append(nil))
			require.NoError(t, err)
			require.NotEmpty(t, got.ID)
			require.LessOrEqual(t, utf8.RuneCount(got.ID), qmq.MaxIDChars)
			require.LessOrEqual(t, len(got.Tags), qmq.MaxTags)
			require.NotContains(t, got.Tags, []byte{})
			for key, value := range store.Pairs(got.Pairs).All() {
				require.True(t, max(len(key), len(value)) <= qmq.MaxTextBytes && utf8.Valid(key) && utf8.Valid(value))
			}
		}
	})
}

func TestABodySurvivesTheRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body := []byte("." + strings.Join(rapid.SliceOfN(awkward, 0, 6).Draw(t, "body"), ""))
		back := bridge.ToRocketMQ(store.Message{Paired: true, Body: toQMQ(store.Message{Body: body}).Pairs}, store.Filter{})
		require.Equal(t, body, back.Body)
	})
}
