// Package shardtest runs a set of shards in one process, on real peer ports and disks in memory.
package shardtest

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/shard"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// Shard is one of a set, whose names are s0, s1 and so on.
type Shard struct {
	*shard.Set
	Env     env.Env
	Monitor *monitor.Monitor
	// Address is that of its peer port.
	Address string
	// Stop closes the shard, and keeps its disk.
	Stop func()
	// Leaving and MaxBytes are for its next start.
	MaxBytes int64
	Leaving  bool

	t    *testing.T
	name string
	all  []*Shard
}

// Start returns n shards that know each other. They stop with the test.
func Start(t *testing.T, clock clockwork.Clock, n int) []*Shard {
	all := make([]*Shard, n)
	for i := range all {
		all[i] = &Shard{Env: env.Env{Clock: clock, FS: vfs.NewMem()}, MaxBytes: 16 << 20, t: t, name: fmt.Sprint("s", i), all: all}
		all[i].Restart()
	}
	return all
}

// Restart runs a shard that has stopped, at a new address which all are told.
func (s *Shard) Restart() {
	defaults := config.Default().Monitor
	m, err := monitor.Open(s.Env, "monitor", monitor.Options{Decode: cat.Decode, Period: defaults.Period, Retention: defaults.Retention, MaxBytes: s.MaxBytes, Leaving: s.Leaving})
	require.NoError(s.t, err)
	port, err := peer.Listen(netip.MustParseAddrPort("127.0.0.1:0"), peer.Options{})
	require.NoError(s.t, err)
	go func() { _ = port.Serve() }()
	client := peer.NewClient(peer.Options{})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	s.Stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		_, _ = port.Close(), client.Close()
		require.NoError(s.t, m.Close())
	})
	s.t.Cleanup(s.Stop)
	s.Monitor, s.Address = m, fmt.Sprint("127.0.0.1:", port.Port())
	s.Set = shard.NewSet(s.Env, shard.Options{Name: s.name, Monitor: m, Port: port, Peers: client, Patience: 2 * time.Second})
	if s.Leaving {
		s.SetLeaving([]string{s.name})
	}
	set := s.Set
	defer running.Go(func() { set.Run(ctx) })

	addresses := map[string]string{}
	for _, other := range s.all {
		if other != nil {
			addresses[other.name] = other.Address
		}
	}
	for _, other := range s.all[:len(addresses)] {
		other.SetShards(addresses)
	}
}

// Send returns once the shard has counted the trees.
func (s *Shard) Send(trees ...cattest.Tree) {
	want := s.Monitor.Status().Trees.Counted + uint64(len(trees))
	for _, tree := range trees {
		require.NoError(s.t, s.Monitor.Append(tree.NT1()))
	}
	require.Eventually(s.t, func() bool { return s.Monitor.Status().Trees.Counted == want }, time.Minute, 2*time.Millisecond)
}
