package store

import (
	"container/heap"
	"math/bits"
)

// minHeap tells each element its slot, by which it can be removed from anywhere.
type minHeap[T any] []heaped[T]

// heaped has the key beside the element, so that sifting reads no other memory.
type heaped[T any] struct {
	key     int64
	slot    *int32
	element T
}

func (h *minHeap[T]) add(key int64, slot *int32, element T) {
	*slot = int32(len(*h))
	*h = append(*h, heaped[T]{key, slot, element})
	heap.Fix(h, int(*slot))
}

func (h *minHeap[T]) remove(slot int32) { heap.Remove(h, int(slot)) }

// walk visits elements, each before its children, which are skipped if visit returns false.
func (h *minHeap[T]) walk(slot int, visit func(T) bool) {
	if slot < len(*h) && visit((*h)[slot].element) {
		h.walk(2*slot+1, visit)
		h.walk(2*slot+2, visit)
	}
}

func (h *minHeap[T]) Len() int           { return len(*h) }
func (h *minHeap[T]) Less(i, j int) bool { return (*h)[i].key < (*h)[j].key }

func (h *minHeap[T]) Swap(i, j int) {
	a, b := &(*h)[i], &(*h)[j]
	*a.slot, *b.slot = int32(j), int32(i)
	*a, *b = *b, *a
}

// Push is not used, and Pop returns nothing, since an element in an interface would be allocated.
func (*minHeap[T]) Push(any) { panic("use add") }

func (h *minHeap[T]) Pop() any {
	last := len(*h) - 1
	clear((*h)[last:])
	*h = (*h)[:last]
	return nil
}

// leasesByFreeAt leaves those that end together in no order. One must be out of it while its freeAt changes.
type leasesByFreeAt struct{ minHeap[*lease] }

func (h *leasesByFreeAt) add(l *lease)    { h.minHeap.add(l.freeAt, &l.looseSlot, l) }
func (h *leasesByFreeAt) remove(l *lease) { h.minHeap.remove(l.looseSlot) }

// leasesByOffset orders some leases of one queue. Its heap has only their blocks.
type leasesByOffset struct {
	blocks minHeap[*leaseBlock]
	count  int
}

func (l *lease) bit() uint32 { return 1 << (l.Offset - l.block.first.Offset) }

func (o *leasesByOffset) Len() int { return o.count }

func (o *leasesByOffset) first() *lease {
	block := o.blocks[0].element
	return block.leases[bits.TrailingZeros32(block.logged)]
}

func (o *leasesByOffset) add(l *lease) {
	if l.block.logged == 0 {
		o.blocks.add(int64(l.block.first.Offset), &l.block.loggedSlot, l.block)
	}
	l.block.logged |= l.bit()
	o.count++
}

func (o *leasesByOffset) remove(l *lease) {
	if l.block.logged &^= l.bit(); l.block.logged == 0 {
		o.blocks.remove(l.block.loggedSlot)
	}
	o.count--
}

// below visits, in no order, those before an offset.
func (o *leasesByOffset) below(end Offset, visit func(*lease)) {
	o.blocks.walk(0, func(b *leaseBlock) bool {
		for _, l := range &b.leases {
			if l != nil && !l.shelved && l.Offset < end {
				visit(l)
			}
		}
		return b.first.Offset < end
	})
}
