package transport_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/transport/transporttest"
)

const patience = 30 * time.Second

var anyPort = netip.MustParseAddrPort("127.0.0.1:0")

// rig is a server that echoes each frame at Drained, except for a few commands.
type rig struct {
	*transport.Server
	t       testing.TB
	clock   *clockwork.FakeClock
	metrics *prometheus.Registry
	opened  chan transport.Conn
	closed  chan transport.Reason
}

type echo struct {
	rig     *rig
	conn    transport.Conn
	pending []byte
}

func (r *rig) Open(c transport.Conn) transport.Session {
	r.opened <- c
	return &echo{rig: r, conn: c}
}

func (e *echo) Frame(payload []byte) error {
	switch string(payload) {
	case "panic":
		panic("on request")
	case "garbage":
		return errors.New("garbage")
	case "custom":
		return fmt.Errorf("wrapped: %w", transport.Reason("custom"))
	}
	if !bytes.HasPrefix(payload, []byte("quiet")) {
		e.pending = append(e.pending, transporttest.Frame(payload)...)
	}
	return nil
}

func (e *echo) Drained() {
	e.conn.Queue(e.pending)
	e.pending = nil
}

func (e *echo) Closed(reason transport.Reason) { e.rig.closed <- reason }

func newRig(t testing.TB, opts transport.Options) *rig {
	r := &rig{t: t, clock: clockwork.NewFakeClock(), metrics: prometheus.NewRegistry(),
		opened: make(chan transport.Conn, 16), closed: make(chan transport.Reason, 16)}
	opts.Name, opts.Addrs = "test", append(opts.Addrs, anyPort)
	var err error
	r.Server, err = transport.Listen(env.Env{Clock: r.clock, Metrics: r.metrics}, opts, r)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

func await[T any](t testing.TB, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		require.FailNow(t, "timed out")
		panic("unreachable")
	}
}

func (r *rig) connect(addr netip.AddrPort) net.Conn {
	peer, err := net.Dial("tcp", addr.String())
	require.NoError(r.t, err)
	require.NoError(r.t, peer.SetDeadline(time.Now().Add(patience)))
	r.t.Cleanup(func() { _ = peer.Close() })
	return peer
}

func (r *rig) dial() (net.Conn, transport.Conn) {
	return r.connect(r.Addrs()[0]), await(r.t, r.opened)
}

func (r *rig) write(peer net.Conn, p []byte) {
	_, err := peer.Write(p)
	require.NoError(r.t, err)
}

func (r *rig) expect(peer net.Conn, want []byte) {
	got := make([]byte, len(want))
	_, err := io.ReadFull(peer, got)
	require.NoError(r.t, err)
	require.True(r.t, bytes.Equal(want, got))
}

func (r *rig) roundTrip(peer net.Conn, payload []byte) {
	r.write(peer, transporttest.Frame(payload))
	r.expect(peer, transporttest.Frame(payload))
}

// awaitMetric waits until a series, chosen by its reason if it has one, reaches want.
func (r *rig) awaitMetric(name string, reason transport.Reason, want int) {
	require.Eventually(r.t, func() bool {
		families, _ := r.metrics.Gather()
		for _, family := range families {
			for _, m := range family.GetMetric() {
				if family.GetName() == "millrace_transport_"+name && (reason == "" || m.GetLabel()[1].GetValue() == string(reason)) {
					return int(m.GetCounter().GetValue()+m.GetGauge().GetValue()) == want
				}
			}
		}
		return false
	}, patience, time.Millisecond)
}

func (r *rig) expectClosed(reason transport.Reason) {
	require.Equal(r.t, reason, await(r.t, r.closed))
	r.awaitMetric("closed_total", reason, 1)
}

func TestServesEveryAddress(t *testing.T) {
	r := newRig(t, transport.Options{Addrs: []netip.AddrPort{anyPort}, Loops: 2})
	require.Len(t, r.Addrs(), 2)
	for _, addr := range r.Addrs() {
		peer := r.connect(addr)
		conn := await(t, r.opened)
		require.Equal(t, addr, conn.LocalAddr())
		require.Equal(t, peer.LocalAddr().String(), conn.RemoteAddr().String())
		r.roundTrip(peer, nil)
		r.roundTrip(peer, bytes.Repeat([]byte("0123456789abcdef"), 1<<20))
	}
	r.awaitMetric("partial_frame_bytes", "", 0)
}

func TestPortInUseNamesTheAddress(t *testing.T) {
	r := newRig(t, transport.Options{})
	_, err := transport.Listen(env.System(), transport.Options{Addrs: r.Addrs()}, r)
	require.ErrorContains(t, err, r.Addrs()[0].String())
}

