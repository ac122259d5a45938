package monitor

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/millrace/millrace/dataplane/monitor/field"
)

// Each record of the log is one block. Numbers are varints, and a reason or frame
// is led by its length:
//
//	block    version (1 byte) | time | n | n refusals | S2-compressed entries
//	refusal  reason | how many frames were refused without being logged
//	entry    arrival, less the block's time, modulo 2^64 | frame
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
	refused   map[Reason]uint64
	entries   []byte
	frames    uint64 // not stored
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
	for r := field.NewReader(b.entries); r.More(); {
		arrival, frame := b.unixMilli+int64(r.Uvarint()), r.Bytes()
		if r.Failed() {
			return errBlock
		}
		if err := visit(frame, arrival); err != nil {
			return err
		}
	}
	return nil
}
