package load

import (
	"bytes"
	"crypto/rand"
	"slices"
	"time"
)

const (
	// MinBodyBytes is the room for the sequence number that opens each body.
	MinBodyBytes = 8
	// ringBytes of random bodies go by before one recurs, which is further back
	// than a block compressor looks.
	ringBytes = 4 << 20
	// slotMultiple keeps the slots even over any usual number of queues.
	slotMultiple = 16
)

// ring holds ready frames back to back. A send changes a few bytes of one, so the
// only copy made of a body is the kernel's.
type ring struct {
	wire                  Wire
	frames                []byte
	slots                 int64
	frameBytes, bodyBytes int
	// bodiesAt is where each frame has its bodies. They are numbered through all sends.
	bodiesAt []int
}

func newRing(wire Wire, bodyBytes int) *ring {
	batch, frameOf := 1, func(slot int, bodies [][]byte) ([]byte, []int) {
		frame, bodyAt := wire.Frame(slot, bodies[0])
		return frame, []int{bodyAt}
	}
	if batched, ok := wire.(BatchWire); ok {
		batch, frameOf = batched.Size(), batched.Batch
	}
	slots := (ringBytes/(batch*bodyBytes)/slotMultiple + 1) * slotMultiple
	r := &ring{wire: wire, slots: int64(slots), bodyBytes: bodyBytes}
	bodies := make([]byte, batch*bodyBytes)
	for slot := range slots {
		rand.Read(bodies)
		for i := range bodies {
			bodies[i] &= 0x7F // QMQ's messages are text
		}
		frame, bodiesAt := frameOf(slot, slices.Collect(slices.Chunk(bodies, bodyBytes)))
		r.frames = append(r.frames, frame...)
		r.frameBytes, r.bodiesAt = len(frame), bodiesAt
	}
	return r
}

// batch is the messages in each send.
func (r *ring) batch() int64 { return int64(len(r.bodiesAt)) }

// stamp readies between one and most sends from seq on. The frames are valid until
// the next call.
func (r *ring) stamp(seq, most int64, now time.Time) (frames []byte, count int64) {
	slot := seq % r.slots
	count = min(most, r.slots-slot, int64(writeBytes/r.frameBytes+1))
	frames = r.frames[int(slot)*r.frameBytes:][:int(count)*r.frameBytes]
	message := seq * r.batch()
	for rest := frames; len(rest) > 0; rest, seq = rest[r.frameBytes:], seq+1 {
		for _, at := range r.bodiesAt {
			for i := range MinBodyBytes {
				rest[at+i] = byte(message>>(7*i)) & 0x7F
			}
			message++
		}
		r.wire.Stamp(rest, seq, now) // last, since it may take a checksum
	}
	return frames, count
}

// number returns which message of the first sent sends body belongs to, if any.
func (r *ring) number(body []byte, sent int64) (message int64, made bool) {
	if len(body) != r.bodyBytes {
		return 0, false
	}
	for i, digit := range body[:MinBodyBytes] {
		message += int64(digit) << (7 * i)
	}
	seq := message / r.batch()
	original := r.frames[int(seq%r.slots)*r.frameBytes+r.bodiesAt[message%r.batch()]:][:r.bodyBytes]
	return message, seq < sent && bytes.Equal(body[MinBodyBytes:], original[MinBodyBytes:])
}

// A send's id on the wire is firstID plus its sequence number. It always has
// idDigits digits, so that a frame keeps its length.
const (
	firstID  = 100_000_000
	idDigits = 9
)

// putDecimal fills field with the last digits of n.
func putDecimal(field []byte, n int64) {
	for i := len(field) - 1; i >= 0; i, n = i-1, n/10 {
		field[i] = byte('0' + n%10)
	}
}

// leadingDecimal returns the number that text starts with, or -1.
func leadingDecimal(text []byte) int64 {
	var n int64
	digits := 0
	for ; digits < len(text) && text[digits]-'0' <= 9; digits++ {
		n = n*10 + int64(text[digits]-'0')
	}
	if digits == 0 {
		return -1
	}
	return n
}
