package load

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/millrace/millrace/test/internal/remoting"
)

// batchProperties are those that the Java client gives each tagged message of a batch.
const batchProperties = "UNIQ_KEY\x017F0004013D0C1DBD16A6079" + keyMark + "\x02WAIT\x01true\x02TAGS\x01TagA\x02"

// batchHeader has an id of the batch's own, and no tag.
var batchHeader = strings.NewReplacer(`"code":310`, `"code":320`, `"m":"false"`, `"m":"true"`, `TAGS\u0001TagA\u0002`, "").Replace(javaHeader)

// RocketMQBatches is batch sends (request 320), each to one queue. The body repeats:
//
//	length u32 | magic u32 | checksum u32 | flag u32 | body length u32 | body | properties length u16 | properties
type RocketMQBatches struct {
	*RocketMQ
	size   int
	keysAt []int
}

// NewRocketMQBatches is NewRocketMQ for size messages in a send.
func NewRocketMQBatches(topic string, route remoting.Route, size int) (*RocketMQBatches, error) {
	single, err := NewRocketMQ(topic, route)
	return &RocketMQBatches{RocketMQ: single, size: size}, err
}

// Size implements BatchWire.
func (w *RocketMQBatches) Size() int { return w.size }

// Batch implements BatchWire.
func (w *RocketMQBatches) Batch(slot int, bodies [][]byte) (frame []byte, bodiesAt []int) {
	frame = remoting.Frame(fmt.Appendf(nil, batchHeader, w.topic, slot%w.route.Queues, w.route.BrokerName), nil)
	w.findMarks(frame)
	w.keysAt = w.keysAt[:0]
	for _, body := range bodies {
		frame = binary.BigEndian.AppendUint32(frame, uint32(5*4+len(body)+2+len(batchProperties)))
		frame = binary.BigEndian.AppendUint32(append(frame, make([]byte, 3*4)...), uint32(len(body)))
		bodiesAt = append(bodiesAt, len(frame))
		frame = binary.BigEndian.AppendUint16(append(frame, body...), uint16(len(batchProperties)))
		w.keysAt = append(w.keysAt, len(frame)+bytes.Index([]byte(batchProperties), []byte(keyMark)))
		frame = append(frame, batchProperties...)
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame, bodiesAt
}

// Stamp implements Wire.
func (w *RocketMQBatches) Stamp(frame []byte, seq int64, now time.Time) {
	w.RocketMQ.Stamp(frame, seq, now)
	for i, at := range w.keysAt {
		putDecimal(frame[at:][:idDigits], firstID+seq*int64(w.size)+int64(i))
	}
}
