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

func (b *bin) add(calls uint64) { *b += bin(min(calls, maxBinCalls-b.calls())) }

func (b bin) micros() float64 {
	if b.bucket() == 0 {
		return 0
	}
	return buckets.Value(b.bucket() - 1)
}

// sketch is a DDSketch: the buckets that have calls, in order. The library's own stores
// either sort as they merge or take kilobytes for a single call.
type sketch []bin

// add counts calls in a bucket.
func (s *sketch) add(bucket int, calls uint64) {
	place, _ := slices.BinarySearch(*s, bin(bucket)<<binCallBits)
	s.addAt(place, bucket, calls)
}

// addAt is add, given the place of the first bin that is not below the bucket.
func (s *sketch) addAt(place, bucket int, calls uint64) {
	if place == len(*s) || (*s)[place].bucket() != bucket {
		*s = slices.Insert(*s, place, bin(bucket)<<binCallBits)
	}
	(*s)[place].add(calls)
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

// merge is where a long range spends its time, so the usual bin takes no call.
func (s *sketch) merge(encoded []byte) bool {
	if len(*s) == 0 {
		*s = slices.Grow(*s, len(encoded)/2)
	}
	bins := *s
	for bucket, place := 0, 0; len(encoded) > 0; {
		var step, calls uint64
		if len(encoded) >= 2 && encoded[0]|encoded[1] < 0x80 {
			step, calls, encoded = uint64(encoded[0]), uint64(encoded[1]), encoded[2:]
		} else {
			r := field.NewReader(encoded)
			if step, calls, encoded = r.Uvarint(), r.Uvarint(), r.Rest(); r.Failed() {
				return false
			}
		}
		if step > uint64(lastBucket-bucket) {
			return false
		}
		bucket += int(step)
		// Where every bucket is in use, the step leads straight to its bin.
		if next := place + int(step); next < len(bins) && bins[next].bucket() == bucket {
			bins[next].add(calls)
			place = next
			continue
		}
		for place < len(bins) && bins[place].bucket() < bucket {
			place++
		}
		s.addAt(place, bucket, calls)
		bins = *s
	}
	return true
}
