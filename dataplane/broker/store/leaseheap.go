package store

import "container/heap"

type heapOrder uint8

const (
	byOffset heapOrder = iota
	byFreeAt
	heapOrders
)

// leaseHeap is a min-heap whose leases know their slots, so that any of them can be removed.
type leaseHeap struct {
	order  heapOrder
	leases []*lease
}

func (h *leaseHeap) first() *lease   { return h.leases[0] }
func (h *leaseHeap) add(l *lease)    { heap.Push(h, l) }
func (h *leaseHeap) remove(l *lease) { heap.Remove(h, int(l.slots[h.order])) }

// walk visits leases, each before its children, which are skipped if visit returns false.
func (h *leaseHeap) walk(slot int, visit func(*lease) bool) {
	if slot < len(h.leases) && visit(h.leases[slot]) {
		h.walk(2*slot+1, visit)
		h.walk(2*slot+2, visit)
	}
}

func (h *leaseHeap) Len() int { return len(h.leases) }

func (h *leaseHeap) Less(i, j int) bool {
	a, b := h.leases[i], h.leases[j]
	if h.order == byFreeAt && a.freeAt != b.freeAt {
		return a.freeAt < b.freeAt
	}
	return a.Offset < b.Offset
}

func (h *leaseHeap) Swap(i, j int) {
	h.leases[i], h.leases[j] = h.leases[j], h.leases[i]
	h.leases[i].slots[h.order], h.leases[j].slots[h.order] = int32(i), int32(j)
}

func (h *leaseHeap) Push(element any) {
	l, _ := element.(*lease)
	l.slots[h.order] = int32(len(h.leases))
	h.leases = append(h.leases, l)
}

func (h *leaseHeap) Pop() any {
	last := len(h.leases) - 1
	l := h.leases[last]
	h.leases[last], h.leases = nil, h.leases[:last]
	return l
}
