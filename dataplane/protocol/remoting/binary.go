package remoting

import (
	"encoding/binary"
	"errors"
)

// The binary header, big-endian:
//
//	code i16 | language u8 | version i16 | opaque i32 | flag i32
//	remark length i32 | remark
//	fields length i32 | { key length i16 | key | value length i32 | value }...
const binaryFixedBytes = 13

var errBinaryHeader = errors.New("a length in the binary header runs past its end")

func (c *Command) decodeBinary(header []byte) error {
	if len(header) < binaryFixedBytes {
		return errBinaryHeader
	}
	c.Code = Code(binary.BigEndian.Uint16(header))
	c.Language = Language(header[2])
	c.Version = int32(binary.BigEndian.Uint16(header[3:]))
	c.opaque = int32(binary.BigEndian.Uint32(header[5:]))
	c.flag = int32(binary.BigEndian.Uint32(header[9:]))

	var fields []byte
	var ok bool
	c.Remark, header, _ = cutSized(header[binaryFixedBytes:], 4)
	fields, _, ok = cutSized(header, 4)
	for len(fields) > 0 {
		if len(c.Fields) == MaxFields {
			return errTooManyFields
		}
		f := c.Fields.extend()
		f.Key, fields, _ = cutSized(fields, 2)
		f.Value, fields, ok = cutSized(fields, 4)
	}
	if !ok {
		return errBinaryHeader
	}
	return nil
}

// cutSized splits off a value that follows its length of 2 or 4 bytes. On failure
// rest is empty, so the next cut fails too.
func cutSized(p []byte, lengthBytes int) (value, rest []byte, ok bool) {
	if len(p) < lengthBytes {
		return nil, nil, false
	}
	n := int(binary.BigEndian.Uint16(p))
	if lengthBytes == 4 {
		n = int(binary.BigEndian.Uint32(p))
	}
	if p = p[lengthBytes:]; n > len(p) {
		return nil, nil, false
	}
	return p[:n:n], p[n:], true
}

// appendBinaryHead appends the header up to the length of its fields, left zero.
func appendBinaryHead(dst []byte, h head) []byte {
	dst = binary.BigEndian.AppendUint16(dst, uint16(h.code))
	dst = append(dst, byte(h.language))
	dst = binary.BigEndian.AppendUint16(dst, Version)
	dst = binary.BigEndian.AppendUint32(dst, uint32(h.opaque))
	dst = binary.BigEndian.AppendUint32(dst, uint32(h.flag))
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(h.remark))), h.remark...)
	return binary.BigEndian.AppendUint32(dst, 0)
}

func appendBinaryField[K, V text](dst []byte, key K, value V) []byte {
	dst = append(binary.BigEndian.AppendUint16(dst, uint16(len(key))), key...)
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(value))), value...)
}
