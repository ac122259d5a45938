package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

// Millrace's targets, which hold for targetWorkload.
const (
	minTimesJetStream = 2
	maxRSSBytes       = 256 << 20
)

var targetWorkload = workload{bodyBytes: 1024, inFlight: 1024}

// saturated is the share of its core at which the generator counts as the limit.
const saturated = 0.9

func (m measurement) rate() float64       { return float64(m.Confirmed) / m.Elapsed.Seconds() }
func (m measurement) serverBusy() float64 { return m.serverCPU.Seconds() / m.Elapsed.Seconds() }
func (m measurement) loadBusy() float64   { return m.loadCPU.Seconds() / m.Elapsed.Seconds() }
func (m measurement) peakRSS() float64    { return float64(m.peakRSSBytes) }

func (m measurement) serverMicros() float64 {
	return float64(m.serverCPU.Microseconds()) / float64(m.Confirmed)
}

func (m measurement) loadMicros() float64 {
	return float64(m.loadCPU.Microseconds()) / float64(m.Confirmed)
}

func latencyMillis(quantile float64) func(measurement) float64 {
	return func(m measurement) float64 {
		nanos, _ := m.Latency.GetValueAtQuantile(quantile) // Fails only without a confirmed send.
		return nanos / float64(time.Millisecond)
	}
}

// figures holds one figure of every run, in ascending order.
type figures []float64

func (s series) of(figure func(measurement) float64) figures {
	values := make(figures, len(s.runs))
	for i, m := range s.runs {
		values[i] = figure(m)
	}
	slices.Sort(values)
	return values
}

func (f figures) median() float64  { return (f[(len(f)-1)/2] + f[len(f)/2]) / 2 }
func (f figures) lowest() float64  { return f[0] }
func (f figures) highest() float64 { return f[len(f)-1] }

func whole(n float64) string { return humanize.Comma(int64(math.Round(n))) }

func report(out io.Writer, work workload, results []series) error {
	fmt.Fprintf(out, "\n%s. Medians of %d runs; memory is the highest.\n\n", work, len(results[0].runs))
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "peer\tmsg/s\tlowest to highest\tserver CPU/msg (busy)\tload CPU/msg (busy)\tp50 ms\tp99 ms\tp99.9 ms\tpeak RSS")
	for _, s := range results {
		rates := s.of(measurement.rate)
		fmt.Fprintf(table, "%s\t%s\t%s to %s\t%.2f µs (%.0f%%)\t%.2f µs (%.0f%%)\t%.2f\t%.2f\t%.2f\t%s\n",
			s.peer, whole(rates.median()), whole(rates.lowest()), whole(rates.highest()),
			s.of(measurement.serverMicros).median(), 100*s.of(measurement.serverBusy).median(),
			s.of(measurement.loadMicros).median(), 100*s.of(measurement.loadBusy).median(),
			s.of(latencyMillis(0.5)).median(), s.of(latencyMillis(0.99)).median(), s.of(latencyMillis(0.999)).median(),
			humanize.IBytes(uint64(s.of(measurement.peakRSS).highest())))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Fprintln(out)
	for _, s := range results {
		if s.of(measurement.loadBusy).median() >= saturated {
			fmt.Fprintf(out, "%s: the generator was the limit, so compare CPU per message.\n", s.peer)
		}
		for i, m := range s.runs {
			if m.Refused > 0 {
				fmt.Fprintf(out, "%s refused %d sends in round %d, which do not count. The first: %q\n", s.peer, m.Refused, i+1, m.FirstRefusal)
			}
		}
	}
	return nil
}

// judge compares Millrace with the other peers, and returns the targets it missed.
func judge(out io.Writer, work workload, results []series) error {
	i := slices.IndexFunc(results, func(s series) bool { return s.peer == millraceName })
	if i < 0 {
		fmt.Fprintln(out, "No target was checked: millrace did not run.")
		return nil
	}
	millrace := results[i]
	times := map[string]float64{}
	for _, other := range slices.Concat(results[:i], results[i+1:]) {
		times[other.peer] = millrace.of(measurement.rate).median() / other.of(measurement.rate).median()
		fmt.Fprintf(out, "millrace has %.2fx the rate of %s, and takes %.2fx its CPU per message.\n", times[other.peer], other.peer,
			millrace.of(measurement.serverMicros).median()/other.of(measurement.serverMicros).median())
	}
	if work != targetWorkload {
		fmt.Fprintln(out, "No target was checked: this workload has none.")
		return nil
	}
	var misses error
	if ratio, ran := times[jetStreamName]; !ran {
		fmt.Fprintln(out, "The target rate was not checked: jetstream did not run.")
	} else if ratio < minTimesJetStream {
		misses = fmt.Errorf("millrace has %.2fx the rate of jetstream, under the target of %dx", ratio, minTimesJetStream)
	}
	if peak := millrace.of(measurement.peakRSS).highest(); peak > maxRSSBytes {
		misses = errors.Join(misses, fmt.Errorf("millrace used %s, over the target of %s", humanize.IBytes(uint64(peak)), humanize.IBytes(maxRSSBytes)))
	}
	return misses
}
