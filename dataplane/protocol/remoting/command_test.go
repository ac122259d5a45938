package remoting_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
)

// sendHeader has the shape of what the Java client puts before each message.
const sendHeader = `{"code":310,"extFields":{"a":"order-producers","b":"orders","c":"TBW102","d":"4","e":"3","f":"0",` +
	`"g":"1798887380123","h":"0","i":"UNIQ_KEY\u00017F00000100002A9F18B4AAC2096C3E1D0000\u0002WAIT\u0001true\u0002TAGS\u0001paid\u0002",` +
	`"j":"0","k":"false","m":"false","n":"millrace"},"flag":0,"language":"JAVA","opaque":123456,"serializeTypeCurrentRPC":"JSON","version":475}`

func payload(kind remoting.HeaderType, header, body string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(kind)<<24|uint32(len(header))), header+body...)
}

func decode(t require.TestingT, payload []byte) *remoting.Command {
	var c remoting.Command
	require.NoError(t, c.Decode(payload))
	return &c
}

func fieldMap(c *remoting.Command) map[string]string {
	fields := map[string]string{}
	for _, f := range c.Fields {
		value, _ := c.Fields.Get(string(f.Key))
		fields[string(f.Key)] = string(value)
	}
	return fields
}

func TestDecodeSendHeader(t *testing.T) {
	c := decode(t, payload(remoting.JSON, sendHeader, "body"))
	require.Equal(t, remoting.Code(310), c.Code)
	require.Equal(t, "JAVA", c.Language.String())
	require.EqualValues(t, 475, c.Version)
	require.Equal(t, remoting.Ticket{Opaque: 123456}, c.Ticket())
	require.Equal(t, "UNIQ_KEY\x017F00000100002A9F18B4AAC2096C3E1D0000\x02WAIT\x01true\x02TAGS\x01paid\x02", fieldMap(c)["i"])
	require.Equal(t, "body", string(c.Body))
}

func TestDecodeToleratesWhatClientsSend(t *testing.T) {
	c := decode(t, payload(remoting.JSON, ` { "new" : [1,{"}":"\""}] , "code" : 11, "remark":null, "language":"ZIG",
		"extFields":{"n":-5,"b":true,"gone":null,"empty":"","s":"\ud83d\ude00\ud83d\/"}}`+"\n", ""))
	require.Equal(t, "OTHER", c.Language.String())
	require.Equal(t, map[string]string{"n": "-5", "b": "true", "empty": "", "s": "😀\uFFFD/"}, fieldMap(c))
	require.Empty(t, decode(t, payload(remoting.JSON, `{"code":1,"extFields":null}`, "")).Fields)
}

func TestDecodeRefuses(t *testing.T) {
	fixed := strings.Repeat("\x00", 13)
	for _, test := range []struct {
		payload []byte
		want    string
	}{
		{[]byte{0, 0}, "too short"},
		{[]byte{0, 0, 0, 9, '{'}, "a header of 9 bytes"},
		{payload(7, "{}", ""), "header type 7"},
		{payload(remoting.JSON, ``, ""), "malformed"},
		{payload(remoting.JSON, `{"code":1`, "}"), "malformed"},
		{payload(remoting.JSON, `{"code":1}x`, ""), "malformed"},
		{payload(remoting.JSON, `{"code":4294967306}`, ""), "malformed"},
		{payload(remoting.JSON, `{"remark":"\u12"}`, ""), "malformed"},
		{payload(remoting.JSON, `{"extFields":[]}`, ""), "malformed"},
		{payload(remoting.JSON, `{"extFields":{`+strings.Repeat(`"k":"v",`, remoting.MaxFields)+`"k":"v"}}`, ""), "more than 128 fields"},
		{payload(remoting.Binary, fixed, ""), "past its end"},
		{payload(remoting.Binary, fixed+"\xff\xff\xff\xff\x00\x00\x00\x00", ""), "past its end"},
		{payload(remoting.Binary, fixed+"\x00\x00\x00\x00\x00\x00\x00\x03\x00\x01k", ""), "past its end"},
	} {
		require.ErrorContains(t, new(remoting.Command).Decode(test.payload), test.want, "%q", test.payload)
	}
}

