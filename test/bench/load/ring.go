package load

import (
	"bytes"
	"crypto/rand"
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
	wire                          Wire
	frames                        []byte
	slots                         int64
	frameBytes, bodyAt, bodyBytes int
}

func newRing(wire Wire, bodyBytes int) *ring {
	slots := (ringBytes/bodyBytes/slotMultiple + 1) * slotMultiple
	r := &ring{wire: wire, slots: int64(slots), bodyBytes: bodyBytes}
	body := make([]byte, bodyBytes)
	for slot := range slots {
		rand.Read(body)
		for i := range body {
			body[i] &= 0x7F // QMQ's messages are text
		}
		frame, bodyAt := wire.Frame(slot, body)
		r.frames = append(r.frames, frame...)
		r.frameBytes, r.bodyAt = len(frame), bodyAt
	}
	return r
}

// stamp readies between one and most sends from seq on. The frames are valid until
// the next call.
func (r *ring) stamp(seq, most int64, now time.Time) (frames []byte, count int64) {
	slot := seq % r.slots
	count = min(most, r.slots-slot, int64(writeBytes/r.frameBytes+1))
	frames = r.frames[int(slot)*r.frameBytes:][:int(count)*r.frameBytes]
	for rest := frames; len(rest) > 0; rest, seq = rest[r.frameBytes:], seq+1 {
		for i := range MinBodyBytes {
			rest[r.bodyAt+i] = byte(seq>>(7*i)) & 0x7F
		}
		r.wire.Stamp(rest, seq, now) // last, since it may take a checksum
	}
	return frames, count
}

// number returns which of the first sent sends body belongs to, if any.
func (r *ring) number(body []byte, sent int64) (seq int64, made bool) {
	if len(body) != r.bodyBytes {
		return 0, false
	}
	for i, digit := range body[:MinBodyBytes] {
		seq += int64(digit) << (7 * i)
	}
	original := r.frames[int(seq%r.slots)*r.frameBytes+r.bodyAt:][:r.bodyBytes]
	return seq, seq < sent && bytes.Equal(body[MinBodyBytes:], original[MinBodyBytes:])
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
