package bridge

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/millrace/millrace/dataplane/broker/store"
	qmq "github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	rmq "github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// MaxInflatedBytes is twice what RocketMQ's producers take by default. As Base64 it is still
// within broker.MaxCopyBytes, so a consumer can hand the message back.
const MaxInflatedBytes = 8 << 20

// foreignPrefix is put before a RocketMQ property whose name would be taken for the body's.
const foreignPrefix = "rocketmq_"

// codecs is indexed by store.Compression.
var codecs = [...]struct {
	name string
	flag rmq.SysFlag
}{
	store.Zlib: {"zlib", rmq.Compressed | rmq.CodecZlib},
	store.LZ4:  {"lz4", rmq.Compressed | rmq.CodecLZ4},
	store.Zstd: {"zstd", rmq.Compressed | rmq.CodecZstd},
}

// ToQMQ makes any stored message one that QMQ's clients can read, hand back and ack. It reuses its memory.
type ToQMQ struct {
	message qmq.Message
	pairs   store.Pairs
	id      []byte
}

// Convert returns a message without a subject, which lasts until the next call. work is about
// how many bytes that took, which for a compressed body is far more than were stored.
func (x *ToQMQ) Convert(m *store.Stored) (_ *qmq.Message, work int) {
	var digits [20]byte
	x.pairs = store.AppendPair(x.pairs[:0], qmq.KeyCreateTime, strconv.AppendInt(digits[:0], m.BornAt, 10))
	if m.Failures > 0 {
		x.pairs = store.AppendPair(x.pairs, qmq.KeyTimes, strconv.AppendInt(digits[:0], int64(min(m.Failures, 1<<30))+1, 10))
	}
	for key, value := range m.Pairs().All() {
		x.add(key, value)
	}
	for name, value := range m.Properties.All() {
		switch whole, _, _ := bytes.Cut(name, []byte(partInfix)); {
		case Directive(string(name)):
		case string(whole) == keyBody || string(whole) == keyBase64 || string(name) == keyCompression:
			x.add(append([]byte(foreignPrefix), name...), value)
		default:
			x.add(name, value)
		}
	}
	if !m.Paired {
		work = x.addBody(&m.Message)
	}

	tags := x.message.Tags[:0]
	for tag := range m.Tags.All() {
		if len(tag) > 0 && len(tags) < qmq.MaxTags {
			tags = append(tags, text(tag))
		}
	}
	x.id = AppendID(x.id[:0], m)
	x.message = qmq.Message{CreatedAt: m.BornAt, DueAt: m.StoredAt, ID: usableID(text(x.id)), Tags: tags, Pairs: x.pairs}
	return &x.message, max(work, len(x.pairs))
}

// text mends what Java would decode to something longer, and then be unable to send back.
func text(b []byte) []byte {
	if utf8.Valid(b) {
		return b
	}
	return bytes.ToValidUTF8(b, []byte("?"))
}

func usableID(id []byte) []byte {
	if len(id) <= qmq.MaxIDChars || len(utf16.Encode(bytes.Runes(id))) <= qmq.MaxIDChars {
		return id
	}
	sum := sha256.Sum256(id)
	return hex.AppendEncode(nil, sum[:])
}

func (x *ToQMQ) add(key, value []byte) {
	if string(key) == qmq.KeyScheduleTime {
		if _, err := strconv.ParseInt(string(value), 10, 64); err != nil {
			return // Java would throw on handing the message back
		}
	}
	if !bookkeeping(key) {
		x.addText(text(key), text(value))
	}
}

// addText cuts a long value into parts, between characters.
func (x *ToQMQ) addText(key, value []byte) {
	if len(value) <= qmq.MaxTextBytes {
		x.pairs = store.AppendPair(x.pairs, key, value)
		return
	}
	for part := 0; len(value) > 0; part++ {
		end := min(len(value), qmq.MaxTextBytes)
		for end < len(value) && !utf8.RuneStart(value[end]) {
			end--
		}
		x.pairs, value = store.AppendPair(x.pairs, partKey(string(key), part), value[:end]), value[end:]
	}
}

// Inflate returns a body as it was before its producer compressed it, if it did.
func Inflate(m *store.Message) ([]byte, error) {
	return rmq.Decompress(m.Body, codecs[m.Compression].flag, MaxInflatedBytes)
}

func (x *ToQMQ) addBody(m *store.Message) (work int) {
	body, err := Inflate(m)
	if err != nil {
		body, work = m.Body, MaxInflatedBytes
		x.pairs = store.AppendPair(x.pairs, keyCompression, codecs[m.Compression].name)
	}
	if err == nil && utf8.Valid(body) {
		x.addText([]byte(keyBody), body)
	} else {
		x.addText([]byte(keyBase64), base64.StdEncoding.AppendEncode(nil, body))
	}
	return work
}
