package store

import (
	"encoding/binary"
	"fmt"

	"github.com/millrace/millrace/dataplane/codec"
)

// A batch is the data of one Raft entry. Its send records make up the message log,
// and the other kinds the action log.
//
//	batch   format u8 | time i64 | record...
//	record  kind u8 | length u32 | fields
//
// time is the leader's clock in Unix milliseconds, the only clock that apply reads.
// Each kind's fields are listed by its encode method.
const (
	batchFormat     = 1
	batchHeadBytes  = 9
	recordHeadBytes = 5
)

type recordKind uint8

const (
	kindSend recordKind = iota + 1
	kindBarrier
	kindCreateTopic
	kindSubscribe
	kindCommit
	kindMember
	kindExpire
	kindRetry
	kindParcel
	kindEnrol
	kindMerge
	kindReceipt
	kindLeave
)

// The records of consuming by lease.
const (
	kindLease recordKind = iota + 16
	kindAck
	kindAckRange
	kindExtend
	kindEvict
	kindShelve
	kindRevive
	kindPurge
)

const (
	kindPrepare recordKind = iota + 32
	kindDecide
	kindCheck
	kindLock
	kindSweepLocks
	kindRecall
	kindAttend
	kindFiring
)

// Record is something that can be written to the log.
type Record interface {
	kind() recordKind
	encode(codec.Writer) codec.Writer
}

// Batch collects records. The zero Batch is empty.
type Batch struct {
	buf codec.Writer
}

// Add appends a copy of record.
func (b *Batch) Add(record Record) {
	if len(b.buf) == 0 {
		b.buf = binary.LittleEndian.AppendUint64(append(b.buf, batchFormat), 0)
	}
	b.buf = append(b.buf, byte(record.kind()), 0, 0, 0, 0)
	start := len(b.buf)
	b.buf = record.encode(b.buf)
	binary.LittleEndian.PutUint32(b.buf[start-4:], uint32(len(b.buf)-start))
}

// Len returns the size of the batch in bytes.
func (b *Batch) Len() int { return len(b.buf) }

// Cap returns how much memory it holds.
func (b *Batch) Cap() int { return cap(b.buf) }

// Seal stamps a batch that has records and returns its bytes, which last until Reset.
func (b *Batch) Seal(nowMillis int64) []byte {
	binary.LittleEndian.PutUint64(b.buf[1:], uint64(nowMillis))
	return b.buf
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() { b.buf = b.buf[:0] }

func openBatch(data []byte) (stamp int64, records []byte, err error) {
	if data[0] != batchFormat {
		return 0, nil, fmt.Errorf("the entry has format %d, and this release reads format %d", data[0], batchFormat)
	}
	if len(data) < batchHeadBytes {
		return 0, nil, codec.ErrMalformed
	}
	return int64(binary.LittleEndian.Uint64(data[1:])), data[batchHeadBytes:], nil
}

func cutRecord(records []byte) (kind recordKind, fields, rest []byte, err error) {
	if len(records) < recordHeadBytes {
		return 0, nil, nil, codec.ErrMalformed
	}
	r := codec.NewReader(records[recordHeadBytes:])
	fields = r.Take(uint64(binary.LittleEndian.Uint32(records[1:])))
	return recordKind(records[0]), fields, r.Rest(), r.Err()
}

// Barrier changes nothing. Once it is applied, so is all that was written before it.
type Barrier struct{}

func (Barrier) kind() recordKind                   { return kindBarrier }
func (Barrier) encode(w codec.Writer) codec.Writer { return w }
