package analyzer

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/millrace/millrace/dataplane/monitor/field"
)

// amount is a number to nine decimal places. Unlike floats, amounts add up to the same
// in any order, so a sum does not depend on shards, tasks or restarts.
type amount struct {
	whole int64
	nanos uint64 // below one whole
}

const (
	nanosPerWhole = 1_000_000_000
	// maxWhole is where sums stop. Two such still add up within an int64.
	maxWhole = 1<<62 - 1024
)

// isAmount reports whether a client's number is one, and not infinite or NaN.
func isAmount(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

func amountOf(v float64) (a amount) {
	if whole := int32(v); float64(whole) == v {
		return amount{whole: int64(whole)}
	}
	v = min(max(v, -maxWhole), maxWhole)
	whole := math.Floor(v)
	a.add(amount{whole: int64(whole), nanos: uint64(math.Round((v - whole) * nanosPerWhole))})
	return a
}

func (a *amount) add(b amount) {
	if a.nanos += b.nanos; a.nanos >= nanosPerWhole {
		a.nanos, b.whole = a.nanos-nanosPerWhole, b.whole+1
	}
	a.whole = min(max(a.whole+b.whole, -maxWhole), maxWhole)
}

func (a amount) float() float64 {
	if max(a.whole, -a.whole) < 1<<53/nanosPerWhole { // rounds once, so 1.19 stays 1.19
		return float64(a.whole*nanosPerWhole+int64(a.nanos)) / nanosPerWhole
	}
	return float64(a.whole) + float64(a.nanos)/nanosPerWhole
}

func addCapped(a, b uint64) uint64 { return a + min(b, math.MaxUint64-a) }

// counts are what a row holds both in total and for each minute.
type counts struct {
	calls, failures, slow uint64
	// timed is how many calls micros is the total of.
	timed, micros, maxMicros uint64
	value                    amount
}

func (c *counts) add(more *counts) {
	c.calls = addCapped(c.calls, more.calls)
	c.failures += more.failures
	c.slow += more.slow
	c.timed += more.timed
	c.micros = addCapped(c.micros, more.micros)
	c.maxMicros = max(c.maxMicros, more.maxMicros)
	c.value.add(more.value)
}

// encode appends a byte with a bit for each of these that is not zero, and then those as varints:
//
//	calls | failures | slow | calls without a duration | microseconds | the longest | whole, zigzag | nanos
func (c *counts) encode(dst []byte) []byte {
	present := len(dst)
	dst = append(dst, 0)
	zigzag := uint64(c.value.whole<<1 ^ c.value.whole>>63)
	for i, n := range [8]uint64{c.calls, c.failures, c.slow, c.calls - c.timed, c.micros, c.maxMicros, zigzag, c.value.nanos} {
		if n != 0 {
			dst[present] |= 1 << i
			dst = binary.AppendUvarint(dst, n)
		}
	}
	return dst
}

func readCounts(r *field.Reader) counts {
	var n [8]uint64
	for present := r.Byte(); present != 0; present &= present - 1 {
		n[bits.TrailingZeros8(present)] = r.Uvarint()
	}
	return counts{
		calls: n[0], failures: n[1], slow: n[2], timed: n[0] - n[3], micros: n[4], maxMicros: n[5],
		value: amount{whole: int64(n[6]>>1) ^ -int64(n[6]&1), nanos: n[7] % nanosPerWhole},
	}
}

type minute struct {
	number int64 // since the Unix epoch
	counts
}

func (m *minute) encode(dst []byte) []byte {
	return m.counts.encode(binary.AppendUvarint(dst, uint64(m.number)))
}

func readMinute(r *field.Reader) minute {
	return minute{number: int64(r.Uvarint()), counts: readCounts(r)}
}

// series holds counts by minute in their encoded form, a fifth of their size otherwise:
// for each, its number and its counts. They are in any order, and may repeat.
type series struct {
	encoded   []byte
	tidyBytes int // the length after the last tidy
}

// minutesOf returns those of some encoded minutes that the view keeps.
func (v *View) minutesOf(encoded []byte) (kept []byte) {
	if v.LastMinute == 0 {
		return encoded
	}
	for r := field.NewReader(encoded); r.More(); {
		if m := readMinute(&r); v.FirstMinute <= m.number && m.number <= v.LastMinute {
			kept = m.encode(kept)
		}
	}
	return kept
}

// merge adds encoded minutes, and returns by how many bytes the series has grown.
func (s *series) merge(encoded []byte, scratch *[]minute) int {
	before := len(s.encoded)
	if s.encoded = append(s.encoded, encoded...); before == 0 {
		s.tidyBytes = len(s.encoded)
	} else if len(s.encoded) > 2*s.tidyBytes+256 {
		s.tidy(scratch)
	}
	return len(s.encoded) - before
}

// tidy leaves each minute once and in order.
func (s *series) tidy(scratch *[]minute) {
	minutes := s.sorted((*scratch)[:0])
	s.encoded = s.encoded[:0]
	for i := range minutes {
		s.encoded = minutes[i].encode(s.encoded)
	}
	s.tidyBytes, *scratch = len(s.encoded), minutes
}

// sorted adds the series to some minutes that are in order.
func (s *series) sorted(minutes []minute) []minute {
	for r := field.NewReader(s.encoded); r.More(); {
		m := readMinute(&r)
		minutes = addMinute(minutes, &m)
	}
	return minutes
}

func addMinute(minutes []minute, m *minute) []minute {
	if len(minutes) == 0 || minutes[len(minutes)-1].number < m.number {
		return append(minutes, *m)
	}
	i, found := slices.BinarySearchFunc(minutes, m.number, func(m minute, number int64) int { return cmp.Compare(m.number, number) })
	if !found {
		return slices.Insert(minutes, i, *m)
	}
	minutes[i].add(&m.counts)
	return minutes
}
