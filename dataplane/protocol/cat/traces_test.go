package cat_test

import (
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/web/api"
)

// replay gives the captures to one server.
func replay(t *testing.T, names ...string) (s *server, replayed []capture) {
	var frames uint64
	for _, c := range captures(t) {
		if !slices.Contains(names, c.name) {
			continue
		}
		if s == nil {
			s = startServer(t, time.UnixMilli(c.MaxMilli), "")
		}
		_, err := dial(t, s.catAddr).Write(c.stream)
		require.NoError(t, err)
		frames, replayed = frames+uint64(c.Frames), append(replayed, c)
	}
	s.awaitTrees(t, frames, nil)
	return s, replayed
}

func (s *server) logView(t *testing.T, id string) (answer api.Trace) {
	response, err := http.Get("http://" + s.httpAddr.String() + "/cat/r/m/" + id + "?domain=any&waterfall=true")
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
	require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
	return answer
}

func shapeOfTrace(nodes []api.TraceNode, i int) expectedNode {
	n := nodes[i]
	shape := expectedNode{Kind: n.Kind, Type: n.Type, Name: n.Name, Status: n.Status, Micros: int64(math.Round(n.DurationMs * 1000))}
	if n.Kind == "transaction" {
		shape.Children = []expectedNode{}
	}
	for child := range nodes {
		if nodes[child].Parent == i {
			shape.Children = append(shape.Children, shapeOfTrace(nodes, child))
		}
	}
	return shape
}

func TestCapturesGiveTheirTrees(t *testing.T) {
	for _, c := range captures(t) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s, _ := replay(t, c.name)
			var shapes []expectedNode
			for _, tree := range s.logView(t, c.Tree.ID).Trees {
				require.Equal(t, []string{c.Domain, c.Tree.ParentID, c.Tree.RootID}, []string{tree.Domain, tree.ParentID, tree.RootID})
				require.WithinRange(t, tree.Start(), time.UnixMilli(c.MinMilli), time.UnixMilli(c.MaxMilli))
				shapes = append(shapes, shapeOfTrace(tree.Nodes, 0))
			}
			require.Contains(t, shapes, c.Tree.Root)
		})
	}
}

func TestACapturedCallIsStitchedFromEitherEnd(t *testing.T) {
	s, pair := replay(t, "java30-callee", "java30-caller")
	up, down := s.logView(t, pair[0].Tree.ID), s.logView(t, pair[1].Tree.ID)
	require.Equal(t, up.Trees, down.Related)
	require.Equal(t, up.Related, down.Trees)
	callee, caller := up.Trees[0], down.Trees[0]
	require.Equal(t, caller.Key, callee.Caller.Tree)
	require.Equal(t, callee.ID, caller.Nodes[callee.Caller.Node].Link)
}

func TestEncodingACapturedTreeGivesItsBytes(t *testing.T) {
	for _, c := range captures(t) {
		for _, payload := range c.payloads(t) {
			if string(payload[:3]) == "NT1" {
				var decoded tree.Tree
				require.NoError(t, cat.Decode(&decoded, payload, noon, nil))
				require.Equal(t, payload, cat.AppendNT1(nil, &decoded), c.name)
			}
		}
	}
}
