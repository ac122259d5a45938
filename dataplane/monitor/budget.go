package monitor

import (
	"iter"
	"math"
	"os"
	"runtime/debug"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/way"
)

const (
	leastBudget = 32 << 20
	// mostBudget applies under any GOMEMLIMIT, and half of it without one.
	mostBudget = 2 << 30
	// largeGCPercent applies once counts are most of the heap. They make little garbage, so
	// letting the heap double would buy little.
	largeGCPercent, usualGCPercent = 40, 100
	// One row in sampleEvery is remembered, and maxSampled of those at most.
	sampleEvery = 64
	maxSampled  = 1 << 16
)

// budget is how much memory of counts brings a save forward. A site whose busy rows do not
// fit saves each of them over and over, and slows many times, so the budget grows while
// the same rows keep coming back. A flood of new names gains nothing from memory, and gets none.
type budget struct {
	bytes, most int64
	sampled     map[uint64]bool
}

func newBudget() *budget {
	b := &budget{bytes: leastBudget, most: mostBudget / 2, sampled: map[uint64]bool{}}
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		b.most = min(max(limit/3, leastBudget), mostBudget)
	}
	return b
}

// adapt is given the counts that have filled the budget.
func (b *budget) adapt(full iter.Seq2[int64, *reports]) {
	if len(b.sampled) >= maxSampled {
		clear(b.sampled)
	}
	var rows, repeated int
	for _, r := range full {
		for a, t := range r.each {
			way.Give()
			table := r.hash ^ xxhash.Sum64String(a.Name)
			for key := range t.Keys() {
				hash := table ^ xxhash.Sum64String(key)
				if hash%sampleEvery != 0 {
					continue
				}
				// A table past the limits is a flood, even one that repeats.
				if rows++; b.sampled[hash] && t.Len() <= analyzer.MaxCells {
					repeated++
				}
				b.sampled[hash] = true
			}
		}
	}
	switch {
	case repeated*3 > rows:
		b.bytes = min(b.bytes*4, b.most)
	case repeated*10 < rows:
		b.bytes = max(b.bytes/2, leastBudget)
	}
	switch {
	case os.Getenv("GOGC") != "":
	case b.bytes > leastBudget:
		debug.SetGCPercent(largeGCPercent)
	default:
		debug.SetGCPercent(usualGCPercent)
	}
}
