// Package clienttest runs a real server within a test.
package clienttest

import (
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/node" //nolint:depguard // Only tests import this package.
)

// Server is a broker and monitor on loopback ports that the system chose.
type Server struct {
	// These are host:port.
	NameServer, HTTP, Peer, CAT string

	t      testing.TB
	config config.Config
	node   *node.Node
}

// Start returns a server with no data, which stops when the test ends.
func Start(t testing.TB, changes ...func(*config.Config)) *Server {
	s := newServer(t)
	for _, change := range changes {
		change(&s.config)
	}
	s.Resume()
	t.Cleanup(s.Stop)
	return s
}

func newServer(t testing.TB) *Server {
	s := &Server{t: t, config: config.Default()}
	s.config.DataDir, s.config.Ports = t.TempDir(), config.Ports{}
	return s
}

// StartGroup returns the members of a new group, named n0, n1 and so on. They have yet to elect a leader.
func StartGroup(t testing.TB, size int, changes ...func(*config.Config)) []*Server {
	group, peers := make([]*Server, size), map[string]string{}
	reserved := make([]net.Listener, size)
	for i := range group {
		var err error
		reserved[i], err = net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		group[i] = newServer(t)
		c := &group[i].config
		c.Name, c.Peers, c.Ports.Peer = fmt.Sprint("n", i), peers, uint16(reserved[i].Addr().(*net.TCPAddr).Port)
		c.Monitor.Enabled, c.Broker.MaxDisk = false, 256<<20
		peers[c.Name] = reserved[i].Addr().String()
		for _, change := range changes {
			change(c)
		}
	}
	t.Cleanup(func() {
		var stopping sync.WaitGroup
		for _, s := range group {
			stopping.Go(s.Stop)
		}
		stopping.Wait()
	})
	for i, s := range group {
		require.NoError(t, reserved[i].Close())
		s.Resume()
	}
	return group
}

// Stop stops the server cleanly, if it is running.
func (s *Server) Stop() {
	if running := s.node; running != nil {
		s.node = nil
		require.NoError(s.t, running.Close())
	}
}

// Resume starts a stopped server on the same data and name server port. Its other
// ports are new, as if the broker had moved.
func (s *Server) Resume() {
	started, err := node.Start(env.System(), s.config, "test")
	require.NoError(s.t, err)
	addresses := started.Addresses()
	s.node, s.config.Ports.NameServer = started, addresses.NameServer.Port()
	s.NameServer, s.HTTP, s.Peer = addresses.NameServer.String(), addresses.HTTP.String(), addresses.Peer.String()
	s.CAT = addresses.CAT.String()
}
