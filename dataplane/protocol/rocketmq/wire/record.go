package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net/netip"
)

// SysFlag describes a message's body, transaction state and record layout.
type SysFlag int32

// The bits and bit fields of a SysFlag.
const (
	Compressed SysFlag = 0x1
	MultiTags  SysFlag = 0x2

	TransactionMask     SysFlag = 0xC
	TransactionPrepared SysFlag = 0x4
	TransactionCommit   SysFlag = 0x8
	TransactionRollback SysFlag = 0xC

	BornHostV6  SysFlag = 0x10
	StoreHostV6 SysFlag = 0x20
	// PackedBatchMask would make Java clients read a body as further records.
	PackedBatchMask SysFlag = 0xC0

	// Under CodecMask, zero also means zlib.
	CodecMask SysFlag = 0x700
	CodecLZ4  SysFlag = 0x100
	CodecZstd SysFlag = 0x200
	CodecZlib SysFlag = 0x300
)

const (
	recordMagic = 0xDAA320A7
	// longTopicMagic announces a topic length of two bytes. Only Java 5.x reads it.
	longTopicMagic = 0xDAA320AB
)

// Record is a message as a consumer receives it. A pull's body is records back to back:
//
//	size i32, itself included | magic u32 | body CRC-32 i31 | queue id i32 | flag i32
//	queue offset i64 | locator i64 | sysFlag i32
//	born time i64 | born host | store time i64 | store host
//	reconsume times i32 | prepared locator i64
//	body length i32 | body | topic length i8 | topic | properties length i16 | properties
//
// A host is an address of 4 bytes, or 16 if sysFlag says so, and a port i32.
type Record struct {
	Topic       []byte
	QueueID     int32
	QueueOffset int64
	// Locator is RocketMQ's commitLogOffset: opaque to clients, who hand it back.
	Locator int64
	// Flag is the application's own.
	Flag            int32
	SysFlag         SysFlag
	BornMillis      int64
	BornHost        netip.AddrPort
	StoreMillis     int64
	StoreHost       netip.AddrPort
	ReconsumeTimes  int32
	PreparedLocator int64
	Body            []byte
	Properties      Properties
}

var errTooLong = errors.New("a record's topic and properties must each fit in 32767 bytes")

// AppendRecord appends r. The layout bits of the sysFlag come from what is written,
// never from r.SysFlag. On error dst is unchanged, since Java drops all that
// follows a malformed record.
func AppendRecord(dst []byte, r *Record) ([]byte, error) {
	if len(r.Topic) > math.MaxInt16 || len(r.Properties) > MaxPropertiesBytes {
		return dst, errTooLong
	}
	sysFlag := r.SysFlag &^ (BornHostV6 | StoreHostV6 | PackedBatchMask)
	if r.BornHost.Addr().Unmap().Is6() {
		sysFlag |= BornHostV6
	}
	if r.StoreHost.Addr().Unmap().Is6() {
		sysFlag |= StoreHostV6
	}
	magic := uint32(recordMagic)
	if len(r.Topic) > MaxTopicBytes {
		magic = longTopicMagic
	}

	start := len(dst)
	dst = appendInt32(dst, 0)
	dst = binary.BigEndian.AppendUint32(dst, magic)
	dst = binary.BigEndian.AppendUint32(dst, crc32.ChecksumIEEE(r.Body)&math.MaxInt32)
	dst = appendInt32(appendInt32(dst, r.QueueID), r.Flag)
	dst = appendInt64(appendInt64(dst, r.QueueOffset), r.Locator)
	dst = appendInt32(dst, int32(sysFlag))
	dst = appendHost(appendInt64(dst, r.BornMillis), r.BornHost)
	dst = appendHost(appendInt64(dst, r.StoreMillis), r.StoreHost)
	dst = appendInt64(appendInt32(dst, r.ReconsumeTimes), r.PreparedLocator)
	dst = append(appendInt32(dst, int32(len(r.Body))), r.Body...)
	if magic == longTopicMagic {
		dst = append(dst, byte(len(r.Topic)>>8))
	}
	dst = append(append(dst, byte(len(r.Topic))), r.Topic...)
	dst = append(appendInt16(dst, len(r.Properties)), r.Properties...)
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start))
	return dst, nil
}

// Decode fills r with views of the first record in p, and returns what follows it.
func (r *Record) Decode(p []byte) (rest []byte, err error) {
	c := cursor{rest: p}
	size, magic := c.int32(), uint32(c.int32())
	if !c.short && magic != recordMagic && magic != longTopicMagic {
		return nil, fmt.Errorf("a message record has the unknown magic number %#x", magic)
	}
	c.int32() // As in RocketMQ's clients, the CRC goes unchecked.
	r.QueueID, r.Flag = c.int32(), c.int32()
	r.QueueOffset, r.Locator = c.int64(), c.int64()
	r.SysFlag = SysFlag(c.int32())
	r.BornMillis, r.BornHost = c.int64(), c.host(r.SysFlag&BornHostV6 != 0)
	r.StoreMillis, r.StoreHost = c.int64(), c.host(r.SysFlag&StoreHostV6 != 0)
	r.ReconsumeTimes, r.PreparedLocator = c.int32(), c.int64()
	r.Body = c.bytes(int(c.int32()))
	if magic == longTopicMagic {
		r.Topic = c.bytes(int(c.int16()))
	} else {
		r.Topic = c.bytes(int(c.fixed(1)[0]))
	}
	r.Properties = c.bytes(int(c.int16()))
	if c.short || int(size) != len(p)-len(c.rest) {
		return nil, errors.New("a message record is cut short, or its lengths disagree")
	}
	return c.rest, nil
}

// appendHost writes the zero AddrPort as 0.0.0.0:0.
func appendHost(dst []byte, host netip.AddrPort) []byte {
	switch addr := host.Addr().Unmap(); {
	case addr.Is4():
		octets := addr.As4()
		dst = append(dst, octets[:]...)
	case addr.Is6():
		dst = append(dst, addr.AsSlice()...)
	default:
		dst = appendInt32(dst, 0)
	}
	return appendInt32(dst, int32(host.Port()))
}

func (c *cursor) host(v6 bool) netip.AddrPort {
	size := 4
	if v6 {
		size = 16
	}
	addr, _ := netip.AddrFromSlice(c.fixed(size))
	return netip.AddrPortFrom(addr, uint16(c.int32()))
}

// AppendOffsetID appends the offset message id, the msgId of a send's reply: the
// store host and the locator, as in a record, in upper-case hex.
func AppendOffsetID(dst []byte, storeHost netip.AddrPort, locator int64) []byte {
	const digits = "0123456789ABCDEF"
	var raw [16 + 4 + 8]byte
	id := appendInt64(appendHost(raw[:0], storeHost), locator)
	var text [2 * len(raw)]byte
	for i, b := range id {
		text[2*i], text[2*i+1] = digits[b>>4], digits[b&0xF]
	}
	return append(dst, text[:2*len(id)]...)
}
