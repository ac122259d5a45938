package load

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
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
		binary.BigEndian.PutUint64(rest[r.bodyAt:], uint64(seq))
		r.wire.Stamp(rest, seq, now) // last, since it may take a checksum
	}
	return frames, count
}

// made reports whether body belongs to one of the first sent sends.
func (r *ring) made(body []byte, sent int64) bool {
	if len(body) != r.bodyBytes {
		return false
	}
	seq := binary.BigEndian.Uint64(body)
	original := r.frames[int(seq%uint64(r.slots))*r.frameBytes+r.bodyAt:][:r.bodyBytes]
	return seq < uint64(sent) && bytes.Equal(body[MinBodyBytes:], original[MinBodyBytes:])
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
