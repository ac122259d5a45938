package tree

import (
	"iter"
	"math"
	"math/bits"

	"github.com/millrace/millrace/dataplane/monitor/field"
)

const (
	// MaxMicros is the longest duration that is believed, about a year.
	MaxMicros = 1 << 45
	// maxBatchCount keeps every total exact in a float64, as JSON readers need.
	maxBatchCount = 1 << 32
)

// Calls is what one transaction or event node stands for: itself, or a batch of
// calls that a sampling client tallied and did not send.
type Calls struct {
	Count, Failures uint64
	// Micros is the total duration.
	Micros uint64
	Batch  bool

	histogram []byte
}

// Read is Tree.Calls without the copy.
func (c *Calls) Read(t *Tree, i int) {
	n := &t.Nodes[i]
	if *c = (Calls{}); n.Continued {
		return
	}
	if len(n.Data) > 0 && n.Data[0] == '@' {
		if batch, ok := parseBatch(n.Kind, n.Data[1:]); ok {
			*c = batch
			return
		}
	}
	if c.Count, c.Micros = 1, n.BelievedMicros(); n.Failed() {
		c.Failures = 1
	}
	// Some clients restart the root's clock in each part of a tree, and end the last with the total.
	if last := &t.Nodes[len(t.Nodes)-1]; i == 0 && last.Parent == 0 && last.Is(Event, "TruncatedTransaction", "TotalDuration") {
		if total, ok := parseCount(last.Data); ok {
			c.Micros = min(total, MaxMicros)
		}
	}
}

// Calls returns what node i adds to a report, which may be nothing.
func (t *Tree) Calls(i int) (c Calls) {
	c.Read(t, i)
	return c
}

// parseBatch reads what follows the "@" in a batch's data:
//
//	event        count;failures
//	transaction  count;failures;sum in ms[;ms,count|ms,count...[;slow histogram]]
func parseBatch(kind Kind, data []byte) (Calls, bool) {
	countText, rest := field.Cut(data, ';')
	failuresText, rest := field.Cut(rest, ';')
	count, countOK := parseCount(countText)
	failures, failuresOK := parseCount(failuresText)
	if !countOK || !failuresOK || count > maxBatchCount {
		return Calls{}, false
	}
	// Clients update the two numbers without a common lock.
	calls := Calls{Count: count, Failures: min(failures, count), Batch: true}
	if kind != Transaction {
		return calls, len(rest) == 0
	}
	sumText, rest := field.Cut(rest, ';')
	millis, ok := parseCount(sumText)
	calls.Micros = millis * 1000
	calls.histogram, _ = field.Cut(rest, ';')
	return calls, ok
}

// Durations yields durations in microseconds, each with how many calls took that
// long; the numbers add up to Count. A batch knows only its client's buckets, and
// calls that its histogram leaves out are taken to have lasted the mean.
func (c *Calls) Durations() iter.Seq2[uint64, uint64] {
	return func(yield func(micros, count uint64) bool) {
		left := c.Count
		// The sum of a single call says more than its bucket.
		for rest := c.histogram; len(rest) > 0 && c.Count > 1; {
			var pair []byte
			pair, rest = field.Cut(rest, '|')
			millisText, countText := field.Cut(pair, ',')
			millis, ok := parseCount(millisText)
			count, _ := parseCount(countText)
			if count = min(count, left); !ok || count == 0 {
				continue
			}
			if left -= count; !yield(min(millis*1000, MaxMicros), count) {
				return
			}
		}
		if left > 0 {
			yield(c.MeanMicros(), left)
		}
	}
}

// Lasting returns those of the calls that Durations has yielded together.
func (c *Calls) Lasting(micros, count uint64) Calls {
	if high, total := bits.Mul64(micros, count); high == 0 {
		return Calls{Count: count, Micros: total, Batch: c.Batch}
	}
	return Calls{Count: count, Micros: math.MaxUint64, Batch: c.Batch}
}

// Extremes returns the shortest and the longest duration. Count must not be zero.
func (c *Calls) Extremes() (shortest, longest uint64) {
	if c.Count == 1 {
		shortest = min(c.Micros, MaxMicros)
		return shortest, shortest
	}
	return c.batchExtremes()
}

func (c *Calls) batchExtremes() (shortest, longest uint64) {
	// A batch's buckets are rounded, but its mean lies between the true extremes.
	shortest, longest = c.MeanMicros(), c.MeanMicros()
	for micros := range c.Durations() {
		shortest, longest = min(shortest, micros), max(longest, micros)
	}
	return shortest, longest
}

// MeanMicros returns the mean duration. Count must not be zero.
func (c *Calls) MeanMicros() uint64 {
	if c.Count == 1 {
		return min(c.Micros, MaxMicros) // spares the usual case a division
	}
	return min(c.Micros/c.Count, MaxMicros)
}

// parseCount reads up to 15 digits. Unlike strconv it does not allocate on text
// that is no number, which most data is.
func parseCount(text []byte) (n uint64, ok bool) {
	if len(text) == 0 || len(text) > 15 {
		return 0, false
	}
	for _, c := range text {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	return n, true
}
