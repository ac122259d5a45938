package network

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/loopback"
)

const port = ":7000"

func listen(t *testing.T) (host string, _ net.Listener) {
	host = claim(t)
	listener, err := net.Listen("tcp", host+port)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return host, listener
}

func claim(t *testing.T) string {
	host, release, err := loopback.ClaimIn(7)
	require.NoError(t, err)
	t.Cleanup(release)
	return host
}

// connect dials address, and expects the connection to come out at listener.
func connect(t *testing.T, address string, listener net.Listener) (near, far *net.TCPConn) {
	dialled, err := net.Dial("tcp", address)
	require.NoError(t, err)
	require.NoError(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(time.Minute)))
	accepted, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() {
		dialled.Close()
		accepted.Close()
	})
	return dialled.(*net.TCPConn), accepted.(*net.TCPConn)
}

func say(t *testing.T, conn net.Conn, text string) {
	_, err := io.WriteString(conn, text)
	require.NoError(t, err)
}

func hear(t *testing.T, conn net.Conn, text string) {
	got := make([]byte, len(text))
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err := io.ReadFull(conn, got)
	require.NoError(t, err)
	require.Equal(t, text, string(got))
}

func nextError(conn net.Conn, wait time.Duration) error {
	_ = conn.SetReadDeadline(time.Now().Add(wait))
	_, err := conn.Read(make([]byte, 1))
	return err
}

func TestLinkHoldsOneDirection(t *testing.T) {
	host, listener := listen(t)
	var out, back Valve
	address, err := Link(t.Context(), host, host+port, &out, &back)
	require.NoError(t, err)
	near, far := connect(t, address, listener)

	out.ShutAfter(4)
	say(t, near, "soonlate")
	require.NoError(t, near.CloseWrite())
	say(t, far, "back")
	hear(t, near, "back")
	hear(t, far, "soon")
	require.ErrorIs(t, nextError(far, 100*time.Millisecond), os.ErrDeadlineExceeded)

	out.Open()
	hear(t, far, "late")
	require.ErrorIs(t, nextError(far, time.Minute), io.EOF)
	require.EqualValues(t, 8, out.Passed())
}

func TestServiceFollowsReadiness(t *testing.T) {
	stable := claim(t)
	service, err := NewService(stable, port)
	require.NoError(t, err)
	t.Cleanup(service.Close)
	var readyHost atomic.Value
	readyHost.Store("")
	add := func() (string, net.Listener) {
		host, listener := listen(t)
		service.Add(Endpoint{Host: host, Source: stable, Ready: func(context.Context) error {
			if readyHost.Load() != host {
				return errors.New("unready")
			}
			return nil
		}})
		return host, listener
	}
	move := func(from, to string) {
		readyHost.Store(to)
		require.Eventually(t, func() bool { return service.Lists(to) && !service.Lists(from) }, time.Minute, 10*time.Millisecond)
	}
	a, listenerA := add()
	b, listenerB := add()

	move(b, a)
	near, far := connect(t, stable+port, listenerA)
	move(a, b)
	connect(t, stable+port, listenerB)
	connect(t, stable+port, listenerB)

	say(t, far, "still here")
	hear(t, near, "still here")
	reset(far)
	require.ErrorIs(t, nextError(near, time.Minute), syscall.ECONNRESET)
}
