// Package clienttest runs a real server within a test.
package clienttest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/node" //nolint:depguard // Only tests import this package.
)

// Server is a broker and monitor on loopback ports that the system chose.
type Server struct {
	// NameServer and HTTP are host:port.
	NameServer, HTTP string

	t      testing.TB
	config config.Config
	node   *node.Node
}

// Start returns a server with no data, which stops when the test ends.
func Start(t testing.TB) *Server {
	s := &Server{t: t, config: config.Default()}
	s.config.DataDir, s.config.Ports = t.TempDir(), config.Ports{}
	s.Resume()
	t.Cleanup(s.Stop)
	return s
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
	s.NameServer, s.HTTP = addresses.NameServer.String(), addresses.HTTP.String()
}
