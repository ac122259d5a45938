package rocketmq_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/web/api"
)

func TestABroadcastConsumersNextPullIsItsAckInTheFlows(t *testing.T) {
	s := newServer(t, func(c *config.Config) { c.Monitor.Enabled, c.Monitor.MaxDisk = true, 16<<20 })
	consumer := pushConsumer("t", "")
	consumer.MessageModel = "BROADCASTING"
	s.dial().sendTagged("t", "a", "b", "c")
	for _, id := range []string{"one", "two"} {
		member := s.dial()
		member.ok(heartbeat(id, consumer))
		require.Len(t, member.read(pull("t", 0)), 3)
		member.call(pull("t", 3))
	}
	s.runUntil(time.Second, func() bool {
		response, err := http.Get(fmt.Sprintf("http://%s/api/v1/reports/dependency?domain=millrace&range=day", loopback(s.node.Addresses().HTTP)))
		require.NoError(t, err)
		defer response.Body.Close()
		var report api.Report
		require.NoError(t, json.NewDecoder(response.Body).Decode(&report))
		return slices.ContainsFunc(report.Rows, func(row api.Row) bool {
			return row.Type == "Consume" && row.Name == "t" && row.Peer == consumer.Group && row.Count == 6
		})
	})
}
