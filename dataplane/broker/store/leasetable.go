package store

import "iter"

// leasesPerBlock spreads the cost of a key, in a map and in Pebble, over leases that are neighbours.
const leasesPerBlock = 32

// leaseTable finds a book's leases by place, and knows which blocks of them have yet to be saved.
type leaseTable struct {
	blocks  map[Place]*leaseBlock
	count   int
	unsaved []*leaseBlock
	// latest spares the map for a run of neighbours. It is stale once it is empty.
	latest *leaseBlock
}

type leaseBlock struct {
	first          Place
	leases         [leasesPerBlock]*lease
	count          int
	saved, unsaved bool
	// logged has a bit for each lease that is among its queue's logged ones.
	logged     uint32
	loggedSlot int32
}

func (p Place) blockStart() Place {
	return Place{Queue: p.Queue, Offset: p.Offset &^ (leasesPerBlock - 1)}
}

func (t *leaseTable) blockOf(p Place) *leaseBlock {
	if t.latest != nil && t.latest.count > 0 && t.latest.first == p.blockStart() {
		return t.latest
	}
	return t.blocks[p.blockStart()]
}

func (t *leaseTable) get(p Place) *lease {
	if block := t.blockOf(p); block != nil {
		return block.leases[p.Offset-block.first.Offset]
	}
	return nil
}

func (t *leaseTable) put(l *lease) {
	if l.block = t.blockOf(l.Place); l.block == nil {
		l.block = &leaseBlock{first: l.blockStart()}
		t.blocks[l.block.first] = l.block
	}
	l.block.leases[l.Offset-l.block.first.Offset] = l
	l.block.count++
	t.latest = l.block
	t.count++
}

func (t *leaseTable) remove(l *lease) {
	l.block.leases[l.Offset-l.block.first.Offset] = nil
	t.count--
	if l.block.count--; l.block.count == 0 {
		delete(t.blocks, l.block.first)
	}
}

// all yields the leases in no order. The caller may remove any.
func (t *leaseTable) all() iter.Seq[*lease] {
	return func(yield func(*lease) bool) {
		for _, block := range t.blocks {
			for i := range block.leases {
				if l := block.leases[i]; l != nil && !yield(l) {
					return
				}
			}
		}
	}
}
