package node_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/node"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web/api"
)

// answerOf asks as a user whose secret is its key.
func answerOf[T any](t *testing.T, n *node.Node, user, path string) (code int, answer T) {
	request, err := http.NewRequest(http.MethodGet, "http://"+local(n.Addresses().HTTP)+path, nil)
	require.NoError(t, err)
	if user != "" {
		request.SetBasicAuth(user, user)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
	return response.StatusCode, answer
}

func sendTrees(t *testing.T, n *node.Node, trees ...cattest.Tree) {
	conn, err := net.Dial("tcp", local(n.Addresses().CAT))
	require.NoError(t, err)
	defer conn.Close()
	for _, tree := range trees {
		_, err := conn.Write(cattest.Frame(tree.NT1()))
		require.NoError(t, err)
	}
	until(t, func() bool {
		_, status := answerOf[api.Status](t, n, "", "/api/v1/status")
		return status.Monitor.Trees.Counted == uint64(len(trees))
	})
}

func newPeerTLS(t *testing.T) config.PeerTLS {
	own, ca, _ := newCertificate(t)
	files := config.PeerTLSIn(t.TempDir())
	for path, content := range map[string][]byte{files.CA: ca, files.Cert: own.Cert, files.Key: own.Key} {
		require.NoError(t, os.WriteFile(path, content, 0o600))
	}
	return files
}

func startShard(t *testing.T, name string, files config.PeerTLS) (*node.Node, config.Config) {
	e, c := setUp()
	c.Name, c.Listen, c.PeerTLS, c.Broker.Enabled = name, "0.0.0.0", files, false
	c.Access.Users = []config.User{
		{Key: "shop-team", Secret: "shop-team", Reports: []string{"shop"}},
		{Key: "the-admin", Secret: "the-admin", Administrator: true},
	}
	return start(t, e, c), c
}

func TestShardsKeepToTheirCAAndToEachUsersDomains(t *testing.T) {
	files := newPeerTLS(t)
	a, c := startShard(t, "a", files)
	b, _ := startShard(t, "b", files)
	stranger, strangers := startShard(t, "stranger", newPeerTLS(t))
	// Whichever minute the rule is tested on has a call.
	var bank []cattest.Tree
	for minute := -1; minute <= 2; minute++ {
		root := cattest.Node{At: time.Now().Add(time.Duration(minute) * time.Minute), Type: "URL", Status: "0"}
		bank = append(bank, cattest.Tree{Domain: "bank", ID: fmt.Sprint("bank/", minute), Root: root})
	}
	bank[1].ParentID = "shop-1"
	sendTrees(t, a, cattest.Tree{Domain: "shop", ID: "shop-1", Root: bank[1].Root})
	sendTrees(t, b, bank...)

	c.Monitor.Shards = map[string]string{"a": local(a.Addresses().Peer), "b": local(b.Addresses().Peer)}
	c.Monitor.Alerts = config.Alerts{Delay: new(time.Duration), Interval: 100 * time.Millisecond, Rules: []config.AlertRule{{
		Alert: "Busy", Kind: config.TransactionAlert, Domain: "bank", Type: "URL", Conditions: []config.Condition{{Tests: map[config.AlertTest]float64{config.MaxVal: 1}}},
	}}}
	c.Monitor.Router = []config.RouterRule{{Domains: []string{"bank"}, Block: true}}
	require.NoError(t, a.Reload(c))
	_, route := get(t, a, "/cat/s/router?op=json&domain=bank")
	require.Contains(t, string(route), `"block":"true"`)

	_, whole := answerOf[api.Trace](t, a, "the-admin", "/cat/r/m/bank%2F0")
	require.Equal(t, []string{"b", "a"}, []string{whole.Trees[0].Shard, whole.Related[0].Shard})
	_, part := answerOf[api.Trace](t, a, "shop-team", "/api/v1/traces/shop-1")
	require.Equal(t, []int{1, 0, 1}, []int{len(part.Trees), len(part.Related), part.Hidden})
	for _, ask := range []struct {
		user, path string
		want       int
	}{
		{"shop-team", "/api/v1/traces/bank/0", http.StatusNotFound},
		{"shop-team", "/api/v1/traces/nothing", http.StatusNotFound},
		{"shop-team", "/api/v1/traces/", http.StatusBadRequest},
		{"", "/cat/r/m/shop-1", http.StatusUnauthorized},
		{"", "/api/v1/alerts", http.StatusUnauthorized},
	} {
		code, _ := answerOf[api.Error](t, a, ask.user, ask.path)
		require.Equal(t, ask.want, code, ask)
	}

	until(t, func() bool {
		_, list := answerOf[api.Alerts](t, b, "the-admin", "/api/v1/alerts")
		return len(list.Alerts) == 1
	})
	_, list := answerOf[api.Alerts](t, b, "shop-team", "/api/v1/alerts")
	require.Equal(t, "a", list.Evaluator)
	require.Empty(t, list.Alerts)

	strangers.Monitor.Shards = map[string]string{"stranger": local(stranger.Addresses().Peer), "b": local(b.Addresses().Peer)}
	require.NoError(t, stranger.Reload(strangers))
	_, report := answerOf[api.Report](t, stranger, "the-admin", "/api/v1/reports/transaction?domain=bank")
	require.Equal(t, []string{"b"}, report.MissingShards)
	require.Empty(t, report.Rows)
}

func TestABrokerReportsItsFlows(t *testing.T) {
	for _, where := range []string{"itself", "another server"} {
		t.Run(where, func(t *testing.T) {
			e, c := setUp()
			c.Broker.Flows.Interval = 100 * time.Millisecond
			broker := start(t, e, c)
			monitor := broker
			if where != "itself" {
				otherEnv, other := setUp()
				other.Broker.Enabled = false
				monitor = start(t, otherEnv, other)
				c.Broker.Flows.Monitor = local(monitor.Addresses().CAT)
				require.NoError(t, broker.Reload(c))
			}
			since := time.Now().UTC().Format(time.RFC3339)
			exchange(t, client.Config{Server: local(broker.Addresses().NameServer)}, 5)

			counts := func(analyzer string) map[string]uint64 {
				_, report := answerOf[api.Report](t, monitor, "", "/api/v1/reports/"+analyzer+"?domain=millrace&from="+since)
				counts := map[string]uint64{}
				for _, row := range report.Rows {
					counts[fmt.Sprint(row.Type, " ", row.Name, " ", row.Peer)] = row.Count
				}
				return counts
			}
			until(t, func() bool { return counts("dependency")["Consume orders audit"] >= 5 })
			require.Equal(t, map[string]uint64{"Send orders checkout": 5, "Consume orders audit": 5}, counts("dependency"))
			require.Subset(t, counts("transaction"), map[string]uint64{"MQ.Send orders ": 5, "MQ.Consume orders:audit ": 5})
			require.Subset(t, counts("event"), map[string]uint64{"MQ.Deliver orders:audit ": 5})
		})
	}
}

// exchange has checkout send orders, and audit consume them.
func exchange(t *testing.T, server client.Config, messages int) {
	producer := client.NewProducer(server, client.ProducerOptions{Group: "checkout"})
	defer producer.Close()
	for range messages {
		_, err := producer.Send(t.Context(), client.Message{Topic: "orders", Body: []byte("m")})
		require.NoError(t, err)
	}
	reader, err := client.NewReader(t.Context(), server, client.ReaderOptions{Topic: "orders", Group: "audit", FromStart: true})
	require.NoError(t, err)
	defer reader.Close()
	for messages > 0 {
		batch, err := reader.Next(t.Context())
		require.NoError(t, err)
		require.NoError(t, reader.Commit(t.Context(), &batch[len(batch)-1]))
		messages -= len(batch)
	}
}
