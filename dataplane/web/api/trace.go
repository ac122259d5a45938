package api

import "time"

// Trace answers /api/v1/traces/{id}.
type Trace struct {
	ID string `json:"id"`
	// Trees are all that have the id, since ids collide. Related are the others of the
	// same requests: callers, callees and siblings. Both are in order of their start.
	Trees   []TraceTree `json:"trees"`
	Related []TraceTree `json:"related"`
	// Missing are ids that those trees name and no shard has: sampled out, deleted or still to come.
	Missing []string `json:"missing,omitempty"`
	// Hidden is how many trees were left out because the caller may not read their domain.
	Hidden int `json:"hidden,omitempty"`
	// Partial is true when trees that were received may be lacking; PartialReason says why.
	Partial       bool     `json:"partial"`
	PartialReason string   `json:"partialReason,omitempty"`
	MissingShards []string `json:"missingShards,omitempty"`
}

// TraceTree is one message tree, as one thread of one service sent it.
type TraceTree struct {
	// Key tells the trees of one answer apart. It counts from 1.
	Key int `json:"key"`
	// Caller is nil at the top of a trace.
	Caller *Caller `json:"caller,omitempty"`

	ID          string    `json:"id"`
	ParentID    string    `json:"parentId,omitempty"`
	RootID      string    `json:"rootId,omitempty"`
	Domain      string    `json:"domain"`
	Hostname    string    `json:"hostname"`
	IP          string    `json:"ip"`
	ThreadGroup string    `json:"threadGroup"`
	ThreadID    string    `json:"threadId"`
	ThreadName  string    `json:"threadName"`
	Shard       string    `json:"shard"`
	Arrived     time.Time `json:"arrived"`
	// Nodes are flat, so that no depth troubles a JSON reader. The root is first, and a
	// node's descendants follow it directly.
	Nodes []TraceNode `json:"nodes"`
}

// Start returns when the root began, or the arrival of an empty tree.
func (t *TraceTree) Start() time.Time {
	if len(t.Nodes) == 0 {
		return t.Arrived
	}
	return t.Nodes[0].Start
}

// Caller is where a tree hangs in a trace.
type Caller struct {
	// Tree is the Key of its parent or, if that is missing, of its root.
	Tree int `json:"tree"`
	// Node is the index of the node that links to it there, or -1.
	Node int `json:"node"`
}

// TraceNode is one record of a tree.
type TraceNode struct {
	// Kind is "transaction", "event", "heartbeat", "metric" or "trace".
	Kind string `json:"kind"`
	// Parent is an index into the tree's nodes, or -1.
	Parent int       `json:"parent"`
	Start  time.Time `json:"start"`
	// DurationMs is a transaction's, as sent, so it may be negative.
	DurationMs float64 `json:"durationMs"`
	Type       string  `json:"type"`
	Name       string  `json:"name"`
	Status     string  `json:"status"`
	Failed     bool    `json:"failed"`
	Data       string  `json:"data,omitempty"`
	// Link is the id of the tree that the node called, forked or was continued in.
	Link string `json:"link,omitempty"`
}
