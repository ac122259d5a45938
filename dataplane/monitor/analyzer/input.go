package analyzer

import (
	"bytes"
	"slices"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// maxIDBytes is the longest message id that is kept as a sample.
const maxIDBytes = 256

// Class is a set of things that a node is, or that a tree holds.
type Class uint32

// The classes. URL to Consume are transactions, by CAT's conventions for their types.
const (
	Transactions Class = 1 << iota
	Events
	Heartbeats
	Metrics
	// Errors are events that record an exception.
	Errors
	URL
	SQL
	Call
	Service
	Cache
	// Squirrel is a cache to the storage report alone.
	Squirrel
	Send
	Consume
	// Frames holds for every frame, even one that was refused.
	Frames
)

// Outcome says what became of a frame.
type Outcome struct {
	// Refusal is why the frame is in no other report, if it is not. ClockError is set if
	// that was for its time, and Late if it amends a sealed period.
	Refusal          string
	ClockError, Late bool
	// Frames is how many had this outcome, and Bytes their size.
	Frames uint64
	Bytes  int
	// Arrival and Began are Unix milliseconds, by the server's clock and the sender's.
	Arrival, Began int64
}

// Node is a node of a tree, with what several analyzers would ask about it.
type Node struct {
	*tree.Node
	Class Class
	// Name has a URL's numbers replaced.
	Name  []byte
	Calls tree.Calls
	// end is the index after its last descendant.
	end int32
}

// Input is one tree as analyzers see it. It is reused, by one goroutine.
type Input struct {
	Tree       *tree.Tree
	Outcome    Outcome
	Thresholds *Thresholds
	// Sink takes what an analyzer counts. The entry is valid during the call.
	Sink func(*Analyzer, *Entry)

	nodes   []Node
	id      string
	names   []byte                               // holds rewritten names
	jdbc    struct{ url, host, database []byte } // the latest that was parsed
	running *Analyzer
	entry   Entry
}

// Run gives the tree to those of the analyzers that want it.
func (in *Input) Run(analyzers []*Analyzer) {
	holds := Frames
	if in.Outcome.Refusal == "" {
		holds |= in.prepare()
	}
	for _, in.running = range analyzers {
		if in.running.Wants&holds != 0 {
			in.running.Analyze(in)
		}
	}
	if cap(in.nodes) > 4096 { // a huge tree's memory is not worth keeping
		in.nodes, in.names = nil, nil
	}
}

func (in *Input) prepare() (holds Class) {
	t := in.Tree
	in.nodes, in.names, in.id = slices.Grow(in.nodes[:0], len(t.Nodes))[:len(t.Nodes)], in.names[:0], ""
	if len(t.ID) <= maxIDBytes {
		in.id = string(t.ID)
	}
	for i := range t.Nodes {
		n := &in.nodes[i]
		n.Node = &t.Nodes[i]
		n.Class, n.Name, n.end = classOf(n.Node), n.Node.Name, int32(i+1)
		n.Calls.Read(t, i)
		if n.Class&URL != 0 {
			from := len(in.names)
			in.names = appendPath(in.names, Clip(n.Name, 4*MaxNameBytes))
			n.Name = in.names[from:]
		} else if string(n.Type) == "System" && bytes.HasPrefix(n.Name, uploadMetric) {
			n.Name = uploadMetric
		}
		holds |= n.Class
	}
	for i := len(in.nodes) - 1; i > 0; i-- {
		if n := &in.nodes[i]; n.Parent != tree.NoParent {
			in.nodes[n.Parent].end = max(in.nodes[n.Parent].end, n.end)
		}
	}
	if len(t.Metrics) > 0 {
		holds |= Metrics
	}
	return holds
}

// uploadMetric begins names that clients end with a number.
var uploadMetric = []byte("UploadMetric")

func classOf(n *tree.Node) Class {
	switch n.Kind {
	case tree.Transaction:
		return Transactions | transactionClass(n.Type)
	case tree.Event:
		if typ := n.Type; string(typ) == "Error" || string(typ) == "RuntimeException" || string(typ) == "Exception" {
			return Events | Errors
		}
		return Events
	case tree.Heartbeat:
		return Heartbeats
	}
	return 0
}

func transactionClass(typ []byte) Class {
	switch string(typ) {
	case "URL":
		return URL
	case "SQL":
		return SQL
	case "Call", "PigeonCall":
		return Call
	case "Service", "PigeonService":
		return Service
	case "MQ.Send":
		return Send
	case "MQ.Consume":
		return Consume
	}
	switch {
	case bytes.HasPrefix(typ, []byte("Cache.")):
		return Cache
	case bytes.HasPrefix(typ, []byte("Squirrel.")):
		return Squirrel
	}
	return 0
}

// appendPath appends a path with {num} for each segment that is a number, a date or a list of them.
func appendPath(dst, path []byte) []byte {
	for more := true; more; {
		var segment []byte
		before := len(path)
		segment, path = field.Cut(path, '/')
		more = len(segment) < before
		isText := func(c byte) bool { return (c < '0' || c > '9') && c != '.' && c != '-' && c != ',' }
		if len(segment) > 0 && !slices.ContainsFunc(segment, isText) {
			dst = append(dst, "{num}"...)
		} else {
			dst = append(dst, segment...)
		}
		if more {
			dst = append(dst, '/')
		}
	}
	return dst
}

// Each visits the nodes of any of these classes that stand for at least one call.
func (in *Input) Each(classes Class, visit func(i int, n *Node)) {
	for i := range in.nodes {
		if n := &in.nodes[i]; n.Class&classes != 0 && n.Calls.Count > 0 {
			visit(i, n)
		}
	}
}

// Note returns the name of node i's first direct child event whose type ends in
// suffix. That is how clients say more about a transaction.
func (in *Input) Note(i int, suffix string) []byte {
	for j := int32(i + 1); j < in.nodes[i].end; j = in.nodes[j].end {
		child := &in.nodes[j]
		if from := len(child.Type) - len(suffix); child.Class&Events != 0 && from >= 0 && string(child.Type[from:]) == suffix {
			return child.Name
		}
	}
	return nil
}

// Entry returns an entry for a node's calls, from the tree's machine. It is valid until
// the next call, and may be changed and counted any number of times.
func (in *Input) Entry(n *Node, typ, name []byte) *Entry {
	e := in.Blank(n.UnixMilli, typ, name)
	e.Calls = n.Calls
	e.Untimed = n.Class&Transactions == 0
	if !n.Calls.Batch {
		e.id = in.id
	}
	return e
}

// Blank is like Entry, without calls.
func (in *Input) Blank(unixMilli int64, typ, name []byte) *Entry {
	in.entry = Entry{}
	in.entry.Type, in.entry.Name, in.entry.Machine, in.entry.UnixMilli = typ, name, in.machine(), unixMilli
	return &in.entry
}

// machine is the sender's IP, or its host name where that says more: all containers
// without a usable interface give the same address.
func (in *Input) machine() []byte {
	if t := in.Tree; len(t.Hostname) > 0 && string(t.IP) == "127.0.0.1" {
		return t.Hostname
	}
	return in.Tree.IP
}

// Count adds an entry to the running analyzer's report.
func (in *Input) Count(e *Entry) { in.Sink(in.running, e) }
