// Package transport serves length-prefixed frames over TCP, on gnet's event loops.
//
// Every protocol that Millrace speaks frames its stream the same way:
//
//	length u32, big-endian | payload, length bytes
//
// The transport owns framing, limits, timeouts and the batching of output. What a
// payload means is up to a Protocol.
package transport

import (
	"cmp"
	"net/netip"
	"runtime"
	"time"
)

// PrefixBytes is the size of the length that precedes each payload.
const PrefixBytes = 4

// Protocol gives each new connection its Session.
type Protocol interface {
	// Open runs on the connection's event loop.
	Open(Conn) Session
}

// Sink is a Protocol whose peers get no replies, and so never send a frame again.
// Its server steps over an oversized frame and keeps the connection, and before it
// stops, reads what has already arrived. The methods run on event loops.
type Sink interface {
	Protocol
	// Recognizes reports whether an oversized payload's first four bytes are the
	// protocol's. If not, the stream is out of step, and the connection closes.
	Recognizes(head []byte) bool
	// Lost is called for each frame that was begun and will not be delivered.
	Lost(Reason)
}

// Session receives one connection's events, one at a time, on its event loop.
// While a method blocks, every connection of that loop waits. A panic closes
// this connection alone.
type Session interface {
	// Frame takes one payload, which is valid only during the call and may be
	// modified. An error closes the connection: it is counted under the Reason
	// that it wraps, or else as ReasonProtocol.
	Frame(payload []byte) error
	// Drained follows the last Frame call of each read, even one that failed.
	Drained()
	// Closed is the last call.
	Closed(Reason)
}

// Conn is the sending side of a connection. Any goroutine may use it, at any
// time: no method blocks, and output to a closed connection is dropped.
type Conn interface {
	// ID is unique within the process.
	ID() uint64
	RemoteAddr() netip.AddrPort
	// LocalAddr is the address that the peer reached, never a wildcard.
	LocalAddr() netip.AddrPort
	// Queue copies p, which must be whole frames with their lengths, to the
	// output. Past the hard limit the connection closes with ReasonOverflow.
	Queue(p []byte)
	// Flush sends all that is queued in one write. What is queued during Frame or
	// Drained needs no Flush.
	Flush()
	// Congested reports that unsent output is above the soft limit. Large replies
	// should wait until it clears.
	Congested() bool
	// Close sends what is queued, for at most a second, and closes. No frame is
	// delivered after it. The first reason given is the one counted.
	Close(Reason)
}

// Reason says why a connection closed. It is a metric label, so protocols may
// add constants of their own, but never text from a peer.
type Reason string //nolint:errname // It is a label first, and an error by the way.

// Error lets Session.Frame return or wrap a Reason.
func (r Reason) Error() string { return string(r) }

// The reasons that the transport itself gives.
//
//nolint:errname // A Reason is a label first, and an error by the way.
const (
	ReasonPeer      Reason = "peer_closed"
	ReasonTruncated Reason = "truncated_frame"
	ReasonOversized Reason = "oversized_frame"
	ReasonStalled   Reason = "stalled_frame"
	ReasonEvicted   Reason = "partial_frame_budget"
	ReasonProtocol  Reason = "protocol_error"
	ReasonTLS       Reason = "tls_unsupported"
	ReasonPlain     Reason = "tls_required"
	ReasonHandshake Reason = "tls_handshake"
	ReasonOverflow  Reason = "output_overflow"
	ReasonIdle      Reason = "idle"
	ReasonConnLimit Reason = "connection_limit"
	ReasonPanic     Reason = "panic"
	ReasonShutdown  Reason = "shutdown"
)

// Options configure a Server. Except for IdleTimeout, zero means the default.
type Options struct {
	// Name labels the server's metrics and log lines.
	Name string
	// Addrs share one set of event loops and limits. Port 0 lets the system choose.
	Addrs []netip.AddrPort
	// MaxFrameBytes bounds a payload, and is checked before any of it is kept.
	// The default is 16 MiB.
	MaxFrameBytes int
	// MaxConns is where new connections are closed at once. The default is 20,000.
	// They are also closed when DescriptorFor says no.
	MaxConns int
	// IdleTimeout closes a connection without traffic either way. Zero means never.
	IdleTimeout time.Duration
	// StallTimeout closes a connection that falls silent within a frame. The
	// default is 30 s.
	StallTimeout time.Duration
	// MaxPartialBytes bounds the unfinished frames of all connections together.
	// Past it, the connection with the oldest one closes. The default is 256 MiB.
	MaxPartialBytes int
	// SoftOutputBytes is where a connection becomes congested. The default is
	// 4 MiB. The hard limit is twice the sum of this and MaxFrameBytes.
	SoftOutputBytes int
	// ResetOn lists the reasons for which a connection ends with a reset, once all its
	// output has left. Some clients take no notice of an orderly close.
	ResetOn []Reason
	// TLS, if set, is asked at each connection's first byte. The peer must be the first to speak.
	TLS func() TLS
	// Loops is the number of event loops. The default is half of GOMAXPROCS,
	// between 1 and 8.
	Loops int
}

func (o Options) withDefaults() Options {
	o.MaxFrameBytes = cmp.Or(o.MaxFrameBytes, 16<<20)
	o.MaxConns = cmp.Or(o.MaxConns, 20_000)
	o.StallTimeout = cmp.Or(o.StallTimeout, 30*time.Second)
	o.MaxPartialBytes = cmp.Or(o.MaxPartialBytes, 256<<20)
	o.SoftOutputBytes = cmp.Or(o.SoftOutputBytes, 4<<20)
	o.Loops = cmp.Or(o.Loops, min(max(runtime.GOMAXPROCS(0)/2, 1), 8))
	return o
}

func (o Options) hardOutputBytes() int { return 2 * (o.SoftOutputBytes + o.MaxFrameBytes) }
