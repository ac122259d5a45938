// Package tree defines a CAT message tree, flat and made of views into the frame
// that carried it, so that one Tree serves every frame without allocating.
package tree

import (
	"errors"
	"slices"
	"time"
)

// MaxNodes bounds the nodes of a tree, and the metrics of a bag. Clients that
// limit their trees stop at about 2,000.
const MaxNodes = 1 << 17

// A Decoder's error wraps one of these.
var (
	ErrUnknownFormat = errors.New("unknown frame format")
	ErrMalformed     = errors.New("malformed frame")
	ErrTooManyNodes  = errors.New("too many nodes")
)

// A Decoder resets t and fills it from a frame, which it may overwrite and which
// t points into afterwards. It may add to zones. The result depends on its
// arguments alone.
type Decoder func(t *Tree, frame []byte, arrival time.Time, zones Zones) error

// Kind says what a node records.
type Kind uint8

// The kinds of node.
const (
	Transaction Kind = iota
	Event
	Heartbeat
	MetricRecord
	TraceLine
)

// NoParent is the Parent of a root.
const NoParent = -1

// Node is one record of a tree.
type Node struct {
	Kind Kind
	// Continued is set in a transaction that goes on, and counts, in the tree's next part.
	Continued bool
	// Parent is an index into Tree.Nodes.
	Parent int32
	// UnixMilli is when the node began, by the sender's clock.
	UnixMilli int64
	// Micros is a transaction's duration as sent, so it may be negative.
	Micros                   int64
	Type, Name, Status, Data []byte
}

// Failed reports whether the status is anything but success, empty included.
func (n *Node) Failed() bool { return string(n.Status) != "0" }

// BelievedMicros returns the duration, held between zero and MaxMicros.
func (n *Node) BelievedMicros() uint64 { return uint64(min(max(n.Micros, 0), MaxMicros)) }

// Is reports whether the node has this kind, type and name.
func (n *Node) Is(kind Kind, typ, name string) bool {
	return n.Kind == kind && string(n.Type) == typ && string(n.Name) == name
}

// Metric is a business measurement, from a metric record or a bag of metrics.
type Metric struct {
	UnixMilli  int64
	Name, Tags []byte
	Count      int64
	Sum        float64
}

// Header says who sent a tree and how it links to others. No field is known to
// be valid UTF-8.
type Header struct {
	Domain, Hostname, IP              []byte
	ThreadGroup, ThreadID, ThreadName []byte
	ID, ParentID, RootID              []byte
	SessionToken                      []byte
}

// Tree is one frame's content.
type Tree struct {
	Header
	// Nodes are in the order in which they began: the root is first, and a node's
	// descendants follow it directly.
	Nodes   []Node
	Metrics []Metric
	// HeaderOnly lets a Decoder stop after the header, and leave the frame as it is.
	HeaderOnly bool

	// open is one more than the index of the innermost open transaction.
	open int32
}

// Reset empties the tree and keeps its memory.
func (t *Tree) Reset() {
	t.Header = Header{}
	t.Nodes, t.Metrics, t.open = t.Nodes[:0], t.Metrics[:0], 0
}

// Append adds a node under the innermost open transaction, for the caller to fill
// in. A transaction stays open until Close.
func (t *Tree) Append(kind Kind) (*Node, error) {
	if len(t.Nodes) == MaxNodes {
		return nil, ErrTooManyNodes
	}
	t.Nodes = slices.Grow(t.Nodes, 1)[:len(t.Nodes)+1]
	n := &t.Nodes[len(t.Nodes)-1]
	*n = Node{}
	if n.Kind, n.Parent = kind, t.open-1; kind == Transaction {
		t.open = int32(len(t.Nodes))
	}
	return n, nil
}

// Close ends the innermost open transaction and returns it, or nil if none is open.
func (t *Tree) Close() *Node {
	if t.open == 0 {
		return nil
	}
	n := &t.Nodes[t.open-1]
	t.open = n.Parent + 1
	return n
}

// Closed reports whether every transaction has been closed.
func (t *Tree) Closed() bool { return t.open == 0 }

// UnixMilli returns the time of the root, or of a bag's first metric. An empty
// tree has none.
func (t *Tree) UnixMilli() (int64, bool) {
	switch {
	case len(t.Nodes) > 0:
		return t.Nodes[0].UnixMilli, true
	case len(t.Metrics) > 0:
		return t.Metrics[0].UnixMilli, true
	}
	return 0, false
}
