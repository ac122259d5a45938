package monitor

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/wal"
)

// Each record of the log is one block. Numbers are varints, and a reason or frame
// is led by its length:
//
//	block    version (1 byte) | time | origin | n | n refusals | S2-compressed entries
//	origin   0, or for a block that another monitor has counted: its share | address there | time there
//	refusal  reason | how many frames were refused without being logged
//	entry    arrival, less the block's first time, modulo 2^64 | frame
//
// Times are Unix milliseconds. The block's is the arrival of its first frame.
const blockVersion = 1

const (
	// MaxFrameBytes is the largest frame that Append takes.
	MaxFrameBytes = 8 << 20
	// blockBytes of entries fill a block: enough to compress well, and little to
	// read for the sake of one tree.
	blockBytes = 256 << 10
)

var errBlock = errors.New("the record is not a block that this release can read")

type block struct {
	unixMilli int64
	origin    origin // zero unless it is inherited
	refused   map[Reason]uint64
	entries   []byte
	frames    uint64 // not stored
}

// origin is where and when a block was first logged.
type origin struct {
	share     Share
	at        wal.Address
	unixMilli int64
}

// source returns the origin of a block that was read at an address in the log of a share.
func (b *block) source(share Share, at wal.Address) origin {
	if b.origin.share != 0 {
		return b.origin
	}
	return origin{share, at, b.unixMilli}
}

func (b *block) add(frame []byte, arrivalMilli int64) {
	if b.frames == 0 {
		b.unixMilli = arrivalMilli
	}
	b.entries = field.AppendBytes(binary.AppendUvarint(b.entries, uint64(arrivalMilli-b.unixMilli)), frame)
	b.frames++
}

func (b *block) encode(dst []byte) []byte {
	dst = binary.AppendUvarint(append(dst, blockVersion), uint64(b.unixMilli))
	if dst = binary.AppendUvarint(dst, uint64(b.origin.share)); b.origin.share != 0 {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(b.origin.at)), uint64(b.origin.unixMilli))
	}
	dst = binary.AppendUvarint(dst, uint64(len(b.refused)))
	for _, reason := range reasons { // unlike the map, always in one order
		if n, ok := b.refused[reason]; ok {
			dst = binary.AppendUvarint(field.AppendBytes(dst, string(reason)), n)
		}
	}
	dst = slices.Grow(dst, s2.MaxEncodedLen(len(b.entries)))
	return dst[:len(dst)+len(s2.Encode(dst[len(dst):cap(dst)], b.entries))]
}

// decode reuses the memory of b.
func (b *block) decode(record []byte) error {
	r := field.NewReader(record)
	if !r.Skip(blockVersion) {
		return errBlock
	}
	b.unixMilli, b.refused = int64(r.Uvarint()), nil
	if b.origin = (origin{share: Share(r.Uvarint())}); b.origin.share != 0 {
		b.origin.at, b.origin.unixMilli = wal.Address(r.Uvarint()), int64(r.Uvarint())
	}
	for n := r.Uvarint(); n > 0 && !r.Failed(); n-- {
		if b.refused == nil {
			b.refused = map[Reason]uint64{}
		}
		reason := Reason(r.Bytes())
		b.refused[reason] = r.Uvarint()
	}
	compressed := r.Rest()
	size, err := s2.DecodedLen(compressed)
	if err != nil || size > 2*MaxFrameBytes {
		return errBlock
	}
	if b.entries, err = s2.Decode(b.entries[:cap(b.entries)], compressed); err != nil {
		return errBlock
	}
	return nil
}

// each visits the frames, which point into the block.
func (b *block) each(visit func(frame []byte, arrivalMilli int64) error) error {
	first := b.source(0, 0).unixMilli
	for r := field.NewReader(b.entries); r.More(); {
		arrival, frame := first+int64(r.Uvarint()), r.Bytes()
		if r.Failed() {
			return errBlock
		}
		if err := visit(frame, arrival); err != nil {
			return err
		}
	}
	return nil
}
