package analyzer

import (
	"hash/maphash"
	"strings"
)

// seed keeps senders from choosing names that collide. No result depends on it.
var seed = maphash.MakeSeed()

func hashOf(key []byte) uint64 { return maphash.Bytes(seed, key) }

// index holds a table's cells, and finds them by key. Unlike a map, it can be
// searched in the steps that Batch needs, and keeps neighbours together in memory.
type index struct {
	cells []*cell // in order of first appearance, which decides who gets room
	// slots are probed in order, from a hash's lowest bits. At least a quarter are empty.
	slots []slot

	spareCells []cell
	keys       strings.Builder
}

type slot struct {
	hash uint64
	cell *cell
}

// home returns where the search for a hash begins. There must be slots.
func (x *index) home(hash uint64) *slot { return &x.slots[hash&uint64(len(x.slots)-1)] }

// guess returns the first cell with a hash, which nearly always has the key, or nil.
func (x *index) guess(hash uint64) *cell {
	for at := hash; len(x.slots) > 0; at++ {
		if s := x.home(at); s.hash == hash || s.cell == nil {
			return s.cell
		}
	}
	return nil
}

func (x *index) find(hash uint64, key []byte) *cell {
	for at := hash; len(x.slots) > 0; at++ {
		if s := x.home(at); s.cell == nil || s.hash == hash && s.cell.key == string(key) {
			return s.cell
		}
	}
	return nil
}

// insert makes the cell for a key that find has missed.
func (x *index) insert(hash uint64, key []byte) *cell {
	if 4*len(x.cells) >= 3*len(x.slots) {
		old := x.slots
		x.slots = make([]slot, max(2*len(old), 4))
		for _, s := range old {
			if s.cell != nil {
				x.place(s)
			}
		}
	}
	spare := min(len(x.cells)/8+1, 64)
	if len(x.spareCells) == 0 {
		x.spareCells = make([]cell, spare)
	}
	if x.keys.Cap()-x.keys.Len() < len(key) {
		x.keys.Reset()
		x.keys.Grow(spare * len(key))
	}
	x.keys.Write(key)
	c := &x.spareCells[0]
	c.init(x.keys.String()[x.keys.Len()-len(key):])
	x.cells, x.spareCells = append(x.cells, c), x.spareCells[1:]
	x.place(slot{hash, c})
	return c
}

func (x *index) place(s slot) {
	at := s.hash
	for x.home(at).cell != nil {
		at++
	}
	*x.home(at) = s
}
