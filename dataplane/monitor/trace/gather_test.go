package trace_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/monitor/trace"
	"github.com/millrace/millrace/dataplane/web/api"
)

// sent describes a tree. Its label, which is its domain too, tells it from others with its id.
type sent struct {
	label, id, parent, root string
	second                  int64
	links                   []string
}

func finder(trees []sent) trace.Finder {
	return func(_ context.Context, r trace.Request) (found trace.Found, _ error) {
		for i, s := range trees {
			place := trace.Place{Frame: i}
			if r.Skip[place] || !slices.Contains(r.IDs, s.id) && !slices.Contains(r.Anchors, cmp.Or(s.root, s.parent)) {
				continue
			}
			if found.More = len(found.Hits) >= r.MaxTrees; found.More {
				break
			}
			t := api.TraceTree{Domain: s.label, ID: s.id, ParentID: s.parent, RootID: s.root}
			for _, link := range slices.Concat([]string{""}, s.links) {
				t.Nodes = append(t.Nodes, api.TraceNode{Start: time.Unix(s.second, 0), Link: link})
			}
			found.Hits = append(found.Hits, trace.Hit{Place: place, Tree: t})
		}
		return found, nil
	}
}

// outline names each tree, and after "<" its caller and the calling node.
func outline(answer api.Trace) (lines []string) {
	trees := slices.Concat(answer.Trees, answer.Related)
	for _, t := range trees {
		line := t.Domain
		if t.Caller != nil {
			caller := slices.IndexFunc(trees, func(other api.TraceTree) bool { return other.Key == t.Caller.Tree })
			line += fmt.Sprintf("<%s:%d", trees[caller].Domain, t.Caller.Node)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestStitching(t *testing.T) {
	web := sent{"web", "w", "", "", 0, []string{"o", "p"}}
	order := sent{"order", "o", "w", "w", 1, []string{"s"}}
	stock := sent{"stock", "s", "o", "w", 2, nil}
	pay := sent{"pay", "p", "w", "w", 3, nil}
	for name, test := range map[string]struct {
		trees         []sent
		ask           string
		want, missing []string
		hidden        int
	}{
		"from the top":      {[]sent{stock, order, pay, web}, "w", []string{"web", "order<web:1", "stock<order:1", "pay<web:2"}, nil, 0},
		"from a leaf":       {[]sent{stock, order, pay, web}, "s", []string{"stock<order:1", "web", "order<web:1", "pay<web:2"}, nil, 0},
		"no such id":        {[]sent{web}, "x", nil, nil, 0},
		"a gap":             {[]sent{stock, pay, web}, "w", []string{"web", "stock<web:-1", "pay<web:2"}, []string{"o"}, 0},
		"no top":            {[]sent{stock, order, pay}, "p", []string{"pay", "order", "stock<order:1"}, []string{"w"}, 0},
		"a closed domain":   {[]sent{stock, {"secret", "o", "w", "w", 1, []string{"s", "x"}}, pay, web}, "w", []string{"web", "stock<web:-1", "pay<web:2"}, nil, 1},
		"a parent, no link": {[]sent{{"a", "a", "", "", 0, nil}, {"b", "b", "a", "", 900, nil}}, "a", []string{"a", "b<a:-1"}, nil, 0},
		"a link, no parent": {[]sent{{"a", "a", "", "", 0, []string{"b"}}, {"b", "b", "", "", 1, nil}, {"later", "b", "", "", 900, nil}}, "a", []string{"a", "b<a:1"}, nil, 0},
		"a cycle":           {[]sent{{"a", "a", "b", "", 0, []string{"b"}}, {"b", "b", "a", "", 1, []string{"a"}}}, "a", []string{"a<b:1", "b"}, nil, 0},
		"its own parent":    {[]sent{{"a", "a", "a", "a", 0, nil}}, "a", []string{"a"}, nil, 0},
		"the asked id collides": {
			[]sent{{"a1", "a", "", "", 0, []string{"b"}}, {"a2", "a", "", "", 600, []string{"b"}}, {"b1", "b", "a", "a", 1, nil}, {"b2", "b", "a", "a", 601, nil}},
			"a", []string{"a1", "a2", "b1<a1:1", "b2<a2:1"}, nil, 0,
		},
		"the parent's id collides": {
			[]sent{{"a1", "a", "", "", 0, []string{"b"}}, {"a2", "a", "", "", 1, []string{"c"}}, {"b", "b", "a", "a", 2, nil}, {"c", "c", "a", "a", 2, nil}},
			"b", []string{"b<a1:1", "a1"}, nil, 0,
		},
		"a callee's id collides": {
			[]sent{{"a", "a", "", "", 0, []string{"b"}}, {"other", "b", "x", "x", 0, nil}, {"b", "b", "a", "a", 1, nil}},
			"a", []string{"a", "b<a:1"}, nil, 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			answer, err := trace.Gather(t.Context(), finder(test.trees), test.ask, func(domain string) bool { return domain != "secret" })
			require.NoError(t, err)
			require.Equal(t, test.want, outline(answer))
			require.ElementsMatch(t, test.missing, answer.Missing)
			require.Equal(t, test.hidden, answer.Hidden)
			require.False(t, answer.Partial)
		})
	}
}

func TestEachIDIsSearchedForOnce(t *testing.T) {
	for _, ask := range []string{"a", "b"} {
		var rounds int
		_, err := trace.Gather(t.Context(), func(ctx context.Context, r trace.Request) (trace.Found, error) {
			rounds++
			require.Equal(t, r.IDs, r.Anchors)
			return finder([]sent{{id: "a", links: []string{"b"}}, {id: "b", parent: "a", root: "a"}})(ctx, r)
		}, ask, func(string) bool { return true })
		require.NoError(t, err)
		require.LessOrEqual(t, rounds, 2)
	}
}

func TestAHugeTraceIsCutAndSaysSo(t *testing.T) {
	var wide, long []sent
	for i := range 2 * trace.MaxTrees {
		wide = append(wide, sent{id: fmt.Sprint(i + 1), parent: "0", root: "0"})
		long = append(long, sent{id: fmt.Sprint(i + 1), parent: fmt.Sprint(i)})
	}
	for _, trees := range [][]sent{wide, long} {
		answer, err := trace.Gather(t.Context(), finder(append(trees, sent{id: "0"})), "0", func(string) bool { return true })
		require.NoError(t, err)
		require.Len(t, answer.Trees, 1)
		require.NotEmpty(t, answer.Related)
		require.Less(t, len(answer.Related), trace.MaxTrees)
		require.True(t, answer.Partial)
		require.Contains(t, answer.PartialReason, "larger than an answer may be")
	}
}
