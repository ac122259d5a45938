package monitor_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

func TestAQueryKeepsToItsDomainsAndMinutes(t *testing.T) {
	h := newHarness(t)
	for minute := range 4 {
		shop := call(noon.Add(time.Duration(minute) * time.Minute))
		bank := shop
		bank.Domain = "bank"
		if h.send(shop, bank); minute == 1 {
			h.settle()
			require.NoError(t, h.Checkpoint())
		}
	}
	h.settle()
	first := noon.Unix()/60 + 1
	rows := h.query(monitor.Query{Analyzer: "transaction", Among: []string{"sh*"}, View: analyzer.View{ByMinute: true, FirstMinute: first, LastMinute: first + 1}}).Rows
	require.Len(t, rows, 1)
	require.Equal(t, "shop", rows[0].Domain)
	one := func(at time.Duration) api.Minute {
		return api.Minute{Start: noon.Add(at), Count: 1, SumMs: 1, MeanMs: 1, MaxMs: 1}
	}
	require.Equal(t, []api.Minute{one(time.Minute), one(2 * time.Minute)}, rows[0].Minutes)
}