func TestReplyGoldenBytes(t *testing.T) {
	for kind, want := range map[remoting.HeaderType]string{
		remoting.JSON: "\x00\x00\x00\x6b\x00\x00\x00\x65" +
			`{"code":17,"language":"JAVA","version":479,"opaque":258,"flag":1,"remark":"no","extFields":{"k":"7"}}hi`,
		remoting.Binary: "\x00\x00\x00\x25\x01\x00\x00\x1f" + "\x00\x11\x00\x01\xdf\x00\x00\x01\x02\x00\x00\x00\x01" +
			"\x00\x00\x00\x02no" + "\x00\x00\x00\x08\x00\x01k\x00\x00\x00\x017" + "hi",
	} {
		e := remoting.BeginReply([]byte("before"), remoting.Ticket{Opaque: 258, Header: kind}, 17, "no")
		e.Int("k", 7)
		require.Equal(t, "before"+want, string(e.End([]byte("hi"))))

		e = remoting.BeginReply([]byte("before"), remoting.Ticket{Header: kind, OneWay: true}, 17, "no")
		require.Equal(t, "before", string(e.End(nil)))
	}
}

func TestRequestsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ticket := remoting.Ticket{
			Opaque: rapid.Int32().Draw(t, "opaque"),
			Header: rapid.SampledFrom([]remoting.HeaderType{remoting.JSON, remoting.Binary}).Draw(t, "header"),
			OneWay: rapid.Bool().Draw(t, "oneWay"),
		}
		fields := rapid.MapOfN(rapid.String(), rapid.String(), 0, 20).Draw(t, "fields")
		request := &remoting.Command{Code: 11, Body: []byte(rapid.String().Draw(t, "body"))}
		for key, value := range fields {
			request.Fields = append(request.Fields, remoting.String(key, value))
		}
		frame := remoting.AppendRequest(nil, request, ticket)
		if ticket.Header == remoting.JSON {
			require.True(t, json.Valid(frame[8:len(frame)-len(request.Body)]))
		}
		got := decode(t, frame[4:]).Clone()
		clear(frame)
		require.Equal(t, ticket, got.Ticket())
		require.Equal(t, fields, fieldMap(got))
		require.Equal(t, request.Body, got.Body)
	})
}

