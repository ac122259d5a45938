package store

import (
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func unhex(t *testing.T, spaced string) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(spaced), ""))
	require.NoError(t, err)
	return b
}

var goldenMessage = Message{
	ID: []byte("id"), Tags: Tags{}.Append([]byte("a")), Properties: Properties{}.Append([]byte("k"), []byte("v")),
	Body: []byte("hi"), Compression: Zstd, Flag: -1, Failures: 2, BornAt: 1000, BornHost: netip.MustParseAddrPort("10.0.0.1:300"),
}

// size, crc; id, tags, properties; compression, flag, failures, bornAt; address, port; body
const goldenMessageHex = `21000000 588ba17c  026964 020161 04016b0176  03 01 04 d00f  040a000001 ac02  6869`

// everyKind has one record of each kind.
func everyKind() []Record {
	return []Record{
		&Send{Topic: []byte("t"), Queue: 1, Create: TopicSpec{Queues: 4}, DueAt: 5, Messages: []Message{goldenMessage}},
		Barrier{},
		CreateTopic{Name: "d", Spec: TopicSpec{Queues: 1, DeadLetters: true}},
		Subscribe{Topic: "t", Group: "g", Selector: Selector{Language: "TAG", Expression: "*"}, Start: StartLatest},
		Commit{Group: "g", Queue: QueueName{Topic: "t", Queue: 1}, Offset: 1},
		Membership{Member: Member{Group: "g", Client: "c"}, Joined: true},
		Expire{liveSince: 1, forgetBefore: -1, mins: []newMin{{topic: 1, queue: 1, offset: 1}}},
	}
}

func sealed(stamp int64, records ...Record) []byte {
	var b Batch
	for _, r := range records {
		b.Add(r)
	}
	return b.Seal(stamp)
}

// These bytes are on users' disks. Changing them needs a new format number.
func TestGoldenBytes(t *testing.T) {
	require.Equal(t, unhex(t, goldenMessageHex), []byte(appendMessage(nil, &goldenMessage)))
	require.Equal(t, unhex(t, `01 e803000000000000
		01 29000000  0174 02 00 0400 0a 00 `+goldenMessageHex+`
		02 00000000
		03 04000000  0164 0101
		04 0c000000  0174 0167 03544147 012a 02 00
		05 07000000  0167 0174 02 02 00
		06 05000000  0167 0163 01
		07 05000000  02 01 01 01 02`), sealed(1000, everyKind()...))
}

func drawMessage(t *rapid.T) Message {
	field := rapid.SliceOfN(rapid.Byte(), 1, 200)
	m := Message{
		ID: field.Draw(t, "id"), Tags: Tags{}, Properties: Properties{}, Body: field.Draw(t, "body"),
		Compression: Compression(rapid.IntRange(0, int(Zstd)).Draw(t, "compression")),
		Flag:        rapid.Int32().Draw(t, "flag"), Failures: rapid.Int32().Draw(t, "failures"), BornAt: rapid.Int64().Draw(t, "bornAt"),
	}
	for _, text := range rapid.SliceOfN(field, 0, 3).Draw(t, "texts") {
		m.Tags, m.Properties = m.Tags.Append(text), m.Properties.Append(text, text[1:])
	}
	size := rapid.SampledFrom([]int{0, 4, 16}).Draw(t, "address size")
	ip, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "address"))
	m.BornHost = netip.AddrPortFrom(ip, rapid.Uint16().Draw(t, "port"))
	return m
}

func TestMessagesRoundTripUnlessDamaged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawMessage(t)
		encoded := appendMessage(nil, &want)
		var got Message
		require.True(t, decodeMessage(encoded, &got))
		require.Equal(t, want, got)

		at := rapid.IntRange(0, len(encoded)-1).Draw(t, "at")
		require.False(t, decodeMessage(encoded[:at], &got))
		encoded[at] ^= rapid.ByteMin(1).Draw(t, "flip")
		require.False(t, decodeMessage(encoded, &got))
	})
}
