package store

import (
	"container/heap"
	"math/bits"
)

// slotted is an element that knows its slot in a heap, so that it can be removed from anywhere.
type slotted[T any] interface {
	before(T) bool
	slot() *int32
}

type minHeap[T slotted[T]] []T

func (h *minHeap[T]) add(element T)    { heap.Push(h, element) }
func (h *minHeap[T]) remove(element T) { heap.Remove(h, int(*element.slot())) }

// walk visits elements, each before its children, which are skipped if visit returns false.
func (h *minHeap[T]) walk(slot int, visit func(T) bool) {
	if slot < len(*h) && visit((*h)[slot]) {
		h.walk(2*slot+1, visit)
		h.walk(2*slot+2, visit)
	}
}

func (h *minHeap[T]) Len() int           { return len(*h) }
func (h *minHeap[T]) Less(i, j int) bool { return (*h)[i].before((*h)[j]) }

func (h *minHeap[T]) Swap(i, j int) {
	a, b := (*h)[i], (*h)[j]
	(*h)[i], (*h)[j], *a.slot(), *b.slot() = b, a, int32(j), int32(i)
}

func (h *minHeap[T]) Push(pushed any) {
	element, _ := pushed.(T)
	*element.slot() = int32(len(*h))
	*h = append(*h, element)
}

func (h *minHeap[T]) Pop() any {
	last := len(*h) - 1
	element := (*h)[last]
	clear((*h)[last:])
	*h = (*h)[:last]
	return element
}

// Leases that end together are left in no order, which spares the heap most of its sifting.
func (l *lease) before(other *lease) bool { return l.freeAt < other.freeAt }
func (l *lease) slot() *int32             { return &l.looseSlot }

func (b *leaseBlock) before(other *leaseBlock) bool { return b.first.Offset < other.first.Offset }
func (b *leaseBlock) slot() *int32                  { return &b.loggedSlot }

// leasesByOffset orders some leases of one queue. Its heap has only their blocks.
type leasesByOffset struct {
	blocks minHeap[*leaseBlock]
	count  int
}

func (l *lease) bit() uint32 { return 1 << (l.Offset - l.block.first.Offset) }

func (o *leasesByOffset) Len() int { return o.count }

func (o *leasesByOffset) first() *lease {
	return o.blocks[0].leases[bits.TrailingZeros32(o.blocks[0].logged)]
}

func (o *leasesByOffset) add(l *lease) {
	if l.block.logged == 0 {
		o.blocks.add(l.block)
	}
	l.block.logged |= l.bit()
	o.count++
}

func (o *leasesByOffset) remove(l *lease) {
	if l.block.logged &^= l.bit(); l.block.logged == 0 {
		o.blocks.remove(l.block)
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
