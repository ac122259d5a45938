package analyzer

import (
	"encoding/binary"
	"slices"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/web/api"
)

// MaxSamples is how many ids of failed calls a row keeps, and how many of slow ones.
const MaxSamples = 10

// sampleIDBytes is what a sample takes of memory beside its id.
const sampleIDBytes = 48

// The rankings of a row. The first is by duration, and the others by time.
const (
	slowest = iota
	succeeded
	failed
	slow
)

// sample is a tree's place in a ranking. Ids break ties, so the outcome is the same in any order.
type sample struct {
	rank uint64
	id   string
}

func (s sample) outranks(other sample) bool {
	return s.rank > other.rank || s.rank == other.rank && s.id > other.id
}

// offer keeps the higher of the two.
func (s *sample) offer(other sample) {
	if other.outranks(*s) {
		*s = other
	}
}

// encode appends: ranking (1 byte) | rank | id.
func (s sample) encode(dst []byte, ranking byte) []byte {
	if s.id == "" {
		return dst
	}
	return field.AppendBytes(binary.AppendUvarint(append(dst, ranking), s.rank), s.id)
}

// samples are the highest MaxSamples of a ranking, from the top.
type samples []sample

// offer returns by how many bytes the samples have grown.
func (s *samples) offer(offered sample) (grown int) {
	list := *s
	if len(list) == MaxSamples && !offered.outranks(list[len(list)-1]) {
		return 0
	}
	out := slices.IndexFunc(list, func(other sample) bool { return other.id == offered.id })
	switch {
	case out >= 0 && !offered.outranks(list[out]):
		return 0
	case out >= 0:
	case len(list) < MaxSamples:
		list, out, grown = append(list, sample{}), len(list), sampleIDBytes+len(offered.id)
		*s = list
	default:
		out = len(list) - 1
	}
	for ; out > 0 && offered.outranks(list[out-1]); out-- {
		list[out] = list[out-1]
	}
	list[out] = offered
	return grown
}

func (s samples) ids() (ids []string) {
	for _, sample := range s {
		ids = append(ids, sample.id)
	}
	return ids
}

func (c *cell) addSamples(m *Measure, timed bool) (grown int) {
	if timed {
		c.slowest.offer(sample{m.Micros, m.id})
	}
	latest := sample{uint64(m.UnixMilli), m.id}
	if m.Slow > 0 {
		grown += c.extend()
		grown += c.rare.slow.offer(latest)
	}
	if m.Failures > 0 {
		grown += c.extend()
		return grown + c.rare.failed.offer(latest)
	}
	c.succeeded.offer(latest)
	return grown
}

func (c *cell) encodeSamples(dst []byte) []byte {
	dst = c.succeeded.encode(c.slowest.encode(dst, slowest), succeeded)
	for _, s := range c.rare.failed {
		dst = s.encode(dst, failed)
	}
	for _, s := range c.rare.slow {
		dst = s.encode(dst, slow)
	}
	return dst
}

func (c *cell) mergeSamples(encoded []byte) bool {
	r, text := field.NewReader(encoded), string(encoded) // one copy serves all the ids
	for r.More() {
		ranking, rank, id := r.Byte(), r.Uvarint(), r.Bytes()
		offered := sample{rank, text[r.Offset()-len(id) : r.Offset()]}
		switch ranking {
		case slowest:
			c.slowest.offer(offered)
		case succeeded:
			c.succeeded.offer(offered)
		case failed:
			c.extend()
			c.rare.failed.offer(offered)
		case slow:
			c.extend()
			c.rare.slow.offer(offered)
		default:
			return false
		}
	}
	return !r.Failed()
}

func (c *cell) sampleIDs() *api.Samples {
	if c.slowest.id == "" && c.succeeded.id == "" && len(c.rare.failed)+len(c.rare.slow) == 0 {
		return nil
	}
	return &api.Samples{Slowest: c.slowest.id, Succeeded: c.succeeded.id, Failed: c.rare.failed.ids(), Slow: c.rare.slow.ids()}
}
