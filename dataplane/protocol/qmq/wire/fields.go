package wire

import "encoding/binary"

// reader takes fields off a body. After a malformed one it yields zeros, so a caller checks err once.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail() { r.rest, r.err = nil, ErrMalformed }

func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.fail()
		return nil
	}
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

var zeros [8]byte

func (r *reader) number(size int) []byte {
	if field := r.take(size); field != nil {
		return field
	}
	return zeros[:]
}

func (r *reader) int8() int     { return int(int8(r.number(1)[0])) }
func (r *reader) int16() int    { return int(int16(binary.BigEndian.Uint16(r.number(2)))) }
func (r *reader) int32() int32  { return int32(binary.BigEndian.Uint32(r.number(4))) }
func (r *reader) int64() int64  { return int64(binary.BigEndian.Uint64(r.number(8))) }
func (r *reader) bool() bool    { return r.int8() != 0 }
func (r *reader) bytes() []byte { return r.take(r.int16()) }
func (r *reader) text() string  { return string(r.bytes()) }

func appendInt16(dst []byte, v int) []byte   { return binary.BigEndian.AppendUint16(dst, uint16(v)) }
func appendInt32(dst []byte, v int32) []byte { return binary.BigEndian.AppendUint32(dst, uint32(v)) }
func appendInt64(dst []byte, v int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(v)) }

func appendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func appendText[T string | []byte](dst []byte, text T) []byte {
	return append(appendInt16(dst, len(text)), text...)
}
