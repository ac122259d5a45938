package wire

import "errors"

// BatchItem is one message of a batch send, whose body is items back to back:
//
//	size i32, itself included | 0 i32 | 0 i32 | flag i32
//	body length i32 | body | properties length i16 | properties
type BatchItem struct {
	Flag       int32
	Body       []byte
	Properties Properties
}

// Size is the length of the encoded item.
func (it *BatchItem) Size() int { return 5*4 + len(it.Body) + 2 + len(it.Properties) }

// AppendBatchItem appends it, whose properties must be within MaxPropertiesBytes.
func AppendBatchItem(dst []byte, it *BatchItem) []byte {
	dst = appendInt64(appendInt32(dst, int32(it.Size())), 0)
	dst = append(appendInt32(appendInt32(dst, it.Flag), int32(len(it.Body))), it.Body...)
	return append(appendInt16(dst, len(it.Properties)), it.Properties...)
}

var errBatchItem = errors.New("a batch item is cut short, or its lengths disagree")

// Decode fills it with views of the first item in p, and returns what follows it.
func (it *BatchItem) Decode(p []byte) (rest []byte, err error) {
	c := cursor{rest: p}
	size := c.int32()
	c.int64()
	it.Flag = c.int32()
	it.Body = c.bytes(int(c.int32()))
	it.Properties = c.bytes(int(c.int16()))
	if c.short || int(size) != it.Size() {
		return nil, errBatchItem
	}
	return c.rest, nil
}
