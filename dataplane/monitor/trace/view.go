package trace

import (
	"bytes"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/web/api"
)

// MaxIDBytes is the longest id that can be asked for or linked to.
const MaxIDBytes = 1024

// lastMilli is the end of the year 9999, past which JSON has no times.
const lastMilli = 253402300799999

var kindNames = [...]string{
	tree.Transaction: "transaction", tree.Event: "event", tree.Heartbeat: "heartbeat", tree.MetricRecord: "metric", tree.TraceLine: "trace",
}

// Text returns a copy of what a client sent, in UTF-8.
func Text(sent []byte) string { return strings.ToValidUTF8(string(sent), "\uFFFD") }

// Anchor returns the id under which a tree is indexed beside its own, so that it is found
// from above even where a tree in between was sampled out. It may be empty.
func Anchor(h *tree.Header) []byte {
	if len(h.RootID) > 0 {
		return h.RootID
	}
	return h.ParentID
}

// View returns a copy of t, without the session token, which may be a secret.
func View(t *tree.Tree, arrival time.Time) api.TraceTree {
	view := api.TraceTree{
		ID: Text(t.ID), ParentID: Text(t.ParentID), RootID: Text(t.RootID),
		Domain: Text(t.Domain), Hostname: Text(t.Hostname), IP: Text(t.IP),
		ThreadGroup: Text(t.ThreadGroup), ThreadID: Text(t.ThreadID), ThreadName: Text(t.ThreadName),
		Arrived: arrival.UTC(), Nodes: make([]api.TraceNode, len(t.Nodes)),
	}
	for i := range t.Nodes {
		n := &t.Nodes[i]
		view.Nodes[i] = api.TraceNode{
			Kind: kindNames[n.Kind], Parent: int(n.Parent),
			Start: time.UnixMilli(min(max(n.UnixMilli, 0), lastMilli)).UTC(), DurationMs: float64(n.Micros) / 1000,
			Type: Text(n.Type), Name: Text(n.Name), Status: Text(n.Status), Data: Text(n.Data),
			Failed: (n.Kind == tree.Transaction || n.Kind == tree.Event) && n.Failed(),
		}
		if link := linkOf(n); len(link) <= MaxIDBytes && string(link) != "null" && !bytes.Equal(link, t.ID) {
			view.Nodes[i].Link = Text(link)
		}
	}
	return view
}

// BytesOf returns what a tree counts towards MaxBytes: its nodes, and its text as JSON may have to write it.
func BytesOf(t *api.TraceTree) int {
	total := textBytes(t.ID, t.ParentID, t.RootID, t.Domain, t.Hostname, t.IP, t.ThreadGroup, t.ThreadID, t.ThreadName)
	for i := range t.Nodes {
		n := &t.Nodes[i]
		total += nodeBytes + textBytes(n.Type, n.Name, n.Status, n.Data, n.Link)
	}
	return total
}

func textBytes(texts ...string) (total int) {
	for _, text := range texts {
		total += len(text)
		for _, c := range []byte(text) {
			if c < ' ' || c == '<' || c == '>' || c == '&' {
				total += len(`\u0000`) - 1
			}
		}
	}
	return total
}

// linkOf reads the data of a RemoteCall event, "id" or "id=title", or of Java 4's detached fork, "#=id".
func linkOf(n *tree.Node) (id []byte) {
	switch {
	case n.Kind == tree.Event && string(n.Type) == "RemoteCall":
		id, _ = field.Cut(n.Data, '=')
	case n.Kind == tree.Transaction && string(n.Type) == "Detached" && bytes.HasPrefix(n.Data, []byte("#=")):
		id, _ = field.Cut(n.Data[2:], '&')
	}
	return id
}
