package analyzer

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/web/api"
)

// spread is a distribution of durations in microseconds.
type spread struct {
	// squares is the sum of the squared durations: its high and low 64 bits.
	squares [2]uint64
	sketch  sketch
}

// add returns by how many bytes the spread may have grown. bucket is that of a single call.
func (s *spread) add(calls *tree.Calls, bucket int) int {
	before := s.sketch.bytes()
	if calls.Count == 1 {
		s.sketch.add(bucket, 1)
		s.addSquares(calls.MeanMicros(), 1)
		return s.sketch.bytes() - before
	}
	// A client rounds a batch's durations down. They are squared about its true mean.
	var rounded float64
	for micros, count := range calls.Durations() {
		s.sketch.add(bucketOf(micros), count)
		rounded += float64(micros) * float64(count)
	}
	shift := int64(calls.MeanMicros()) - int64(rounded/float64(calls.Count))
	for micros, count := range calls.Durations() {
		s.addSquares(uint64(max(int64(micros)+shift, 0)), count)
	}
	return s.sketch.bytes() - before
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

// encode appends: squares, high | squares, low | sketch.
func (s *spread) encode(dst []byte, scratch *bins) []byte {
	return s.sketch.all(scratch).encode(binary.AppendUvarint(binary.AppendUvarint(dst, s.squares[0]), s.squares[1]))
}

func (s *spread) merge(encoded []byte) bool {
	r := field.NewReader(encoded)
	s.addWide(r.Uvarint(), r.Uvarint())
	return !r.Failed() && s.sketch.merge(r.Rest())
}

func (s *spread) row(all bins, total *counts, l *api.Latency, withHistogram bool) *api.Percentiles {
	within := func(b bin) float64 { return min(max(math.Round(b.micros()*1e3)/1e6, l.MinMs), l.MaxMs) }
	// A percentile is the shortest duration that so many calls were within.
	var next int
	var passed uint64
	percentile := func(per10000 float64) float64 {
		rank := uint64(math.Ceil(float64(total.timed) * per10000 / 10_000))
		for ; next < len(all)-1 && passed+all[next].calls() < rank; next++ {
			passed += all[next].calls()
		}
		return within(all[next])
	}
	mean := float64(total.micros) / float64(total.timed)
	variance := (float64(s.squares[0])*(1<<64)+float64(s.squares[1]))/float64(total.timed) - mean*mean
	p := &api.Percentiles{
		StdMs: math.Round(math.Sqrt(max(variance, 0))) / 1000,
		P50Ms: percentile(5000), P90Ms: percentile(9000), P95Ms: percentile(9500),
		P99Ms: percentile(9900), P999Ms: percentile(9990), P9999Ms: percentile(9999),
	}
	if withHistogram {
		for _, b := range all {
			// Whole milliseconds are common, and must not be rounded over a bucket's edge.
			ms := uint64(math.Ceil(within(b) * (1 - buckets.RelativeAccuracy())))
			if upTo := uint64(1) << bits.Len64(max(ms, 1)-1); len(p.Histogram) == 0 || p.Histogram[len(p.Histogram)-1].UpToMs != upTo {
				p.Histogram = append(p.Histogram, api.Bucket{UpToMs: upTo})
			}
			p.Histogram[len(p.Histogram)-1].Count += b.calls()
		}
	}
	return p
}

func millis(micros uint64) float64 { return float64(micros) / 1000 }
