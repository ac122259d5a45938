package tree

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMarkContinued(t *testing.T) {
	// Each is a parent, a start in milliseconds and a duration in microseconds.
	transaction := func(parent int32, milli, micros int64) Node {
		n := node(Transaction, parent, "SQL", "q", "0", "", micros)
		n.UnixMilli = milli
		return n
	}
	event := func(parent int32, milli int64) Node { return Node{Kind: Event, Parent: parent, UnixMilli: milli} }
	for name, test := range map[string]struct {
		thread    string
		below     []Node
		continued []int
	}{
		"nothing open":           {"main", []Node{transaction(0, 1, 417)}, nil},
		"finished, with a child": {"main", []Node{transaction(0, 1, 2300), event(1, 3)}, nil},
		"open, with no child":    {"main", []Node{transaction(0, 1, 417), transaction(0, 2, 0)}, []int{2}},
		"open, after an event":   {"main", []Node{transaction(0, 1, 2000), event(1, 3)}, []int{1}},
		"open, after a call":     {"main", []Node{transaction(0, 1, 2417), transaction(1, 3, 417)}, []int{1}},
		"two open in Java":       {"main", []Node{transaction(0, 1, 1999), transaction(1, 3, 4000), event(2, 7)}, []int{1, 2}},
		"two open in old Java":   {"main", []Node{transaction(0, 1, 2000), transaction(1, 3, 4000), event(2, 7)}, []int{1, 2}},
		"under a finished one":   {"main", []Node{transaction(0, 1, 2300), transaction(1, 3, 0)}, nil},
		"a loop of quick calls":  {"main", []Node{transaction(0, 1, 1), transaction(0, 1, 0)}, nil},
		"C: a quick call":        {"cat", []Node{transaction(0, 1, 0)}, nil},
		"C: a wrapper":           {"cat", []Node{transaction(0, 1, 0), event(1, 1)}, []int{1}},
		"C: a whole round":       {"cat", []Node{transaction(0, 1, 0), event(1, 1), transaction(0, 1, 0), event(3, 1)}, nil},
		"C: part of a round":     {"cat", []Node{transaction(0, 1, 0), event(1, 1), transaction(0, 1, 0)}, []int{3}},
	} {
		t.Run(name, func(t *testing.T) {
			tree := Tree{Header: Header{ThreadGroup: []byte(test.thread), ThreadName: []byte(test.thread)}}
			tree.Nodes = append(append([]Node{transaction(NoParent, 0, 1)}, test.below...), node(Event, 0, "RemoteCall", "Next", "0", "id", 0))
			tree.MarkContinued()
			var uncounted []int
			for i := range tree.Nodes {
				if tree.Calls(i).Count == 0 {
					uncounted = append(uncounted, i)
				}
			}
			require.Equal(t, append([]int{0}, test.continued...), uncounted)
		})
	}
}
