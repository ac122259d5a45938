package load

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/millrace/millrace/test/internal/remoting"
)

// javaHeader is what Java client 5.5.1 writes for a tagged message. The blanks are
// the topic, the queue and the broker. The words in capitals are stamped per send.
const javaHeader = `{"code":310,"extFields":{"a":"bench-producers","b":"%s","c":"TBW102","d":"4","e":"%d","f":"0",` +
	`"g":"` + bornMark + `","h":"0","i":"UNIQ_KEY\u00017F0004013D0C1DBD16A6078` + keyMark +
	`\u0002WAIT\u0001true\u0002TAGS\u0001TagA\u0002","j":"0","k":"false","m":"false","n":"%s"},` +
	`"flag":0,"language":"JAVA","opaque":` + opaqueMark + `,"serializeTypeCurrentRPC":"JSON","version":515}`

const (
	bornMark   = "BORN_AT_MILLI"
	keyMark    = "KEY_COUNT"
	opaqueMark = "OPAQUE_ID"
)

var codeKey, opaqueKey = []byte(`"code":`), []byte(`"opaque":`)

// RocketMQ is single sends (request 310), spread evenly over a topic's queues.
type RocketMQ struct {
	topic                   string
	route                   remoting.Route
	bornAt, keyAt, opaqueAt int
	// born caches the digits of bornTime, which a whole write shares.
	bornTime time.Time
	born     [len(bornMark)]byte
}

// NewRocketMQ returns the wire for a topic of at most ten queues: with more,
// frames would differ in length.
func NewRocketMQ(topic string, route remoting.Route) (*RocketMQ, error) {
	if route.Queues < 1 || route.Queues > 10 {
		return nil, fmt.Errorf("topic %s has %d queues, want 1 to 10", topic, route.Queues)
	}
	w := &RocketMQ{topic: topic, route: route}
	frame, _ := w.Frame(0, nil)
	w.findMarks(frame)
	return w, nil
}

func (w *RocketMQ) findMarks(frame []byte) {
	w.bornAt = bytes.Index(frame, []byte(bornMark))
	w.keyAt = bytes.Index(frame, []byte(keyMark))
	w.opaqueAt = bytes.Index(frame, []byte(opaqueMark))
}

// Frame implements Wire.
func (w *RocketMQ) Frame(slot int, body []byte) (frame []byte, bodyAt int) {
	frame = remoting.Frame(fmt.Appendf(nil, javaHeader, w.topic, slot%w.route.Queues, w.route.BrokerName), body)
	return frame, len(frame) - len(body)
}

// Stamp implements Wire.
func (w *RocketMQ) Stamp(frame []byte, seq int64, now time.Time) {
	if !now.Equal(w.bornTime) {
		w.bornTime = now
		putDecimal(w.born[:], now.UnixMilli())
	}
	copy(frame[w.bornAt:], w.born[:])
	id := frame[w.opaqueAt:][:idDigits]
	putDecimal(id, firstID+seq)
	copy(frame[w.keyAt:], id)
}

// Parse implements Wire. Only result 0 confirms a send.
func (w *RocketMQ) Parse(input []byte, _ io.Writer) (Reply, int, error) {
	if len(input) < 8 {
		return Reply{}, 0, nil
	}
	used, headerEnd := 4+int(binary.BigEndian.Uint32(input)), 8+int(binary.BigEndian.Uint32(input[4:]))
	if headerEnd > used {
		return Reply{}, 0, fmt.Errorf("not a frame with a JSON header: %x", input[:8])
	}
	if len(input) < used {
		return Reply{}, 0, nil
	}
	header := input[8:headerEnd]
	code, opaque := numberAfter(header, codeKey), numberAfter(header, opaqueKey)
	if code < 0 || opaque < 0 {
		return Reply{}, 0, fmt.Errorf("no code or no opaque in %q", header)
	}
	if code != remoting.Success {
		return Reply{Outcome: Refused, Seq: opaque - firstID, Text: header}, used, nil
	}
	return Reply{Outcome: Confirmed, Seq: opaque - firstID}, used, nil
}

// numberAfter returns the number behind key, or -1. It searches without the
// opening quote, which is too common a byte to find quickly.
func numberAfter(header, key []byte) int64 {
	at := bytes.Index(header, key[1:])
	if at < 1 || header[at-1] != '"' {
		return -1
	}
	return leadingDecimal(header[at-1+len(key):])
}
