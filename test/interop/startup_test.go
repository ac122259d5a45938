package interop

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/internal/server"
)

// failedStart returns the output of a server that must exit with an error.
func failedStart(t *testing.T, s *server.Server) string {
	t.Helper()
	err := s.Start(t.Context())
	if err == nil {
		s.Kill()
	}
	require.ErrorContains(t, err, "exit status")
	require.NotContains(t, s.Tail(), "goroutine ", "a stack trace is no explanation")
	return s.Tail()
}

func TestDataDirInUse(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	w := newMillraceWorld(t, dataDir)
	s := w.sender(rmq.Go{})
	before := s.sendEach(w.messages(10)...)

	output := failedStart(t, newServer(t, dataDir))
	require.Contains(t, output, dataDir)
	require.Regexp(t, `in use|locked|another (process|server)`, output)

	after := s.sendEach(w.messages(10)...)
	w.subscribe(rmq.Go{}, rmq.ConsumerOptions{}).await(append(before, after...)...)
}

func TestPortInUse(t *testing.T) {
	t.Parallel()
	for _, port := range []string{server.NameServerPort, server.BrokerPort, server.VIPPort, server.QMQPort, server.CATPort, server.HTTPPort} {
		t.Run(port[1:], func(t *testing.T) {
			s := newServer(t, t.TempDir())
			squatter, err := net.Listen("tcp", s.Host+port)
			require.NoError(t, err)
			go func() { // Hanging up keeps the readiness check from waiting for an answer.
				for conn, err := squatter.Accept(); err == nil; conn, err = squatter.Accept() {
					conn.Close()
				}
			}()
			defer squatter.Close()
			require.Regexp(t, port+`\b.*in use`, failedStart(t, s))

			squatter.Close()
			require.NoError(t, s.Start(t.Context()), "the failed start left something behind")
			require.NoError(t, s.Stop())
		})
	}
}
