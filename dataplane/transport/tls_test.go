package transport_test

import (
	"bytes"
	"crypto/tls"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/replica/peer/pki"
	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/transport/transporttest"
)

func newTLSRig(t *testing.T, required bool) (*rig, *tls.Config) {
	ca, err := pki.NewCA(time.Now())
	require.NoError(t, err)
	own, err := pki.Issue(ca, time.Now(), time.Hour)
	require.NoError(t, err)
	config, err := pki.Config(ca.Cert, own, time.Now())
	require.NoError(t, err)
	config.MinVersion = tls.VersionTLS12
	return newRig(t, transport.Options{TLS: func() transport.TLS { return transport.TLS{Config: config, Required: required} }}), config.Clone()
}

// choppy writes in pieces that end anywhere in a record.
type choppy struct{ net.Conn }

func (c choppy) Write(p []byte) (n int, err error) {
	for piece := 1; n < len(p) && err == nil; piece *= 3 {
		var written int
		written, err = c.Conn.Write(p[n:min(n+piece, len(p))])
		n += written
	}
	return n, err
}

func TestTLSCarriesFramesOfAnySize(t *testing.T) {
	r, config := newTLSRig(t, true)
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		config.MaxVersion = version
		socket, conn := r.dial()
		peer := tls.Client(choppy{socket}, config)
		for _, size := range []int{1, 16<<10 - 4, 16 << 10, 3 << 20, 0} {
			frames := bytes.Repeat(transporttest.Frame(bytes.Repeat([]byte("x"), size)), 3)
			r.write(peer, frames)
			r.expect(peer, frames)
		}
		last := transporttest.Frame([]byte("from another goroutine"))
		conn.Queue(last)
		conn.Close("test")
		r.expect(peer, last)
		require.EqualValues(t, "test", await(t, r.closed))
	}
}

func TestPermissiveTLSTakesBoth(t *testing.T) {
	r, config := newTLSRig(t, false)
	plain, _ := r.dial()
	socket, _ := r.dial()
	frame := transporttest.Frame([]byte("a"))
	for _, peer := range []net.Conn{plain, tls.Client(socket, config)} {
		r.write(peer, frame)
		r.expect(peer, frame)
		require.NoError(t, peer.Close())
		require.Equal(t, transport.ReasonPeer, await(t, r.closed))
	}
}

func TestRequiredTLSClosesTheRest(t *testing.T) {
	r, config := newTLSRig(t, true)
	for want, opening := range map[transport.Reason]string{
		transport.ReasonPlain:     "\x00\x00\x00\x01a",
		transport.ReasonHandshake: "\x16\x03\x01\x00\x04junk",
		transport.ReasonStalled:   "\x16\x03\x01",
	} {
		peer, _ := r.dial()
		r.write(peer, []byte(opening))
		for deadline := time.Now().Add(patience); want == transport.ReasonStalled && len(r.closed) == 0 && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			r.clock.Advance(time.Minute)
		}
		require.Equal(t, want, await(t, r.closed))
	}
	socket, _ := r.dial()
	peer, frame := tls.Client(socket, config), transporttest.Frame([]byte("a"))
	r.write(peer, frame)
	r.expect(peer, frame)
	r.write(socket, frame)
	r.write(socket, frame)
	require.Equal(t, transport.ReasonProtocol, await(t, r.closed), "plain text within TLS")
}
