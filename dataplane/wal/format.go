package wal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// A segment is a preallocated file named for its number, such as 0000002a.wal.
// Integers are little-endian and checksums are CRC-32C.
//
//	segment  "MILLRWAL" | version u32 | number u32 | salt u32 | previousEnd u32 | crc u32 | record... | zeros
//	record   length u32 | synced u32 | payloadCRC u32 | headerCRC u32 | payload
//
// previousEnd is where the records of the segment before this one stop. synced
// is how far this segment was on disk when the record was appended: a bad record
// below a later record's synced is damage, and any other is a torn tail.
// headerCRC covers the salt and the record's offset too, so that bytes inside a
// payload cannot pass for a record.
const (
	formatVersion      = 1
	magic              = "MILLRWAL"
	segmentHeaderBytes = 28
	recordHeaderBytes  = 16
)

// Two lengths mark records without a payload, which cursors skip.
const (
	lengthWitness   = 0         // only notes synced
	lengthContinued = 1<<32 - 1 // the next segment exists, so its loss is noticed
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Address locates a byte of one log. Addresses grow with the log, and within a
// record they can be added to. The zero Address comes before every record.
type Address uint64

func addressOf(segment uint32, offset int64) Address {
	return Address(segment)<<32 | Address(offset)
}

// Segment returns the number of the segment that holds a.
func (a Address) Segment() uint32 { return uint32(a >> 32) }

func (a Address) offset() int64 { return int64(uint32(a)) }

// Payload returns the address of the first payload byte of the record at a.
func (a Address) Payload() Address { return a + recordHeaderBytes }

// DamageError reports bytes that were once on disk and no longer read back.
type DamageError struct {
	File   string
	Offset int64
	Cause  string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: %s", e.File, e.Offset, e.Cause)
}

type segmentHeader struct {
	number, salt, previousEnd uint32
}

func (h segmentHeader) encode() []byte {
	b := []byte(magic)
	for _, field := range []uint32{formatVersion, h.number, h.salt, h.previousEnd} {
		b = binary.LittleEndian.AppendUint32(b, field)
	}
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func decodeSegmentHeader(path string, b [segmentHeaderBytes]byte) (segmentHeader, error) {
	field := func(at int) uint32 { return binary.LittleEndian.Uint32(b[at:]) }
	if string(b[:len(magic)]) != magic || field(24) != crc32.Checksum(b[:24], castagnoli) {
		return segmentHeader{}, &DamageError{File: path, Cause: "the segment header is unreadable"}
	}
	if version := field(8); version != formatVersion {
		return segmentHeader{}, fmt.Errorf("%s has log format %d, and this release reads format %d", path, version, formatVersion)
	}
	return segmentHeader{number: field(12), salt: field(16), previousEnd: field(20)}, nil
}

type recordHeader struct {
	length, synced, payloadCRC uint32
}

func (h recordHeader) payloadBytes() int64 {
	if h.length == lengthContinued {
		return 0
	}
	return int64(h.length)
}

func (h recordHeader) encode(b []byte, salt uint32, offset int64) {
	binary.LittleEndian.PutUint32(b[0:], h.length)
	binary.LittleEndian.PutUint32(b[4:], h.synced)
	binary.LittleEndian.PutUint32(b[8:], h.payloadCRC)
	binary.LittleEndian.PutUint32(b[12:], headerCRC(b, salt, offset))
}

func decodeRecordHeader(b []byte, salt uint32, offset int64) (recordHeader, bool) {
	h := recordHeader{
		length:     binary.LittleEndian.Uint32(b[0:]),
		synced:     binary.LittleEndian.Uint32(b[4:]),
		payloadCRC: binary.LittleEndian.Uint32(b[8:]),
	}
	plausible := h.synced >= segmentHeaderBytes && int64(h.synced) <= offset
	return h, plausible && binary.LittleEndian.Uint32(b[12:]) == headerCRC(b, salt, offset)
}

func headerCRC(b []byte, salt uint32, offset int64) uint32 {
	return crc32.Update(salt^uint32(offset), castagnoli, b[:12])
}
