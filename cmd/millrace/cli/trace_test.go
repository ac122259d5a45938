package cli_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/web/api"
)

func TestTracePrintsCalleesUnderTheirCalls(t *testing.T) {
	at := func(ms int) time.Time { return time.Date(2027, 1, 2, 10, 0, 0, ms*1e6, time.UTC) }
	sh := serveAnswer(t, api.Trace{
		Partial: true, PartialReason: "s1 did not answer", Missing: []string{"pay-1"},
		Trees: []api.TraceTree{{Key: 2, Caller: &api.Caller{Tree: 1, Node: 1}, ID: "stock-1", Domain: "stock", IP: "192.0.2.2", Nodes: []api.TraceNode{
			{Kind: "event", Parent: -1, Start: at(4), Type: "Error", Name: "\x1b[2J", Status: "ERROR", Failed: true, Data: "boom\r\n\tat Stock.take\r\n"},
		}}},
		Related: []api.TraceTree{{Key: 1, ID: "web-1", Domain: "web", IP: "192.0.2.1", Nodes: []api.TraceNode{
			{Kind: "transaction", Parent: -1, Start: at(0), DurationMs: 12.5, Type: "URL", Name: "/buy"},
			{Kind: "event", Start: at(2), Type: "RemoteCall", Data: "stock-1", Link: "stock-1"},
			{Kind: "event", Start: at(9), Type: "RemoteCall", Data: "pay-1", Link: "pay-1"},
		}}},
	})
	require.Equal(t, outcome{stderr: "millrace: this trace may be incomplete: s1 did not answer\n", stdout: ` START_MS   TOOK_MS  from 2027-01-02T10:00:00.000Z
                     [web on 192.0.2.1] web-1
        0     12.50  URL /buy
        2              RemoteCall  stock-1
                         [stock on 192.0.2.2] stock-1
        4                Error \x1b[2J  FAILED (ERROR)
                           | boom
                           |     at Stock.take
        9              RemoteCall  pay-1 (not found)
`}, sh.try("", "trace", "stock-1"))
}
