package analyzer

import (
	"encoding/binary"
	"slices"

	"github.com/DataDog/sketches-go/ddsketch/mapping"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// buckets is part of the disk format. Its accuracy leaves room for rounding to a
// nanosecond within 1%. The constructor fails only outside (0, 1).
var buckets, _ = mapping.NewCubicallyInterpolatedMapping(0.009)

// lastBucket holds the longest duration that is believed.
var lastBucket = bucketOf(tree.MaxMicros)

// bucketOf gives zero a bucket of its own.
func bucketOf(micros uint64) int {
	if micros == 0 {
		return 0
	}
	return buckets.Index(float64(micros)) + 1
}

// bin is a bucket in its top 12 bits, and its calls in the rest.
type bin uint64

const (
	binCallBits = 52
	maxBinCalls = 1<<binCallBits - 1
)

func (b bin) bucket() int   { return int(b >> binCallBits) }
func (b bin) calls() uint64 { return uint64(b & maxBinCalls) }

func (b bin) micros() float64 {
	if b.bucket() == 0 {
		return 0
	}
	return buckets.Value(b.bucket() - 1)
}

// sketch is a DDSketch: the buckets that have calls, in order. The library's own stores
// either sort as they merge or take kilobytes for a single call.
type sketch []bin

// add counts calls in a bucket, and returns its place. The search starts from near, a place
// in the sketch, and is over at once if all buckets in between are in use.
func (s *sketch) add(bucket int, calls uint64, near int) int {
	bins, empty := *s, bin(bucket)<<binCallBits
	if near >= len(bins) {
		near, _ = slices.BinarySearch(bins, empty)
	} else if far := min(max(near+bucket-bins[near].bucket(), 0), len(bins)-1); bins[far].bucket() == bucket {
		near = far
	} else {
		from := min(near, far)
		near, _ = slices.BinarySearch(bins[from:max(near, far)+1], empty)
		near += from
	}
	if near == len(bins) || bins[near].bucket() != bucket {
		bins = slices.Insert(bins, near, empty)
		*s = bins
	}
	bins[near] += bin(min(calls, maxBinCalls-bins[near].calls()))
	return near
}

// encode appends two varints for each bin: its bucket less the one before | its calls.
func (s sketch) encode(dst []byte) []byte {
	var previous int
	for _, b := range s {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(b.bucket()-previous)), b.calls())
		previous = b.bucket()
	}
	return dst
}

func (s *sketch) merge(encoded []byte) bool {
	if len(*s) == 0 {
		*s = slices.Grow(*s, len(encoded)/2)
	}
	r := field.NewReader(encoded)
	for bucket, near := 0, 0; r.More(); {
		step := r.Uvarint()
		if step > uint64(lastBucket-bucket) {
			return false
		}
		bucket += int(step)
		near = s.add(bucket, r.Uvarint(), near)
	}
	return !r.Failed()
}
