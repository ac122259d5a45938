// Package field reads and writes what CAT's frames and the monitor's own records
// are made of: varints, bytes led by their length, and text between separators.
package field

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
)

// Cut splits text at the first separator. Without one, after is empty.
func Cut(text []byte, separator byte) (before, after []byte) {
	if i := bytes.IndexByte(text, separator); i >= 0 {
		return text[:i], text[i+1:]
	}
	return text, nil
}

// AppendBytes appends b, led by its length.
func AppendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// AppendFloat appends a number's IEEE 754 bits as a varint. Their bytes are reversed,
// which makes a round number short.
func AppendFloat(dst []byte, v float64) []byte {
	return binary.AppendUvarint(dst, bits.ReverseBytes64(math.Float64bits(v)))
}

// Reader takes fields from the front of a buffer. After a field that is cut short
// it returns zero values, so a caller checks Failed once, at the end.
type Reader struct {
	buf    []byte
	next   int
	failed bool
}

// NewReader returns a Reader whose results point into buf.
func NewReader(buf []byte) Reader { return Reader{buf: buf} }

// More reports whether bytes are left.
func (r *Reader) More() bool { return r.next < len(r.buf) }

// Offset returns how many bytes have been read.
func (r *Reader) Offset() int { return r.next }

// Failed reports whether a field was cut short or overlong.
func (r *Reader) Failed() bool { return r.failed }

// Skip steps over the next byte if it is b.
func (r *Reader) Skip(b byte) bool {
	if !r.More() || r.buf[r.next] != b {
		return false
	}
	r.next++
	return true
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if !r.More() {
		r.fail()
		return 0
	}
	r.next++
	return r.buf[r.next-1]
}

// Uvarint reads an unsigned LEB128 number.
func (r *Reader) Uvarint() uint64 {
	if r.More() && r.buf[r.next] < 0x80 {
		r.next++
		return uint64(r.buf[r.next-1])
	}
	v, n := binary.Uvarint(r.buf[r.next:])
	if n <= 0 {
		r.fail()
		return 0
	}
	r.next += n
	return v
}

// Float reads what AppendFloat wrote.
func (r *Reader) Float() float64 { return math.Float64frombits(bits.ReverseBytes64(r.Uvarint())) }

// Bytes reads a length and that many bytes.
func (r *Reader) Bytes() []byte {
	if buf, at := r.buf, r.next; uint(at) < uint(len(buf)) && buf[at] < 0x80 {
		if end := at + 1 + int(buf[at]); end <= len(buf) {
			r.next = end
			return buf[at+1 : end : end]
		}
	}
	n := r.Uvarint()
	if n > uint64(len(r.buf)-r.next) {
		r.fail()
		return nil
	}
	start := r.next
	r.next += int(n)
	return r.buf[start:r.next:r.next]
}

// Rest reads all that is left.
func (r *Reader) Rest() []byte {
	rest := r.buf[r.next:]
	r.next = len(r.buf)
	return rest
}

func (r *Reader) fail() { r.next, r.failed = len(r.buf), true }
