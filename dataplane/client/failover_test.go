package client_test

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client"
	"github.com/millrace/millrace/dataplane/client/clienttest"
	"github.com/millrace/millrace/dataplane/web/api"
)

func leads(s *clienttest.Server) bool {
	response, err := http.Get("http://" + s.HTTP + "/api/v1/status")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	var status api.Status
	return json.NewDecoder(response.Body).Decode(&status) == nil && status.Ready && status.Role == "leader"
}

// The clients begin at the leader, so they must follow both its successor and its own going.
func TestProducerAndConsumerOutlastTheLeader(t *testing.T) {
	t.Parallel()
	group, leader := clienttest.StartGroup(t, 3), -1
	require.Eventually(t, func() bool { leader = slices.IndexFunc(group, leads); return leader >= 0 }, patience, 20*time.Millisecond)
	cfg := client.Config{Server: group[leader].NameServer, RetryFor: patience}
	for _, s := range group {
		cfg.Fallbacks = append(cfg.Fallbacks, s.NameServer)
	}
	r := &rig{t: t, producer: client.NewProducer(cfg, client.ProducerOptions{})}
	var seen sync.Map
	stop := r.consume(cfg, client.ConsumerOptions{Lease: 2 * time.Second}, func(_ context.Context, d *client.Delivery) error {
		body, err := d.Body()
		seen.Store(string(body), true)
		return err
	})

	var stopping sync.WaitGroup
	defer stopping.Wait()
	gone, sent := make(chan struct{}, 1), 0
	for after := 0; after < 200; sent++ {
		if sent == 200 {
			stopping.Go(func() { group[leader].Stop(); gone <- struct{}{} })
		}
		require.NoError(t, r.producer.SendAsync(t.Context(), message(strconv.Itoa(sent)), nil))
		time.Sleep(time.Millisecond)
		after += len(gone)
	}
	require.NoError(t, r.producer.Close())
	require.Eventually(t, func() bool {
		return !slices.ContainsFunc(numbers(sent), func(body string) bool { _, ok := seen.Load(body); return !ok })
	}, patience, 20*time.Millisecond)
	require.NoError(t, stop())
}

func TestAConsumerOutlastsARestart(t *testing.T) {
	r := newRig(t)
	handled, notices := newInbox(), make(chan error, 100)
	r.consume(r.config, client.ConsumerOptions{Notice: func(err error) { notices <- err }}, handled.handle)
	r.server.Stop()
	require.ErrorContains(t, take(t, notices, 1)[0], "trying again")
	r.server.Resume()
	r.send("a")
	require.Equal(t, []string{"a"}, r.bodies(take(t, handled, 1)))
}
