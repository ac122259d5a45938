package api

import (
	"cmp"
	"slices"
)

// TraceLine is a node at its place in a request or, if Node is nil, the start of a tree.
type TraceLine struct {
	Tree  *TraceTree
	Node  *TraceNode
	Depth int
}

// Lines returns a trace as people read it, with each tree under the node that called it.
// A request begins with a tree at depth 0.
func (t Trace) Lines() []TraceLine {
	trees := slices.Concat(t.Trees, t.Related)
	slices.SortFunc(trees, func(a, b TraceTree) int { return cmp.Compare(a.Key, b.Key) })
	callees := map[Caller][]*TraceTree{}
	for i, tree := range trees {
		caller := *cmp.Or(tree.Caller, &Caller{})
		callees[caller] = append(callees[caller], &trees[i])
	}
	var lines []TraceLine
	var add func(under Caller, depth int)
	add = func(under Caller, depth int) {
		for _, tree := range callees[under] {
			lines = append(lines, TraceLine{Tree: tree, Depth: depth})
			depths := make([]int, len(tree.Nodes))
			for i, n := range tree.Nodes {
				if depths[i] = depth; n.Parent >= 0 && n.Parent < i {
					depths[i] = depths[n.Parent] + 1
				}
				lines = append(lines, TraceLine{tree, &tree.Nodes[i], depths[i]})
				add(Caller{Tree: tree.Key, Node: i}, depths[i]+1)
			}
			add(Caller{Tree: tree.Key, Node: -1}, depth+1)
		}
	}
	add(Caller{}, 0)
	return lines
}
