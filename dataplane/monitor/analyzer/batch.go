package analyzer

import (
	"slices"
	"unsafe"

	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/way"
)

// BatchEntries are enough for their waits for memory to overlap, and few enough to stay in the cache.
const BatchEntries = 128

// Batch takes entries to their tables. A site's rows do not fit in a processor's cache, and
// counting one entry waits for memory three times in a row: for its slot, its cell, and what
// that points to. A batch takes each of those steps for all its entries at once, so that
// the waits overlap. It is for one goroutine.
type Batch struct {
	entries []pending
	keys    []byte
}

type pending struct {
	table    *Table
	from, to int // in keys
	hash     uint64
	cell     *cell
	bucket   int // of a single call's duration
	Measure
}

// Len returns how many entries wait.
func (b *Batch) Len() int { return len(b.entries) }

// Add notes an entry, and does not touch the table. The entry's tree must last until Flush.
func (b *Batch) Add(t *Table, e *Entry) {
	if e.Count == 0 && e.Value == 0 {
		return
	}
	if len(b.entries) == cap(b.entries) {
		b.entries = slices.Grow(b.entries, 1)
	}
	b.entries = b.entries[:len(b.entries)+1]
	p := &b.entries[len(b.entries)-1]
	p.table, p.from = t, len(b.keys)
	b.keys = e.encodeClipped(b.keys)
	p.to = len(b.keys)
	p.Measure = e.Measure
}

// Flush counts the entries in full detail and in order, and returns by how many bytes their tables may
// have grown. Once that is more than roomBytes, an entry that needs a new cell counts under Others.
func (b *Batch) Flush(roomBytes int64) (grown int64) {
	for entries := range slices.Chunk(b.entries, BatchEntries) {
		way.Give()
		b.fetch(entries)
		for i := range entries {
			p := &entries[i]
			if key := b.keys[p.from:p.to]; p.cell == nil || p.cell.key != string(key) {
				grown += int64(p.locate(key, grown >= roomBytes))
			}
			grown += int64(p.cell.add(&p.Measure, p.bucket, p.table.analyzer.Keeps))
		}
	}
	b.entries, b.keys = b.entries[:0], b.keys[:0]
	return grown
}

// Release lets go of the tables and trees of the entries that have been counted.
func (b *Batch) Release() {
	if cap(b.entries) > 32*BatchEntries { // a huge tree's memory is not worth keeping
		*b = Batch{}
	}
	clear(b.entries[:cap(b.entries)])
}

// fetch guesses each entry's cell, and brings it into the cache.
func (b *Batch) fetch(entries []pending) {
	var wanted lines
	for i := range entries {
		p := &entries[i]
		if p.table.analyzer.Keeps&Percentiles != 0 {
			p.bucket = bucketOf(min(p.Micros, tree.MaxMicros))
		}
		if p.hash = hashOf(b.keys[p.from:p.to]); len(p.table.slots) > 0 {
			want(&wanted, p.table.home(p.hash))
		}
	}
	wanted.load()
	for i := range entries {
		p := &entries[i]
		// Through p.cell, the compiler would load the cell to check for nil.
		c := p.table.guess(p.hash)
		if p.cell = c; c != nil {
			want(&wanted, c)
			want(&wanted, &c.maxMicros)
			want(&wanted, &c.succeeded.id)
			if keeps := p.table.analyzer.Keeps; keeps&Percentiles != 0 {
				want(&wanted, &c.spread.squares)
				want(&wanted, &c.spread.sketch.first)
			} else if keeps&Values != 0 {
				want(&wanted, &c.maxValue)
			}
		}
	}
	wanted.load()
	for i := range entries {
		p := &entries[i]
		if p.cell == nil {
			continue
		}
		key, s := p.cell.key, &p.cell.spread.sketch
		want(&wanted, unsafe.StringData(key))
		want(&wanted, unsafe.StringData(key[len(key)-1:]))
		if p.table.analyzer.Keeps&Percentiles == 0 {
			continue
		}
		if window := s.window; window != nil {
			want(&wanted, &window[min(uint(p.bucket-s.first), windowBuckets-1)])
		} else if n := len(s.bins); n > 0 {
			want(&wanted, &s.bins[0])
			want(&wanted, &s.bins[n/2])
			want(&wanted, &s.bins[n-1])
		}
	}
	wanted.load()
}

// lines are places in memory that are about to be used. Go cannot prefetch, but a
// processor runs far ahead in a loop that does nothing but load.
type lines struct {
	n  int
	at [5 * BatchEntries]*byte
}

func want[T any](l *lines, at *T) {
	l.at[l.n] = (*byte)(unsafe.Pointer(at)) //nolint:gosec // Any value begins with a byte.
	l.n++
}

// load returns a sum only so that the compiler keeps the loop.
//
//go:noinline
func (l *lines) load() (sum byte) {
	for _, at := range l.at[:l.n] {
		sum += *at
	}
	l.n = 0
	return sum
}

// locate finds or makes the cell of an entry whose guess was wrong, and returns how many bytes that took.
func (p *pending) locate(key []byte, crowded bool) (grown int) {
	t := p.table
	if p.cell = t.find(p.hash, key); p.cell == nil && crowded {
		var k Key
		k.decode(key)
		if k = (Key{Type: k.Type, Name: others, Machine: others}); len(t.cells) >= MaxCells {
			k.Type = others
		}
		p.cell, p.hash = t.lookUp(&k)
		key = t.key
	}
	if p.cell != nil {
		return 0
	}
	p.cell = t.insert(p.hash, key)
	return cellBytes + len(key)
}
