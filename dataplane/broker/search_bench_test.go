package broker_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica"
)

var searchMessages = flag.Int("search.messages", 10_000_000, "how many messages BenchmarkSearch stores, each with an id and a key")

// BenchmarkSearch looks up random keys over all time, on the real disk and in a broker that has just started.
func BenchmarkSearch(b *testing.B) {
	dir := b.TempDir()
	start := func() (*broker.Host, *broker.Broker) {
		var lone loneLeader
		e := env.System()
		e.Metrics = prometheus.NewRegistry()
		host, err := broker.Start(e, dir, broker.Options{Retention: time.Hour, Observer: &lone, Group: replica.Config{Name: "n0", Address: "127.0.0.1:0"}})
		require.NoError(b, err)
		return host, lone.broker
	}
	host, running := start()
	const perSend, sendsPerCommit = 8, 1024
	send := store.Send{Topic: []byte("orders"), AnyQueue: true, Create: store.TopicSpec{Queues: 4}, Messages: make([]store.Message, perSend)}
	body := make([]byte, 64)
	for n := 0; n < *searchMessages; {
		for i := range send.Messages {
			properties := store.Properties{}.Append([]byte(store.KeysProperty), fmt.Appendf(nil, "order-%d", n))
			send.Messages[i] = store.Message{ID: fmt.Appendf(nil, "%032X", n), Properties: properties, Body: body}
			n++
		}
		require.NoError(b, running.Send(&send, nil, 0))
		if n%(perSend*sendsPerCommit) == 0 {
			running.Settle()
		}
	}
	require.NoError(b, host.Close())
	host, running = start()
	defer host.Close()

	var took []time.Duration
	for random := rand.New(rand.NewPCG(1, 1)); b.Loop(); {
		n, began := random.IntN(*searchMessages), time.Now()
		found, err := running.Search(store.Search{Topic: "orders", Key: fmt.Sprint("order-", n), To: math.MaxInt64, MaxMessages: 64, MaxBytes: broker.MaxFoundBytes})
		took = append(took, time.Since(began))
		require.NoError(b, err)
		require.Len(b, found, 1)
		require.Equal(b, fmt.Sprintf("%032X", n), string(found[0].ID))
	}
	b.ReportMetric(took[0].Seconds()*1000, "first-ms")
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}
