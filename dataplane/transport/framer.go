package transport

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/panjf2000/gnet/v2/pkg/pool/byteslice"
)

const (
	// tlsHandshake opens every TLS stream. As a length it would be over 350 MiB.
	tlsHandshake = 0x16
	// An oversized payload of up to maxSkipBytes is judged by its first headBytes.
	maxSkipBytes = 256 << 20
	headBytes    = 4
)

// Framer cuts a stream, fed in pieces of any size, into payloads. A frame that
// lies within one piece is handed on in place; only one that straddles pieces is
// copied. It is for one goroutine.
type Framer struct {
	MaxFrameBytes int
	// Skip, if set, sees the head of an oversized payload and says whether to step over it.
	Skip func(head []byte) bool

	started   bool
	prefix    [PrefixBytes]byte
	prefixLen int
	// partial grows with the bytes received, not with the length announced.
	partial []byte
	// skipBytes is what is left of a payload that is being stepped over.
	skipBytes int
}

// Feed calls frame for each payload that data completes, until one fails. After
// an error the stream cannot be read further.
func (f *Framer) Feed(data []byte, frame func(payload []byte) error) error {
	if !f.started && len(data) > 0 {
		f.started = true
		if data[0] == tlsHandshake {
			return ReasonTLS
		}
	}
	for len(data) > f.skipBytes {
		data, f.skipBytes = data[f.skipBytes:], 0
		if f.prefixLen < PrefixBytes {
			n := copy(f.prefix[f.prefixLen:], data)
			data = data[n:]
			if f.prefixLen += n; f.prefixLen < PrefixBytes {
				return nil
			}
		}
		size := int(binary.BigEndian.Uint32(f.prefix[:]))
		wanted, oversized := size, size > f.MaxFrameBytes
		if oversized {
			if f.Skip == nil || size > maxSkipBytes {
				return f.errOversized(size)
			}
			wanted = min(size, headBytes)
		}
		n := min(wanted-len(f.partial), len(data))
		payload := data[:n:n]
		data = data[n:]
		if n < wanted {
			if f.partial = appendPooled(f.partial, payload); len(f.partial) < wanted {
				return nil
			}
			payload = f.partial[:wanted:wanted]
		}
		var err error
		switch {
		case !oversized:
			err = frame(payload)
		case f.Skip(payload):
			f.skipBytes = size - wanted
		default:
			return f.errOversized(size)
		}
		f.Reset()
		if err != nil {
			return err
		}
	}
	f.skipBytes -= len(data)
	return nil
}

func (f *Framer) errOversized(size int) error {
	return fmt.Errorf("%w: %d bytes, and the limit is %d", ReasonOversized, size, f.MaxFrameBytes)
}

// AppendFrame appends payload with its length in front.
func AppendFrame(dst, payload []byte) []byte {
	dst = slices.Grow(dst, PrefixBytes+len(payload))
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(payload))), payload...)
}

// MidFrame reports whether the stream so far ends within a frame that it has not skipped.
func (f *Framer) MidFrame() bool { return f.prefixLen > 0 }

// Reset drops the unfinished frame, if any, and gives up its memory.
func (f *Framer) Reset() {
	f.prefixLen = 0
	if f.partial != nil {
		byteslice.Put(f.partial)
		f.partial = nil
	}
}

// appendPooled is append for a buffer from gnet's pool. The pool's sizes are
// powers of two, so growth costs linear time.
func appendPooled(buf, p []byte) []byte {
	if need := len(buf) + len(p); need > cap(buf) {
		grown := byteslice.Get(max(need, 4<<10))[:len(buf)]
		copy(grown, buf)
		byteslice.Put(buf)
		buf = grown
	}
	return append(buf, p...)
}
