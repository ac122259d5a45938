package analyzer

import (
	"encoding/binary"
	"math"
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

// bins are buckets that have calls, in order.
type bins []bin

func (s *bins) add(bucket int, calls uint64) {
	place, empty := len(*s), bin(bucket)<<binCallBits
	if *s == nil {
		*s = make(bins, 0, 4)
	}
	if place == 0 || (*s)[place-1] < empty {
		*s = append(*s, empty)
	} else if place, _ = slices.BinarySearch(*s, empty); (*s)[place].bucket() != bucket {
		*s = slices.Insert(*s, place, empty)
	}
	(*s)[place].add(calls)
}

// encode appends two varints for each bin: its bucket less the one before | its calls.
func (s bins) encode(dst []byte) []byte {
	var previous int
	for _, b := range s {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(b.bucket()-previous)), b.calls())
		previous = b.bucket()
	}
	return dst
}

const (
	// windowBuckets cover durations that differ 300 times.
	windowBuckets = 320
	// fewBins are searched. A sketch with more gets a window.
	fewBins = 24
)

// sketch is a DDSketch. A quiet row has only bins. A busy one has a window about its median
// too, in which a call costs no search, and its bins take what lies outside or runs over.
// The library's own stores either sort as they merge or take kilobytes for a single call.
type sketch struct {
	bins   bins
	window *[windowBuckets]uint16
	first  int // the window's first bucket
}

func (s *sketch) bytes() int {
	if s.window == nil {
		return 8 * cap(s.bins)
	}
	return 8*cap(s.bins) + 2*windowBuckets
}

// add counts calls in a bucket.
func (s *sketch) add(bucket int, calls uint64) {
	if s.window == nil && len(s.bins) >= fewBins {
		s.openWindow()
	}
	if i := uint(bucket - s.first); s.window != nil && i < windowBuckets {
		sum := min(calls, maxBinCalls) + uint64(s.window[i])
		if s.window[i], calls = uint16(sum), sum&^math.MaxUint16; calls == 0 {
			return
		}
	}
	s.bins.add(bucket, calls)
}

func (s *sketch) openWindow() {
	few := s.bins
	*s = sketch{window: new([windowBuckets]uint16), first: max(few[len(few)/2].bucket()-windowBuckets/2, 0)}
	for _, b := range few {
		s.add(b.bucket(), b.calls())
	}
}

// all returns every bin. They may be in scratch.
func (s *sketch) all(scratch *bins) bins {
	if s.window == nil {
		return s.bins
	}
	all, n := slices.Grow((*scratch)[:0], windowBuckets)[:windowBuckets], 0
	for i, calls := range s.window {
		all[n] = bin(s.first+i)<<binCallBits | bin(calls)
		n += int(min(calls, 1)) // a branch here would be a coin toss
	}
	all = all[:n]
	for _, b := range s.bins {
		all.add(b.bucket(), b.calls())
	}
	*scratch = all
	return all
}

// merge is where a long range spends its time, so the usual bin takes no call.
func (s *sketch) merge(encoded []byte) bool {
	if s.window == nil && len(s.bins) >= fewBins {
		s.openWindow()
	} else if len(s.bins) == 0 && s.window == nil {
		s.bins = slices.Grow(s.bins, len(encoded)/2)
	}
	window, first := s.window, s.first
	for bucket, at := 0, 0; at < len(encoded); {
		var step, calls uint64
		if at+1 < len(encoded) && encoded[at]|encoded[at+1] < 0x80 {
			step, calls, at = uint64(encoded[at]), uint64(encoded[at+1]), at+2
		} else {
			r := field.NewReader(encoded[at:])
			if step, calls, at = r.Uvarint(), min(r.Uvarint(), maxBinCalls), len(encoded)-len(r.Rest()); r.Failed() {
				return false
			}
		}
		if step > uint64(lastBucket-bucket) {
			return false
		}
		bucket += int(step)
		if i := uint(bucket - first); window != nil && i < windowBuckets && calls+uint64(window[i]) <= math.MaxUint16 {
			window[i] += uint16(calls)
		} else {
			s.bins.add(bucket, calls)
		}
	}
	return true
}
