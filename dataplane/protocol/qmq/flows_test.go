package qmq_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/web/api"
)

func TestFlowsNameTheAppAndEveryKindOfConsumer(t *testing.T) {
	s := newServer(t, func(c *config.Config) { c.Monitor.Enabled, c.Monitor.MaxDisk = true, 16<<20 })
	shared, broadcast := s.consumer("s", "g", "c"), s.consumer("s", "host@@1", "host@@1")
	broadcast.Broadcast = true
	s.dial().send(message("s", "a", "qmq_appCode=checkout"), message("s", "b", "qmq_appCode=checkout"))
	for _, c := range []*consumer{shared, broadcast} {
		require.Len(t, c.pull(), 2)
		c.ack(0, 1)
	}

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		s.clock.Advance(time.Second)
		_, body := s.http("GET", "/api/v1/reports/dependency?domain=millrace")
		var report api.Report
		require.NoError(t, json.Unmarshal([]byte(body), &report))
		var edges []string
		for _, row := range report.Rows {
			edges = append(edges, fmt.Sprint(row.Type, " ", row.Name, " ", row.Peer, " ", row.Count))
		}
		require.Equal(t, []string{"Consume s g 2", "Consume s host@@1 2", "Send s checkout 2"}, edges)
	}, patience, 20*time.Millisecond)
}
