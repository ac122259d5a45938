// Package codec reads and writes the fields of Millrace's own records: integers
// as varints, and byte strings as a varint length followed by the bytes.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed means that a record ended inside a field.
var ErrMalformed = errors.New("malformed record")

// Writer is a record under construction. Like append, each method returns the longer record.
type Writer []byte

// Uint appends an unsigned integer.
func (w Writer) Uint(v uint64) Writer { return binary.AppendUvarint(w, v) }

// Int appends a signed integer.
func (w Writer) Int(v int64) Writer { return binary.AppendVarint(w, v) }

// Bool appends one byte.
func (w Writer) Bool(v bool) Writer {
	if v {
		return append(w, 1)
	}
	return append(w, 0)
}

// Bytes appends a byte string.
func (w Writer) Bytes(v []byte) Writer { return append(w.Uint(uint64(len(v))), v...) }

// Text appends a string as Bytes would.
func (w Writer) Text(v string) Writer { return append(w.Uint(uint64(len(v))), v...) }

// Reader takes fields off a record. After a malformed field it yields zero
// values, so a caller checks Err once, at the end.
type Reader struct {
	rest []byte
	bad  bool
}

// NewReader reads record, which must outlive the byte strings taken from it.
func NewReader(record []byte) Reader { return Reader{rest: record} }

// Uint reads an unsigned integer.
func (r *Reader) Uint() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		v := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Uints fills values, faster than a Uint for each would.
func (r *Reader) Uints(values []uint64) {
	rest, at := r.rest, 0
	for i := range values {
		var v uint64
		for shift, more := 0, true; more; shift, at = shift+7, at+1 {
			if at >= len(rest) || shift > 63 {
				r.Fail()
				return
			}
			v, more = v|uint64(rest[at]&0x7f)<<(shift&63), rest[at] >= 0x80
		}
		values[i] = v
	}
	r.rest = rest[at:]
}

// Int reads a signed integer.
func (r *Reader) Int() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Bool reads one byte.
func (r *Reader) Bool() bool { return r.Uint() != 0 }

// Bytes reads a byte string without copying it.
func (r *Reader) Bytes() []byte { return r.Take(r.Uint()) }

// Text reads a byte string as a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Take reads n raw bytes without copying them.
func (r *Reader) Take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.Fail()
		return nil
	}
	v := r.rest[:n:n]
	r.rest = r.rest[n:]
	return v
}

// Rest reads all that is left.
func (r *Reader) Rest() []byte { return r.Take(uint64(len(r.rest))) }

// More reports whether anything is left.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Err returns ErrMalformed if any field was.
func (r *Reader) Err() error {
	if r.bad {
		return ErrMalformed
	}
	return nil
}

// Fail marks the record as malformed, for a field that has a value it cannot have.
func (r *Reader) Fail() { r.rest, r.bad = nil, true }
