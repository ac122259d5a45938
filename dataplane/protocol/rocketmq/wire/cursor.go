package wire

import "encoding/binary"

// cursor reads fields in turn. Past the end it yields zeros and sets short.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) bytes(n int) []byte {
	if n < 0 || n > len(c.rest) {
		c.rest, c.short = nil, true
		return nil
	}
	p := c.rest[:n:n]
	c.rest = c.rest[n:]
	return p
}

var zeros [16]byte

// fixed returns exactly n bytes, at most 16.
func (c *cursor) fixed(n int) []byte {
	if p := c.bytes(n); !c.short {
		return p
	}
	return zeros[:n]
}

func (c *cursor) int16() int16 { return int16(binary.BigEndian.Uint16(c.fixed(2))) }
func (c *cursor) int32() int32 { return int32(binary.BigEndian.Uint32(c.fixed(4))) }
func (c *cursor) int64() int64 { return int64(binary.BigEndian.Uint64(c.fixed(8))) }

func appendInt16(dst []byte, n int) []byte   { return binary.BigEndian.AppendUint16(dst, uint16(n)) }
func appendInt32(dst []byte, n int32) []byte { return binary.BigEndian.AppendUint32(dst, uint32(n)) }
func appendInt64(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(n)) }
