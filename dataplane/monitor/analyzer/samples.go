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

// encodeSamples appends for each sample, since a machine's ids differ only at their ends:
//
//	ranking (1 byte) | rank | how many bytes its id shares with the one before | the rest of the id
func (c *cell) encodeSamples(dst []byte) []byte {
	var previous string
	for ranking, list := range [...]samples{slowest: {c.slowest}, succeeded: {c.succeeded}, failed: c.rare.failed, slow: c.rare.slow} {
		for _, s := range list {
			if s.id == "" {
				continue
			}
			shared := sharedBytes(previous, s.id)
			dst = binary.AppendUvarint(binary.AppendUvarint(append(dst, byte(ranking)), s.rank), uint64(shared))
			dst, previous = field.AppendBytes(dst, s.id[shared:]), s.id
		}
	}
	return dst
}

func sharedBytes(a, b string) (n int) {
	most := min(len(a), len(b))
	for n+8 <= most && a[n:n+8] == b[n:n+8] {
		n += 8
	}
	for n < most && a[n] == b[n] {
		n++
	}
	return n
}

// mergeSamples puts the ids together in scratch, so that one string serves them all.
func (c *cell) mergeSamples(encoded []byte, scratch *[]byte) bool {
	type decoded struct {
		ranking  byte
		rank     uint64
		from, to int
	}
	all, ids := make([]decoded, 0, 2+2*MaxSamples), (*scratch)[:0]
	for r, from := field.NewReader(encoded), 0; r.More(); {
		ranking, rank, shared, rest := r.Byte(), r.Uvarint(), r.Uvarint(), r.Bytes()
		if r.Failed() || shared > uint64(len(ids)-from) || len(all) == cap(all) {
			return false
		}
		common := ids[from : from+int(shared)]
		from = len(ids)
		ids = append(append(ids, common...), rest...)
		all = append(all, decoded{ranking, rank, from, len(ids)})
	}
	*scratch = ids
	text := string(ids)
	for _, d := range all {
		switch offered := (sample{d.rank, text[d.from:d.to]}); d.ranking {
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
	return true
}

func (c *cell) sampleIDs() *api.Samples {
	if c.slowest.id == "" && c.succeeded.id == "" && len(c.rare.failed)+len(c.rare.slow) == 0 {
		return nil
	}
	return &api.Samples{Slowest: c.slowest.id, Succeeded: c.succeeded.id, Failed: c.rare.failed.ids(), Slow: c.rare.slow.ids()}
}