func TestBadInputClosesOnlyItsConnection(t *testing.T) {
	good := transporttest.Frame([]byte("good"))
	for reason, input := range map[transport.Reason]string{
		transport.ReasonOversized: "\x00\x00\x04\x01",
		transport.ReasonTruncated: "\x00\x00\x00\x09half",
		transport.ReasonProtocol:  "\x00\x00\x00\x07garbage" + string(good),
		transport.ReasonPanic:     "\x00\x00\x00\x05panic",
		transport.ReasonPeer:      "",
		"custom":                  "\x00\x00\x00\x06custom",
	} {
		t.Run(string(reason), func(t *testing.T) {
			r := newRig(t, transport.Options{MaxFrameBytes: 1024, Loops: 1})
			bystander, _ := r.dial()
			peer, _ := r.dial()
			r.write(peer, append(bytes.Clone(good), input...))
			r.expect(peer, good)
			_ = peer.(*net.TCPConn).CloseWrite() // The server may have closed already.
			r.expectClosed(reason)
			rest, _ := io.ReadAll(peer)
			require.Empty(t, rest)
			r.roundTrip(bystander, make([]byte, 1024))
		})
	}
}

func TestTLSHasItsOwnReason(t *testing.T) {
	r := newRig(t, transport.Options{})
	peer, _ := r.dial()
	r.write(peer, []byte{0x16})
	r.expectClosed(transport.ReasonTLS)
}

func TestConnectionLimit(t *testing.T) {
	r := newRig(t, transport.Options{MaxConns: 1})
	first, _ := r.dial()
	_, err := r.connect(r.Addrs()[0]).Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	r.awaitMetric("closed_total", transport.ReasonConnLimit, 1)

	require.NoError(t, first.Close())
	r.expectClosed(transport.ReasonPeer)
	next, _ := r.dial()
	r.roundTrip(next, []byte("room again"))
}

func TestIdleTimeout(t *testing.T) {
	r := newRig(t, transport.Options{IdleTimeout: time.Minute})
	r.dial()
	active, _ := r.dial()
	r.clock.Advance(40 * time.Second)
	r.roundTrip(active, []byte("alive"))
	r.clock.Advance(40 * time.Second)
	r.expectClosed(transport.ReasonIdle)
	r.roundTrip(active, []byte("still alive"))
}

func TestStalledFrameTimesOutWithoutAnIdleTimeout(t *testing.T) {
	r := newRig(t, transport.Options{})
	silent, _ := r.dial()
	stalled, _ := r.dial()
	r.write(stalled, []byte("\x00\x00\x00\x09half"))
	r.awaitMetric("partial_frame_bytes", "", 4096)
	r.clock.Advance(time.Hour)
	r.expectClosed(transport.ReasonStalled)
	r.roundTrip(silent, []byte("alive"))
}

func TestOldestPartialFrameIsEvicted(t *testing.T) {
	r := newRig(t, transport.Options{MaxPartialBytes: 100 << 10})
	frame := transporttest.Frame(make([]byte, 64<<10))
	hoarder, _ := r.dial()
	r.write(hoarder, frame[:60<<10])
	r.awaitMetric("partial_frame_bytes", "", 64<<10)
	r.clock.Advance(time.Second)

	honest, _ := r.dial()
	r.write(honest, frame[:60<<10])
	r.expectClosed(transport.ReasonEvicted)
	r.write(honest, frame[60<<10:])
	r.expect(honest, frame)
}

func TestCongestionClearsWhenThePeerReads(t *testing.T) {
	r := newRig(t, transport.Options{SoftOutputBytes: 1 << 20})
	peer, conn := r.dial()
	output := make([]byte, 24<<20)
	conn.Queue(output)
	conn.Flush()
	r.awaitMetric("sent_bytes_total", "", len(output))
	require.True(t, conn.Congested())
	r.expect(peer, output)
	require.Eventually(t, func() bool { return !conn.Congested() }, patience, time.Millisecond)
}

func TestPeerThatNeverReadsOverflows(t *testing.T) {
	r := newRig(t, transport.Options{SoftOutputBytes: 1 << 20, MaxFrameBytes: 1 << 20})
	_, conn := r.dial()
	for range 64 {
		conn.Queue(make([]byte, 1<<20))
		conn.Flush()
		time.Sleep(time.Millisecond)
	}
	r.expectClosed(transport.ReasonOverflow)
}

func TestCloseSendsWhatIsQueuedAndGivesUpOnADeafPeer(t *testing.T) {
	r := newRig(t, transport.Options{})
	peer, conn := r.dial()
	_, deaf := r.dial()
	conn.Queue([]byte("last words"))
	deaf.Queue(make([]byte, 24<<20))
	require.NoError(t, r.Close())
	r.awaitMetric("closed_total", transport.ReasonShutdown, 2)
	got, err := io.ReadAll(peer)
	require.NoError(t, err)
	require.Equal(t, "last words", string(got))

	conn.Queue([]byte("too late"))
	conn.Flush()
	require.False(t, deaf.Congested())
}

func BenchmarkReceive(b *testing.B) {
	r := newRig(b, transport.Options{Loops: 1})
	peer, _ := r.dial()
	frame := transporttest.Frame(append([]byte("quiet"), make([]byte, 1300)...))
	const perWrite = 200
	burst := bytes.Repeat(frame, perWrite)
	b.SetBytes(int64(len(frame)))
	b.ReportAllocs()
	b.ResetTimer()
	for sent := 0; sent < b.N; sent += perWrite {
		r.write(peer, burst)
	}
	r.roundTrip(peer, nil)
}
