package interop

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/faults/network"
	"github.com/millrace/millrace/test/internal/loopback"
	"github.com/millrace/millrace/test/internal/server"
	"github.com/millrace/millrace/test/interop/qmq"
)

// startGroup returns three members, and the stable address in front of them.
func startGroup(t *testing.T) (host string, members []*server.Server) {
	var peers []string
	for i := range 3 {
		members = append(members, newServer(t, t.TempDir()))
		peers = append(peers, fmt.Sprintf("n%d=%s", i, members[i].Host))
	}
	host, release, err := loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(release)
	service, err := network.NewService(host, server.QMQPort, server.HTTPPort)
	require.NoError(t, err)
	t.Cleanup(service.Close)
	for i, m := range members {
		m.Flags = []string{"--name", fmt.Sprint("n", i), "--advertise", host, "--peers", strings.Join(peers, ",")}
		require.NoError(t, m.Launch())
		t.Cleanup(func() { m.Kill() })
		service.Add(network.Endpoint{Host: m.Host, Source: m.Host, Ready: m.API().Probe})
	}
	for _, m := range members {
		require.Eventually(t, func() bool { return service.Lists(m.Host) }, patience, 100*time.Millisecond)
	}
	return host, members
}

func (w *world) awaitLeader(members []*server.Server) (leader *server.Server) {
	w.t.Helper()
	w.eventually(func() error {
		leader = nil
		for _, m := range members {
			status, err := m.API().Status()
			if err = errors.Join(err, m.API().Ready()); err != nil {
				return err
			}
			if status.Role == "leader" {
				leader = m
			}
		}
		if leader == nil {
			return errors.New("no member leads")
		}
		return nil
	})
	return leader
}

func TestQMQSurvivesKilledLeaders(t *testing.T) {
	t.Parallel()
	host, members := startGroup(t)
	w := newQMQWorld(t, host, startQMQ(t, host))
	consumers := []string{
		w.listen(qmq.Consumer{Name: "listener"}), w.listen(qmq.Consumer{Name: "puller", Manual: true}), w.listen(qmq.Consumer{Name: "all", Broadcast: true}),
	}
	var sent []qmq.Message
	load := func(count int) []qmq.Message {
		for range count {
			m := w.content(fmt.Sprint(len(sent)))
			if len(sent)%20 == 0 {
				m.Pairs["failures"] = "1"
			}
			sent = append(sent, m)
			require.NoError(t, w.jvm.Send(m))
			time.Sleep(5 * time.Millisecond)
		}
		return sent[len(sent)-count:]
	}
	arrive := func(messages []qmq.Message) (failed int) {
		for _, m := range messages {
			if !w.confirmed(m) {
				failed++
				continue
			}
			for _, consumer := range consumers {
				w.await(consumer, m.ID, 1+len(m.Pairs))
			}
		}
		return failed
	}
	for range 2 {
		leader := w.awaitLeader(members)
		load(150)
		leader.Kill()
		load(250)
		require.NoError(t, leader.Launch())
	}
	w.awaitLeader(members)
	failed := arrive(sent)
	t.Logf("%d of %d sends failed", failed, len(sent))
	for _, consumer := range consumers {
		var slowest time.Duration
		for _, m := range sent {
			if events := w.jvm.Events(consumer, m.ID); len(events) > 0 {
				created, _ := strconv.ParseInt(events[0].Pairs["qmq_createTime"], 10, 64)
				slowest = max(slowest, time.Duration(events[0].AtMillis-created)*time.Millisecond)
			}
		}
		t.Logf("the slowest message took %s to reach %s", slowest, consumer)
	}
	require.Less(t, failed, len(sent)/2)
	// A listener whose acks are stuck stops within 150 messages.
	require.Zero(t, arrive(load(200)))
}