// FuzzJSONString holds the scanner to encoding/json's reading of any string.
func FuzzJSONString(f *testing.F) {
	for _, seed := range []string{``, `plain text, over eight bytes`, `a\u0001b\u0002`, `\"\\\/\b\f\n\r\t`, `\uD83D\uDE00é`, `\ud83d\u0041\ude00`, `\u12g4`, `\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		var c remoting.Command
		err := c.Decode(payload(remoting.JSON, `{"remark":"`+content+`","opaque":5}`, ""))
		var want string
		if utf8.ValidString(content) && json.Unmarshal([]byte(`"`+content+`"`), &want) == nil {
			require.NoError(t, err)
			require.Equal(t, want, string(c.Remark))
			require.EqualValues(t, 5, c.Ticket().Opaque)
		}
	})
}

func TestDecodesWhatEncodingJSONWrites(t *testing.T) {
	type header struct {
		Unknown   map[string][]string `json:"unknown"`
		Code      remoting.Code       `json:"code"`
		Remark    string              `json:"remark"`
		ExtFields map[string]string   `json:"extFields"`
	}
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[header]().Filter(func(h header) bool { return len(h.ExtFields) <= remoting.MaxFields }).Draw(t, "header")
		text, err := json.MarshalIndent(want, "", "\t")
		require.NoError(t, err)
		c := decode(t, payload(remoting.JSON, string(text), ""))
		require.Equal(t, want, header{want.Unknown, c.Code, string(c.Remark), fieldMap(c)})
	})
}

// FuzzDecode checks that whatever decodes also survives being sent on.
func FuzzDecode(f *testing.F) {
	f.Add(payload(remoting.JSON, sendHeader, "body"))
	f.Add(payload(remoting.JSON, `{"x":[{"y":1.5e3}],"extFields":{"a":1}}`, ""))
	f.Add(binarySend()[4:])
	f.Fuzz(func(t *testing.T, data []byte) {
		var c remoting.Command
		if c.Decode(bytes.Clone(data)) != nil {
			return
		}
		again := decode(t, remoting.AppendRequest(nil, &c, c.Ticket())[4:])
		require.Equal(t, c.Code, again.Code)
		require.Equal(t, fieldMap(&c), fieldMap(again))
	})
}

func TestFieldReader(t *testing.T) {
	fields := remoting.Fields{remoting.Int("big", int64(math.MinInt64)), remoting.String("word", "x"), remoting.String("yes", "True"), remoting.String("empty", ""), remoting.String("sign", "-")}
	r := fields.Reader()
	require.EqualValues(t, math.MinInt64, r.Int64("big"))
	require.EqualValues(t, 16, r.Int32Or("empty", 16))
	require.EqualValues(t, -1, r.Int64Or("absent", -1))
	require.Equal(t, "TAG", r.StringOr("empty", "TAG"))
	require.True(t, r.BoolOr("yes", false))
	require.NoError(t, r.Err())

	for want, read := range map[string]func(*remoting.FieldReader){
		`"topic" is missing`:                       func(r *remoting.FieldReader) { r.String("topic"); r.Int32("word") },
		`"queueId" is missing`:                     func(r *remoting.FieldReader) { r.Int32("queueId") },
		`"big" must be a 32-bit integer`:           func(r *remoting.FieldReader) { r.Int32("big") },
		`"sign" must be a 32-bit integer`:          func(r *remoting.FieldReader) { r.Int32("sign") },
		`"word" must be a 64-bit integer, not "x"`: func(r *remoting.FieldReader) { r.Int64Or("word", 0) },
		`"word" must be true or false`:             func(r *remoting.FieldReader) { r.BoolOr("word", true) },
	} {
		r := fields.Reader()
		read(&r)
		require.ErrorContains(t, r.Err(), want)
	}
}

func binarySend() []byte {
	var c remoting.Command
	if err := c.Decode(payload(remoting.JSON, sendHeader, "")); err != nil {
		panic(err)
	}
	return remoting.AppendRequest(nil, &c, remoting.Ticket{Header: remoting.Binary})
}

func BenchmarkDecode(b *testing.B) {
	for name, original := range map[string][]byte{"json": payload(remoting.JSON, sendHeader, ""), "binary": binarySend()[4:]} {
		b.Run(name, func(b *testing.B) {
			var c remoting.Command
			scratch := make([]byte, len(original))
			for b.Loop() {
				copy(scratch, original)
				if err := c.Decode(scratch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

var messageID = []byte("7F00000100002A9F0000000000BC614E")

func appendSendReply(buf []byte, to remoting.Ticket) []byte {
	e := remoting.BeginReply(buf, to, remoting.Success, "")
	e.Bytes("msgId", messageID)
	e.Int("queueId", 3)
	e.Int("queueOffset", 12345678)
	return e.End(nil)
}

func BenchmarkReply(b *testing.B) {
	var buf []byte
	for b.Loop() {
		buf = appendSendReply(buf[:0], remoting.Ticket{Opaque: 123456})
	}
}

func TestPreparedFieldsEncodeAsOthersDo(t *testing.T) {
	fields := remoting.Fields{remoting.String("region", `a "quoted" one`), remoting.Int("n", 7)}
	prepared := remoting.Prepare(fields...)
	for _, header := range []remoting.HeaderType{remoting.JSON, remoting.Binary} {
		encode := func(add func(*remoting.Encoder)) []byte {
			e := remoting.BeginReply(nil, remoting.Ticket{Header: header}, remoting.Success, "")
			e.Int("first", 1)
			add(&e)
			return e.End(nil)
		}
		require.Equal(t, encode(func(e *remoting.Encoder) { e.Fields(fields) }), encode(func(e *remoting.Encoder) { e.Prepared(&prepared) }))
	}
}

func TestOneLetterKeysReadAsOthersDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.StringMatching("[`abz{A]{0,2}")
		var fields remoting.Fields
		for i, k := range rapid.SliceOfN(key, 0, remoting.MaxFields).Draw(t, "keys") {
			fields = append(fields, remoting.Int(k, i))
		}
		wanted, reader := key.Draw(t, "wanted"), fields.Reader()
		value, _ := fields.Get(wanted)
		require.Equal(t, value, reader.Optional(wanted))
	})
}
