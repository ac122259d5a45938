package load

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"time"
)

// Where a send has what changes, and where a reply has its status and body.
const (
	qmqStatusAt  = 10
	qmqOpaqueAt  = 14
	qmqBodyAt    = 24
	qmqMessageAt = qmqBodyAt + 8
)

// QMQ is sends of one tagged message each, with the pairs that Java client 1.1.43 adds. The body is the pair "body".
type QMQ struct {
	// DueAt, if set, delays the messages. MoreTags is how many take turns with TagA: 0, 1, 3, 7 or 15.
	DueAt    time.Time
	MoreTags int

	subject string
	idAt    int
}

// NewQMQ returns the wire for a subject.
func NewQMQ(subject string) *QMQ {
	w := &QMQ{subject: subject}
	frame, _ := w.Frame(0, nil)
	w.idAt = bytes.Index(frame, []byte(keyMark))
	return w
}

func appendTexts(dst []byte, texts ...string) []byte {
	for _, text := range texts {
		dst = append(binary.BigEndian.AppendUint16(dst, uint16(len(text))), text...)
	}
	return dst
}

// Frame implements Wire. The server refuses a body of 64 KiB or more.
func (w *QMQ) Frame(slot int, body []byte) (frame []byte, bodyAt int) {
	const (
		header = "LEN_\x00\x12\xde\xc1\x0a\xde\x00\x0a\x00\x09OPAQ\x00\x00\x00\x00\x00\x0a"
		tagged = "CRC_____\x04CREATED_\x00\x00\x00\x00\x00\x00\x00\x00"
	)
	pairs := appendTexts(nil, "qmq_expireTime", "1798885652951", "qmq_appCode", "bench", "qmq_createTime", "1798884752951", "body", string(body))
	frame = appendTexts([]byte(header+tagged), w.subject, "270102.101232.127.0.4.1.25083."+keyMark)
	frame = append(binary.BigEndian.AppendUint32(appendTexts(append(frame, 1), "Tag"+string(rune('A'+slot%(w.MoreTags+1)))), uint32(len(pairs))), pairs...)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	if !w.DueAt.IsZero() {
		const delayed, dueAt = 2, qmqMessageAt + 9
		frame[qmqMessageAt] |= delayed
		binary.BigEndian.PutUint64(frame[dueAt:], uint64(w.DueAt.UnixMilli()))
	}
	return frame, len(frame) - len(body)
}

// Stamp implements Wire.
func (w *QMQ) Stamp(frame []byte, seq int64, now time.Time) {
	binary.BigEndian.PutUint32(frame[qmqOpaqueAt:], uint32(seq))
	binary.BigEndian.PutUint64(frame[qmqMessageAt+1:], uint64(now.UnixMilli()))
	putDecimal(frame[w.idAt:][:idDigits], firstID+seq)
	message := frame[qmqMessageAt : 4+binary.BigEndian.Uint32(frame)]
	binary.BigEndian.PutUint64(frame[qmqBodyAt:], uint64(crc32.ChecksumIEEE(message)))
}

// Parse implements Wire. Only status 0 with no failure listed confirms a send.
func (w *QMQ) Parse(input []byte, _ io.Writer) (Reply, int, error) {
	if len(input) < qmqBodyAt {
		return Reply{}, 0, nil
	}
	used := 4 + int(binary.BigEndian.Uint32(input))
	if used < qmqBodyAt {
		return Reply{}, 0, fmt.Errorf("not a QMQ frame: %x", input[:qmqBodyAt])
	}
	if len(input) < used {
		return Reply{}, 0, nil
	}
	reply := Reply{Outcome: Confirmed, Seq: int64(binary.BigEndian.Uint32(input[qmqOpaqueAt:]))}
	if used > qmqBodyAt || binary.BigEndian.Uint16(input[qmqStatusAt:]) != 0 {
		reply.Outcome, reply.Text = Refused, input[qmqStatusAt:used]
	}
	return reply, used, nil
}
