package trace

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/web/api"
)

// unnamedWithin is how soon a tree that names no parent must follow a link to count as its
// callee. Otherwise it is another request's, with the same id.
const unnamedWithin = time.Minute

// named yields the ids of the other trees that t speaks of.
func named(t *api.TraceTree) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, id := range [...]string{t.ParentID, t.RootID} {
			if id != "" && !yield(id) {
				return
			}
		}
		for i := range t.Nodes {
			if link := t.Nodes[i].Link; link != "" && !yield(link) {
				return
			}
		}
	}
}

// forest joins trees into requests. Trees are known by their index.
type forest struct {
	trees []api.TraceTree
	byID  map[string][]int
	// links has, for an id, the node in each tree that links to it.
	links map[string]map[int]int
	// group leads from each tree towards the one that stands for its request.
	group []int
}

// stitch gives each tree its caller, and drops those that were found only because ids collide.
func stitch(id string, trees []api.TraceTree) api.Trace {
	slices.SortStableFunc(trees, func(a, b api.TraceTree) int { return a.Start().Compare(b.Start()) })
	f := newForest(trees)
	orphans := map[string]int{} // by the id of a top that is missing
	for i := range trees {
		if caller, ok := f.callerOf(i); ok {
			if f.join(i, caller.Tree) { // which refuses a cycle
				trees[i].Caller = &api.Caller{Tree: trees[caller.Tree].Key, Node: caller.Node}
			}
		} else if top := cmp.Or(trees[i].RootID, trees[i].ParentID); top != "" && f.byID[top] == nil {
			if sibling, ok := orphans[top]; ok {
				f.join(i, sibling)
			}
			orphans[top] = i
		}
	}

	wanted := map[int]bool{}
	for _, i := range f.byID[id] {
		wanted[f.groupOf(i)] = true
	}
	answer := api.Trace{ID: id, Trees: []api.TraceTree{}, Related: []api.TraceTree{}}
	for i, t := range trees {
		if !wanted[f.groupOf(i)] {
			continue
		}
		if t.ID == id {
			answer.Trees = append(answer.Trees, t)
		} else {
			answer.Related = append(answer.Related, t)
		}
		answer.Missing = slices.AppendSeq(answer.Missing, named(&t))
	}
	slices.Sort(answer.Missing)
	answer.Missing = slices.DeleteFunc(slices.Compact(answer.Missing), func(id string) bool { return f.byID[id] != nil })
	return answer
}

func newForest(trees []api.TraceTree) *forest {
	f := &forest{trees: trees, byID: map[string][]int{}, links: map[string]map[int]int{}, group: make([]int, len(trees))}
	for i := range trees {
		t := &trees[i]
		t.Key, f.group[i], f.byID[t.ID] = i+1, i, append(f.byID[t.ID], i)
	}
	for i := range trees {
		for n, node := range slices.Backward(trees[i].Nodes) {
			if node.Link == "" || f.byID[node.Link] == nil {
				continue
			}
			if f.links[node.Link] == nil {
				f.links[node.Link] = map[int]int{}
			}
			f.links[node.Link][i] = n
		}
	}
	return f
}

// callerOf chooses among trees with colliding ids: first one that both links to the tree and
// is named by it, then its parent, then its root, and of equals the nearest in time. The
// result holds an index, not a key.
func (f *forest) callerOf(child int) (best api.Caller, found bool) {
	t, links := &f.trees[child], f.links[f.trees[child].ID]
	var bestRank int
	var bestGap time.Duration
	for i := range f.trees {
		other := &f.trees[i]
		node, linked := links[i]
		at := other.Start()
		if linked {
			at = other.Nodes[node].Start
		} else {
			node = -1
		}
		gap, isParent := t.Start().Sub(at).Abs(), t.ParentID != "" && t.ParentID == other.ID
		var rank int
		switch {
		case i == child:
		case linked && (isParent || t.ParentID == "" && gap <= unnamedWithin):
			rank = 3
		case isParent && (t.RootID == "" || t.RootID == other.ID || t.RootID == other.RootID):
			rank = 2
		case t.RootID != "" && t.RootID != t.ID && t.RootID == other.ID:
			rank = 1
		}
		if rank > bestRank || rank > 0 && rank == bestRank && gap < bestGap {
			best, bestRank, bestGap = api.Caller{Tree: i, Node: node}, rank, gap
		}
	}
	return best, bestRank > 0
}

func (f *forest) groupOf(i int) int {
	for f.group[i] != i {
		f.group[i], i = f.group[f.group[i]], f.group[i]
	}
	return i
}

// join reports whether the two were apart.
func (f *forest) join(a, b int) bool {
	a, b = f.groupOf(a), f.groupOf(b)
	f.group[a] = b
	return a != b
}
