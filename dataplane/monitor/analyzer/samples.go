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

var rankingSizes = [...]int{slowest: 1, succeeded: 1, failed: MaxSamples, slow: MaxSamples}

type sample struct {
	rank uint64
	id   string
}

// samples keeps the highest of each ranking, from the top. Ids break ties, so the outcome
// is the same in any order.
type samples [len(rankingSizes)][]sample

// offer returns by how many bytes the samples have grown.
func offer[T string | []byte](s *samples, ranking int, rank uint64, id T) (grown int) {
	list := s[ranking]
	outranks := func(other sample) bool { return rank > other.rank || rank == other.rank && string(id) > other.id }
	if len(list) == rankingSizes[ranking] && !outranks(list[len(list)-1]) {
		return 0
	}
	out := slices.IndexFunc(list, func(other sample) bool { return other.id == string(id) })
	switch {
	case out >= 0 && !outranks(list[out]):
		return 0
	case out >= 0:
	case len(list) < rankingSizes[ranking]:
		list, out, grown = append(list, sample{}), len(list), sampleIDBytes+len(id)
		s[ranking] = list
	default:
		out = len(list) - 1
	}
	for ; out > 0 && outranks(list[out-1]); out-- {
		list[out] = list[out-1]
	}
	list[out] = sample{rank, string(id)}
	return grown
}

func (s *samples) add(e *Entry, timed bool) (grown int) {
	if timed {
		grown += offer(s, slowest, e.Micros, e.id)
	}
	if e.Slow > 0 {
		grown += offer(s, slow, uint64(e.UnixMilli), e.id)
	}
	if e.Failures > 0 {
		return grown + offer(s, failed, uint64(e.UnixMilli), e.id)
	}
	return grown + offer(s, succeeded, uint64(e.UnixMilli), e.id)
}

// encode appends for each sample: its ranking (1 byte) | rank | id.
func (s *samples) encode(dst []byte) []byte {
	for ranking, list := range s {
		for _, sample := range list {
			dst = field.AppendBytes(binary.AppendUvarint(append(dst, byte(ranking)), sample.rank), sample.id)
		}
	}
	return dst
}

func (s *samples) merge(encoded []byte) bool {
	r := field.NewReader(encoded)
	for r.More() {
		ranking, rank, id := int(r.Byte()), r.Uvarint(), r.Bytes()
		if ranking >= len(s) {
			return false
		}
		offer(s, ranking, rank, id)
	}
	return !r.Failed()
}

func (s *samples) row() *api.Samples {
	var ids [len(s)][]string
	var total int
	for ranking, list := range s {
		for _, sample := range list {
			ids[ranking], total = append(ids[ranking], sample.id), total+1
		}
	}
	if total == 0 {
		return nil
	}
	first := func(ids []string) string { return append(ids, "")[0] }
	return &api.Samples{Slowest: first(ids[slowest]), Succeeded: first(ids[succeeded]), Failed: ids[failed], Slow: ids[slow]}
}
