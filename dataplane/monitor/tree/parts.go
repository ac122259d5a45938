package tree

import "slices"

// A client cuts a long tree into parts. Each part but the last ends in the event
// RemoteCall/Next, and holds a copy of every transaction that was open at the cut:
//
//	root, status 0
//	├─ ...
//	├─ open, status 0
//	│  ├─ ...
//	│  └─ open, status 0
//	└─ RemoteCall/Next
//
// Nothing marks the copies below the root. But an unfinished transaction has no duration,
// so the client makes one up from its last child, and that gives it away.

// MarkContinued sets Continued in the nodes of a whole tree.
func (t *Tree) MarkContinued() {
	last := len(t.Nodes) - 1
	if last < 1 || t.Nodes[last].Parent != 0 || !t.Nodes[last].Is(Event, "RemoteCall", "Next") || t.Nodes[0].Failed() {
		return
	}
	t.Nodes[0].Continued = true
	// The transactions that end just before the event, from the innermost.
	chain := make([]int32, 0, 64) // which stays on the stack
	for i := int32(last - 1); i > 0; i = t.Nodes[i].Parent {
		chain = append(chain, i)
	}
	for depth, i := range slices.Backward(chain) {
		var lastChild *Node
		if depth > 0 {
			lastChild = &t.Nodes[chain[depth-1]]
		}
		if !t.Nodes[i].looksOpen(lastChild) || t.likelyFinished(i, int32(last)) {
			return
		}
		t.Nodes[i].Continued = true
	}
}

func (n *Node) looksOpen(lastChild *Node) bool {
	if n.Kind != Transaction || n.Failed() || len(n.Data) > 0 && n.Data[0] == '@' {
		return false
	}
	if lastChild == nil {
		return n.Micros == 0
	}
	// Some clients add the child's own duration, which is -1 in Java while it is open.
	added := n.Micros - (lastChild.UnixMilli-n.UnixMilli)*1000
	return added == 0 || lastChild.Kind == Transaction && (added == -1 || added == lastChild.Micros)
}

// quickMicros is a duration so short that the next call of its kind may be timed as none.
const quickMicros = 100

// likelyFinished settles the doubt about a transaction that was too quick for its client's
// clock, and so looks open. In a loop it has finished if it has as many descendants, which
// reach up to end, as the one before it.
func (t *Tree) likelyFinished(i, end int32) bool {
	timedInMillis := string(t.ThreadGroup) == "cat" && string(t.ThreadName) == "cat" // the C client
	n, sibling := &t.Nodes[i], i-1
	for sibling > n.Parent && t.Nodes[sibling].Parent != n.Parent {
		sibling--
	}
	if before := &t.Nodes[sibling]; sibling > n.Parent && before.Is(Transaction, string(n.Type), string(n.Name)) {
		return (timedInMillis || n.Micros == 0 && before.Micros < quickMicros) && end-i >= i-sibling
	}
	return timedInMillis && end-i == 1
}
