package analyzer

import (
	"encoding/binary"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/web/api"
)

// What a sketch takes of memory: when empty, for a lone duration, for a page of
// counters, and with a page for every duration up to tree.MaxMicros.
const (
	emptySketchBytes = 320
	sampleBytes      = 12
	pageBytes        = 256
	fullSketchBytes  = 14 << 10
)

// sketchBuckets is part of the disk format. Its accuracy leaves room for rounding
// to a nanosecond within 1%. The constructor fails only outside (0, 1).
var sketchBuckets, _ = mapping.NewCubicallyInterpolatedMapping(0.009)

// spread is a distribution of durations in microseconds.
type spread struct {
	// squares is the sum of the squared durations: its high and low 64 bits.
	squares [2]uint64
	// Until a second duration calls for a sketch, so many calls took just so long.
	loneMicros, loneCalls uint64
	sketch                *ddsketch.DDSketch
	bytes                 int
}

// add returns by how many bytes the spread may have grown.
func (s *spread) add(calls tree.Calls) int {
	before := s.bytes
	if calls.Count == 1 {
		s.record(calls.MeanMicros(), 1)
		s.addSquares(calls.MeanMicros(), 1)
		return s.bytes - before
	}
	// A client rounds a batch's durations down. They are squared about its true mean.
	var rounded float64
	for micros, count := range calls.Durations() {
		s.record(micros, count)
		rounded += float64(micros) * float64(count)
	}
	shift := int64(calls.MeanMicros()) - int64(rounded/float64(calls.Count))
	for micros, count := range calls.Durations() {
		s.addSquares(uint64(max(int64(micros)+shift, 0)), count)
	}
	return s.bytes - before
}

func (s *spread) addSquares(micros, count uint64) {
	high, low := bits.Mul64(micros, micros)
	carried, low := bits.Mul64(low, count)
	s.addWide(high*count+carried, low)
}

func (s *spread) addWide(high, low uint64) {
	low, carry := bits.Add64(s.squares[1], low, 0)
	s.squares = [2]uint64{s.squares[0] + high + carry, low}
}

func (s *spread) record(micros, count uint64) {
	if s.sketch == nil && (s.loneCalls == 0 || s.loneMicros == micros) {
		s.loneMicros, s.loneCalls = micros, s.loneCalls+count
		return
	}
	_ = s.sketched().AddWithCount(float64(micros), float64(count)) // fails only for negative counts and huge values
	grown := pageBytes
	if count == 1 {
		grown = sampleBytes
	}
	s.bytes = min(s.bytes+grown, fullSketchBytes)
}

func (s *spread) sketched() *ddsketch.DDSketch {
	if s.sketch == nil {
		s.sketch, s.bytes = ddsketch.NewDDSketch(sketchBuckets, store.NewBufferedPaginatedStore(), store.NewDenseStore()), emptySketchBytes
		if s.loneCalls > 0 {
			s.record(s.loneMicros, s.loneCalls)
			s.loneMicros, s.loneCalls = 0, 0
		}
	}
	return s.sketch
}

// encode appends these varints, and then any sketch in its library's format, without its mapping:
//
//	squares, high | squares, low | the lone duration | its calls
func (s *spread) encode(dst []byte) []byte {
	for _, n := range [...]uint64{s.squares[0], s.squares[1], s.loneMicros, s.loneCalls} {
		dst = binary.AppendUvarint(dst, n)
	}
	if s.sketch != nil {
		s.sketch.Encode(&dst, true)
	}
	return dst
}

func (s *spread) merge(encoded []byte) bool {
	r := field.NewReader(encoded)
	s.addWide(r.Uvarint(), r.Uvarint())
	if micros, calls := r.Uvarint(), r.Uvarint(); calls > 0 {
		s.record(micros, calls)
	}
	return !r.Failed() && (!r.More() || s.sketched().DecodeAndMergeWith(r.Rest()) == nil)
}

// durations returns, from the shortest, each duration that the spread tells apart.
func (s *spread) durations() (all []duration) {
	if s.sketch == nil {
		return []duration{{float64(s.loneMicros), s.loneCalls}}
	}
	s.sketch.ForEach(func(micros, calls float64) (stop bool) {
		all = append(all, duration{micros, uint64(calls)})
		return false
	})
	return all // this store visits in order
}

type duration struct {
	micros float64
	calls  uint64
}

func (s *spread) row(total *counts, l *api.Latency, withHistogram bool) *api.Percentiles {
	durations := s.durations()
	within := func(micros float64) float64 { return min(max(math.Round(micros*1e3)/1e6, l.MinMs), l.MaxMs) }
	// A percentile is the shortest duration that so many calls were within. The sketch
	// by itself rounds the rank down, which would hide the slow calls among few.
	var next int
	var passed uint64
	percentile := func(per10000 float64) float64 {
		rank := uint64(math.Ceil(float64(total.timed) * per10000 / 10_000))
		for ; next < len(durations)-1 && passed+durations[next].calls < rank; next++ {
			passed += durations[next].calls
		}
		return within(durations[next].micros)
	}
	mean := float64(total.micros) / float64(total.timed)
	variance := (float64(s.squares[0])*(1<<64)+float64(s.squares[1]))/float64(total.timed) - mean*mean
	p := &api.Percentiles{
		StdMs: math.Round(math.Sqrt(max(variance, 0))) / 1000,
		P50Ms: percentile(5000), P90Ms: percentile(9000), P95Ms: percentile(9500),
		P99Ms: percentile(9900), P999Ms: percentile(9990), P9999Ms: percentile(9999),
	}
	if withHistogram {
		buckets := map[uint64]uint64{}
		for _, d := range durations {
			// Whole milliseconds are common, and must not be rounded over a bucket's edge.
			ms := uint64(math.Ceil(within(d.micros) * (1 - sketchBuckets.RelativeAccuracy())))
			buckets[1<<bits.Len64(max(ms, 1)-1)] += d.calls
		}
		for _, upTo := range slices.Sorted(maps.Keys(buckets)) {
			p.Histogram = append(p.Histogram, api.Bucket{UpToMs: upTo, Count: buckets[upTo]})
		}
	}
	return p
}

func millis(micros uint64) float64 { return float64(micros) / 1000 }
