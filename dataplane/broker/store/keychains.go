package store

import (
	"slices"
	"sync"
)

// keyChains finds entries in the key index's open generation. Searches keep it up to date, so that sends need not.
type keyChains struct {
	mu sync.Mutex
	// first names the generation.
	first Position
	// newest is indexed by the top half of a hash, and older by entry. Both hold an entry's index plus 1, or 0.
	newest, older []uint32
}

// find returns, in rising order, the positions of the entries that differ from hash by spread at most.
func (c *keyChains) find(x *keyIndex, hash, spread uint32) (positions []Position) {
	if len(x.entries) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.first != x.open.first {
		c.first, c.newest, c.older = x.open.first, make([]uint32, 1<<16), c.older[:0]
	}
	for i := len(c.older); i < len(x.entries); i++ {
		chain := &c.newest[x.entries[i]>>48]
		c.older, *chain = append(c.older, *chain), uint32(i+1)
	}
	low, high := hashRange(hash, spread)
	for _, link := range c.newest[low>>16 : high>>16+1] {
		for ; link > 0; link = c.older[link-1] {
			// A later search may have chained more entries than this one knows.
			if i := int(link - 1); i < len(x.entries) && uint32(x.entries[i]>>32)^hash <= spread {
				positions = append(positions, x.open.first+Position(uint32(x.entries[i])))
			}
		}
	}
	slices.Sort(positions)
	return positions
}
