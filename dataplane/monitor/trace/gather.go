package trace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/wal"
	"github.com/millrace/millrace/dataplane/web/api"
)

// Limits of one answer.
const (
	MaxTrees = 1000
	// MaxBytes is as BytesOf counts. The tree that passes it is the last.
	MaxBytes  = 32 << 20
	nodeBytes = 192
	// maxIDs are looked up, in maxRounds. Trees that name their root all come in the second.
	maxIDs    = 4 * MaxTrees
	maxRounds = 64
)

// Share identifies what one shard has taken in.
type Share uint64

// Place says where a tree was first stored. That tells it from others with its id, and is the same for its copies.
type Place struct {
	Share Share
	Block wal.Address
	Frame int
}

// Request asks for the trees that have one of IDs, or one of Anchors as their Anchor.
type Request struct {
	IDs, Anchors []string
	// Shard is the name of the one that searches, for its hits.
	Shard string
	// Skip are trees that the asker has.
	Skip map[Place]bool
	// A shard stops once it has reached either limit.
	MaxTrees, MaxBytes int
}

// Hit is a tree that was found.
type Hit struct {
	Place Place
	Bytes int
	Tree  api.TraceTree
}

// Found answers a Request.
type Found struct {
	Hits []Hit
	// More is set if a limit left trees out.
	More bool
	// Gaps say what could not be searched, and MissingShards who did not answer.
	Gaps, MissingShards []string
}

// Finder searches one shard, or a set of them.
type Finder func(context.Context, Request) (Found, error)

// gathering collects the trees around an id by following links outward, a round at a time.
type gathering struct {
	mayRead func(domain string) bool
	next    Request
	trees   []api.TraceTree
	hidden  int
	// asked holds the ids that were looked up, anchored the anchors, and seen the ids of trees.
	asked, anchored, seen map[string]bool
	gaps, missingShards   map[string]bool
	more                  bool
}

// Gather returns the trees with an id, and the rest of their requests. It leaves out those
// of domains that mayRead refuses, and follows none of their links.
func Gather(ctx context.Context, find Finder, id string, mayRead func(domain string) bool) (api.Trace, error) {
	g := &gathering{
		mayRead: mayRead, next: Request{Skip: map[Place]bool{}, MaxTrees: MaxTrees, MaxBytes: MaxBytes},
		asked: map[string]bool{}, anchored: map[string]bool{}, seen: map[string]bool{},
		gaps: map[string]bool{}, missingShards: map[string]bool{},
	}
	rank := func(hit Hit) int {
		if hit.Tree.ID == id {
			return 0
		}
		return 1
	}
	g.ask(id)
	for round := 0; len(g.next.IDs)+len(g.next.Anchors) > 0 && !g.more; round++ {
		if g.more = round == maxRounds; g.more {
			break
		}
		found, err := find(ctx, g.next)
		if round == 0 && found.More { // the trees under the id must not crowd out its own
			g.next.Anchors, g.anchored[id] = nil, false
			found, err = find(ctx, g.next)
		}
		if err != nil {
			return api.Trace{}, err
		}
		slices.SortStableFunc(found.Hits, func(a, b Hit) int { return cmp.Compare(rank(a), rank(b)) })
		g.take(found)
	}
	if g.more {
		g.gaps[fmt.Sprintf("the trace is larger than an answer may be: %d trees, %d MiB, or %d steps away", MaxTrees, MaxBytes>>20, maxRounds)] = true
	}
	answer := stitch(id, g.trees)
	answer.Missing = slices.DeleteFunc(answer.Missing, func(id string) bool { return g.seen[id] || !g.asked[id] || g.more })
	answer.Hidden, answer.Partial = g.hidden, len(g.gaps) > 0
	answer.PartialReason = strings.Join(slices.Sorted(maps.Keys(g.gaps)), "; ")
	answer.MissingShards = slices.Sorted(maps.Keys(g.missingShards))
	return answer, nil
}

func (g *gathering) take(found Found) {
	g.next.IDs, g.next.Anchors, g.more = nil, nil, found.More
	for _, gap := range found.Gaps {
		g.gaps[gap] = true
	}
	for _, shard := range found.MissingShards {
		g.missingShards[shard] = true
	}
	known := len(g.trees)
	for _, hit := range found.Hits {
		if g.next.Skip[hit.Place] {
			continue
		}
		if g.next.MaxTrees <= 0 || g.next.MaxBytes <= 0 {
			g.more = true
			break
		}
		g.next.MaxTrees--
		g.next.MaxBytes -= hit.Bytes
		g.next.Skip[hit.Place], g.seen[hit.Tree.ID] = true, true
		if g.mayRead(hit.Tree.Domain) {
			g.trees = append(g.trees, hit.Tree)
		} else {
			g.hidden++
		}
	}
	for i := range g.trees[known:] {
		t := &g.trees[known+i]
		g.want(&g.next.Anchors, g.anchored, cmp.Or(t.RootID, t.ID))
		for id := range named(t) {
			if !g.seen[id] {
				g.ask(id)
			}
		}
	}
}

// ask looks an id up as an anchor too. Both are one key of the index, so that spares a later search of every segment.
func (g *gathering) ask(id string) {
	g.want(&g.next.IDs, g.asked, id)
	g.want(&g.next.Anchors, g.anchored, id)
}

func (g *gathering) want(list *[]string, done map[string]bool, id string) {
	switch {
	case id == "" || len(id) > MaxIDBytes || done[id]:
	case len(done) >= maxIDs:
		g.gaps[fmt.Sprintf("only the first %d links were followed", maxIDs)] = true
	default:
		*list, done[id] = append(*list, id), true
	}
}
