package api_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/web/api"
)

func TestAStreamedTraceIsItsJSON(t *testing.T) {
	tree := api.TraceTree{Key: 1, ID: "a}", Caller: &api.Caller{Node: -1}, Nodes: []api.TraceNode{{Data: "\x01\"<}"}, {Link: "b"}}}
	trace := api.Trace{ID: "a}", Trees: []api.TraceTree{tree, {Nodes: []api.TraceNode{}}}, Related: []api.TraceTree{}, Missing: []string{"b"}}
	want, err := json.Marshal(trace)
	require.NoError(t, err)
	var got strings.Builder
	require.NoError(t, trace.WriteJSON(&got))
	require.JSONEq(t, string(want), got.String())
	require.Len(t, got.String(), len(want)+1, "no field is written twice")
}
