package peer

import (
	"crypto/rand"
	"crypto/tls"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGatheredWritesArriveWholeAndEndWithClose(t *testing.T) {
	config := newSource(t)().Clone()
	config.SessionTicketsDisabled = true // nothing would read one from the pipe
	near, far := net.Pipe()
	defer far.Close()
	sender, receiver := tls.Client(&gatherer{Conn: near}, config), tls.Server(far, config)
	sent, ended := make([]byte, 4*gatherBytes), make(chan error, 1)
	_, _ = rand.Read(sent)
	conn := gather(sender)
	go func() {
		_ = sender.HandshakeContext(t.Context()) // The write reports its failure.
		_, err := conn.Write(sent)
		ended <- err
	}()
	got := make([]byte, 5*gatherBytes/2)
	_, err := io.ReadFull(receiver, got)
	require.NoError(t, err)
	require.Equal(t, sent[:len(got)], got)

	require.NoError(t, conn.Close())
	require.ErrorIs(t, <-ended, io.ErrClosedPipe)
}
