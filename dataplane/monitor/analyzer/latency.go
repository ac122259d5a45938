package analyzer

import (
	"encoding/binary"
	"math"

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

// latency is a distribution of durations in microseconds.
type latency struct {
	min, max uint64
	sketch   *ddsketch.DDSketch
	grown    int
}

func newLatency() *latency {
	return &latency{
		min:    math.MaxUint64,
		sketch: ddsketch.NewDDSketch(sketchBuckets, store.NewBufferedPaginatedStore(), store.NewDenseStore()),
	}
}

// add returns by how many bytes the sketch may have grown.
func (l *latency) add(calls tree.Calls) int {
	before := l.grown
	// A batch's buckets are rounded, but its mean lies between the true extremes.
	mean := calls.MeanMicros()
	l.min, l.max = min(l.min, mean), max(l.max, mean)
	if calls.Count == 1 {
		l.record(mean, 1, sampleBytes)
		return l.grown - before
	}
	for micros, count := range calls.Durations() {
		l.min, l.max = min(l.min, micros), max(l.max, micros)
		l.record(micros, count, pageBytes)
	}
	return l.grown - before
}

func (l *latency) record(micros, count uint64, bytes int) {
	_ = l.sketch.AddWithCount(float64(micros), float64(count)) // fails only for negative counts and huge values
	l.grown = min(l.grown+bytes, fullSketchBytes)
}

// encode appends: min | max | the sketch in its library's format, without its mapping.
func (l *latency) encode(dst []byte) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, l.min), l.max)
	l.sketch.Encode(&dst, true)
	return dst
}

func (l *latency) merge(encoded []byte) error {
	r := field.NewReader(encoded)
	l.min, l.max = min(l.min, r.Uvarint()), max(l.max, r.Uvarint())
	if r.Failed() || l.sketch.DecodeAndMergeWith(r.Rest()) != nil {
		return ErrEncoding
	}
	return nil
}

func (l *latency) row(total counts) (*api.Latency, *api.Percentiles) {
	// A percentile is the shortest duration that so many calls were within. The sketch
	// by itself rounds the rank down, which would hide the slow calls among few.
	percentile := func(perMille float64) float64 {
		calls := l.sketch.GetCount()
		index := math.Ceil(calls*perMille/1000) - 1
		micros, _ := l.sketch.GetValueAtQuantile(min((index+0.5)/(calls-1), 1)) // a sketch in a cell is never empty
		return min(max(math.Round(micros*1e3)/1e6, millis(l.min)), millis(l.max))
	}
	return &api.Latency{
			SumMs:  millis(total.micros),
			MinMs:  millis(l.min),
			MeanMs: millis(total.micros / total.calls),
			MaxMs:  millis(l.max),
		}, &api.Percentiles{
			P50Ms:   percentile(500),
			P90Ms:   percentile(900),
			P95Ms:   percentile(950),
			P99Ms:   percentile(990),
			P999Ms:  percentile(999),
			P9999Ms: percentile(999.9),
		}
}

func millis(micros uint64) float64 { return float64(micros) / 1000 }
