package wire

import (
	"errors"
	"hash/crc32"
)

// The keys that clients reserve in a body.
const (
	KeyPrefix       = "qmq_"
	KeyCreateTime   = "qmq_createTime"
	KeyScheduleTime = "qmq_scheduleReceiveTime"
	// KeyTimes counts deliveries from 1.
	KeyTimes       = "qmq_times"
	KeyGroup       = "qmq_consumerGroupName"
	KeyAppCode     = "qmq_appCode"
	KeyPullOffset  = "qmq_pullOffset"
	KeyCorruptData = "qmq_corruptData"
)

// Java throws on a message beyond these, and then never acks it.
const (
	MaxTags = 10
	// MaxIDChars counts UTF-16 units.
	MaxIDChars = 100
)

const (
	flagDelayed = 2
	flagTagged  = 4
)

// ErrChecksum leaves the message decoded, and the rest of the send readable.
var ErrChecksum = errors.New("the message does not match its CRC")

// Message is one message of a send or a delivery:
//
//	flags i8 | created i64 | due i64 | subject str | id str | [ count i8 | tag str... ] | length i32 | pairs
type Message struct {
	CreatedAt int64
	// DueAt means nothing unless Delayed is set.
	Delayed     bool
	DueAt       int64
	Subject, ID []byte
	Tags        [][]byte
	Pairs       []byte
}

// Decode reads the first message of body, reusing the memory of Tags.
func (m *Message) Decode(body []byte) (rest []byte, err error) {
	r := reader{rest: body}
	flags := r.int8()
	m.Delayed, m.CreatedAt, m.DueAt = flags&flagDelayed != 0, r.int64(), r.int64()
	m.Subject, m.ID, m.Tags = r.bytes(), r.bytes(), m.Tags[:0]
	if flags&flagTagged != 0 {
		for range r.int8() {
			m.Tags = append(m.Tags, r.bytes())
		}
	}
	m.Pairs = r.take(int(r.int32()))
	return r.rest, r.err
}

// Append appends the message.
func (m *Message) Append(dst []byte) []byte {
	var flags byte
	if m.Delayed {
		flags |= flagDelayed
	}
	if len(m.Tags) > 0 {
		flags |= flagTagged
	}
	dst = appendInt64(appendInt64(append(dst, flags), m.CreatedAt), m.DueAt)
	if dst = appendText(appendText(dst, m.Subject), m.ID); len(m.Tags) > 0 {
		dst = append(dst, byte(len(m.Tags)))
	}
	for _, tag := range m.Tags {
		dst = appendText(dst, tag)
	}
	return append(appendInt32(dst, int32(len(m.Pairs))), m.Pairs...)
}

// DecodeSent reads the first message of a send, whose body is
//
//	{ CRC-32 i64 | message }...      without the CRC in version 3
func (m *Message) DecodeSent(body []byte, v Version) (rest []byte, err error) {
	if v <= Version3 {
		return m.Decode(body)
	}
	r := reader{rest: body}
	sum := r.int64()
	if rest, err = m.Decode(r.rest); err == nil && sum != int64(crc32.ChecksumIEEE(r.rest[:len(r.rest)-len(rest)])) {
		err = ErrChecksum
	}
	return rest, err
}

// AppendSent appends the message to a send.
func (m *Message) AppendSent(dst []byte, v Version) []byte {
	if v <= Version3 {
		return m.Append(dst)
	}
	start := len(dst)
	dst = m.Append(appendInt64(dst, 0))
	appendInt64(dst[:start], int64(crc32.ChecksumIEEE(dst[start+8:])))
	return dst
}

// Verdict is what became of one message of a send.
type Verdict int32

// The verdicts. There is also 4, after which Java never uses the broker group again.
const (
	Stored Verdict = 0
	// Blocked fails the message at once, and NotStored makes the client try again.
	Blocked   Verdict = 5
	NotStored Verdict = 6
)

// Result is an entry in the reply to a send, which lists only failures except in version 3:
//
//	{ id str | verdict i32 | remark str }...
type Result struct {
	ID      []byte
	Verdict Verdict
	Remark  string
}

// Append appends the result.
func (res Result) Append(dst []byte) []byte {
	return appendText(appendInt32(appendText(dst, res.ID), int32(res.Verdict)), res.Remark)
}

// DecodeResults reads the reply to a send.
func DecodeResults(body []byte) (results []Result, err error) {
	r := reader{rest: body}
	for len(r.rest) > 0 {
		results = append(results, Result{ID: r.bytes(), Verdict: Verdict(r.int32()), Remark: r.text()})
	}
	return results, r.err
}

// BeginDelivery starts the reply to a pull. Clients count on from the first message's sequence:
//
//	sequence i64 | -1 i64 | message...
func BeginDelivery(dst []byte, first int64) []byte { return appendInt64(appendInt64(dst, first), -1) }

// DecodeDelivery reads the reply to a pull.
func DecodeDelivery(body []byte) (first int64, messages []Message, err error) {
	r := reader{rest: body}
	first, _ = r.int64(), r.int64()
	for len(r.rest) > 0 {
		var m Message
		r.rest, r.err = m.Decode(r.rest)
		messages = append(messages, m)
	}
	return first, messages, r.err
}
