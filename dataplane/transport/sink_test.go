package transport_test

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/transport/transporttest"
)

func TestSkippingKeepsTheStreamInStep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		var want, got []string
		for _, payload := range rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 20)).Draw(t, "payloads") {
			if stream = transport.AppendFrame(stream, payload); len(payload) > 5 {
				want = append(want, "skipped "+string(payload[:4]))
			} else {
				want = append(want, string(payload))
			}
		}
		f := transport.Framer{MaxFrameBytes: 5, Skip: func(head []byte) bool {
			got = append(got, "skipped "+string(head))
			return true
		}}
		for piece := range slices.Chunk(stream, rapid.IntRange(1, 40).Draw(t, "piece")) {
			require.NoError(t, f.Feed(piece, func(payload []byte) error {
				got = append(got, string(payload))
				return nil
			}))
		}
		require.Equal(t, want, got)
		require.False(t, f.MidFrame())
	})
}

// slowSink tells of each frame, and then holds up its event loop until resumed.
type slowSink struct {
	seen    chan string
	resumed chan struct{}
}

func (s slowSink) Open(transport.Conn) transport.Session { return s }
func (s slowSink) Lost(reason transport.Reason)          { s.seen <- "lost: " + string(reason) }
func (slowSink) Recognizes([]byte) bool                  { return true }
func (slowSink) Drained()                                {}
func (s slowSink) Closed(transport.Reason)               { close(s.seen) }

func (s slowSink) Frame(payload []byte) error {
	s.seen <- string(payload)
	<-s.resumed
	return nil
}

func TestASinkReadsWhatHasArrivedBeforeItStops(t *testing.T) {
	clock, sink := clockwork.NewFakeClock(), slowSink{make(chan string, 8), make(chan struct{})}
	server, err := transport.Listen(env.Env{Clock: clock}, transport.Options{Addrs: []netip.AddrPort{anyPort}}, sink)
	require.NoError(t, err)
	peer, err := net.Dial("tcp", server.Addrs()[0].String())
	require.NoError(t, err)
	defer peer.Close()

	_, err = peer.Write(slices.Concat(transporttest.Frame([]byte("a")), transporttest.Frame([]byte("b"))))
	require.NoError(t, err)
	require.Equal(t, "a", await(t, sink.seen))
	_, err = peer.Write(append(transporttest.Frame([]byte("c")), 0, 0))
	require.NoError(t, err)

	closed := make(chan error)
	go func() { closed <- server.Close() }()
	require.Eventually(t, server.Draining, patience, patience/10_000)
	close(sink.resumed)
	require.NoError(t, await(t, closed))
	for _, want := range []string{"b", "c", "lost: shutdown", ""} {
		require.Equal(t, want, <-sink.seen)
	}
}
