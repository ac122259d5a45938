package remoting

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Field is one of a header's extFields. On the wire every value is text.
type Field struct{ Key, Value []byte }

// String returns a text field.
func String(key, value string) Field { return Field{[]byte(key), []byte(value)} }

// Int returns a number field.
func Int[T ~int | ~int32 | ~int64](key string, value T) Field {
	return Field{[]byte(key), strconv.AppendInt(nil, int64(value), 10)}
}

// Fields are in wire order. A few of them are searched faster than a map is built.
type Fields []Field

// Get returns the value under key. Of repeated keys the last counts, as it does in
// RocketMQ's own maps.
func (fs Fields) Get(key string) (value []byte, ok bool) {
	for i := range slices.Backward(fs) {
		// The first byte settles most comparisons without a call.
		if k := fs[i].Key; len(k) == len(key) && (len(k) == 0 || k[0] == key[0] && string(k) == key) {
			return fs[i].Value, true
		}
	}
	return nil, false
}

// extend adds a field for the caller to fill. Appending a filled one takes twice as long,
// since the processor stalls on copying what it has only just written.
func (fs *Fields) extend() *Field {
	*fs = append(*fs, Field{})
	return &(*fs)[len(*fs)-1]
}

// Without removes every field under key, in place.
func (fs Fields) Without(key string) Fields {
	return slices.DeleteFunc(fs, func(f Field) bool { return string(f.Key) == key })
}

// Reader returns typed access to fs.
func (fs Fields) Reader() FieldReader {
	r := FieldReader{fields: fs}
	for i := range fs {
		if key := fs[i].Key; isLetter(key) {
			r.byLetter[key[0]-'a'] = uint8(i + 1)
		}
	}
	return r
}

func isLetter[T text](key T) bool { return len(key) == 1 && key[0]-'a' < 26 }

// FieldReader reads typed fields, and keeps the first failure for Err. A getter
// whose name ends in Or is for an optional field.
type FieldReader struct {
	fields Fields
	// byLetter finds the one-letter keys of a send without a search. It holds an index plus one.
	byLetter [26]uint8
	err      error
}

// Optional returns a view of a field, or nil if it is absent.
func (r *FieldReader) Optional(key string) []byte {
	value, _ := r.get(key)
	return value
}

func (r *FieldReader) get(key string) (value []byte, ok bool) {
	if !isLetter(key) {
		return r.fields.Get(key)
	}
	if i := r.byLetter[key[0]-'a']; i > 0 {
		return r.fields[i-1].Value, true
	}
	return nil, false
}

// Err names the first field that was missing or malformed.
func (r *FieldReader) Err() error { return r.err }

func (r *FieldReader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

// Bytes returns a view of a field.
func (r *FieldReader) Bytes(key string) []byte {
	value, ok := r.get(key)
	if !ok {
		r.fail("the field %q is missing", key)
	}
	return value
}

// String returns a copy of a field.
func (r *FieldReader) String(key string) string { return string(r.Bytes(key)) }

// StringOr returns a copy of a field, or fallback if it is absent or empty.
func (r *FieldReader) StringOr(key, fallback string) string {
	if value := r.Optional(key); len(value) > 0 {
		return string(value)
	}
	return fallback
}

// Int32 returns a 32-bit number.
func (r *FieldReader) Int32(key string) int32 { return int32(r.parseInt(key, r.Bytes(key), 32)) }

// Int64 returns a 64-bit number.
func (r *FieldReader) Int64(key string) int64 { return r.parseInt(key, r.Bytes(key), 64) }

// Int32Or returns a 32-bit number, or fallback if the field is absent or empty.
func (r *FieldReader) Int32Or(key string, fallback int32) int32 {
	return int32(r.intOr(key, int64(fallback), 32))
}

// Int64Or returns a 64-bit number, or fallback if the field is absent or empty.
func (r *FieldReader) Int64Or(key string, fallback int64) int64 { return r.intOr(key, fallback, 64) }

// BoolOr returns true or false, in any letter case, or fallback if the field is
// absent or empty.
func (r *FieldReader) BoolOr(key string, fallback bool) bool {
	value := r.Optional(key)
	switch {
	case len(value) == 0:
		return fallback
	case strings.EqualFold(string(value), "true"):
		return true
	case !strings.EqualFold(string(value), "false"):
		r.fail("the field %q must be true or false, not %.40q", key, value)
	}
	return false
}

func (r *FieldReader) intOr(key string, fallback int64, bits int) int64 {
	if value := r.Optional(key); len(value) > 0 {
		return r.parseInt(key, value, bits)
	}
	return fallback
}

func (r *FieldReader) parseInt(key string, value []byte, bits int) int64 {
	n, ok := parseInt(value, bits)
	if !ok {
		r.fail("the field %q must be a %d-bit integer, not %.40q", key, bits, value)
	}
	return n
}

func parseInt(text []byte, bits int) (int64, bool) {
	// A send has ten numbers. Nearly all are plain digits, too few to overflow.
	var n int64
	plain := len(text) > 0 && len(text) < 19
	for _, b := range text {
		n, plain = 10*n+int64(b-'0'), plain && b-'0' <= 9
	}
	if plain && n>>(bits-1) == 0 {
		return n, true
	}
	n, err := strconv.ParseInt(string(text), 10, bits)
	if err != nil {
		return 0, false
	}
	return n, true
}
