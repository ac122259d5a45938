// Package transporttest lets a test drive a transport.Session without a socket.
package transporttest

import (
	"math"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace/millrace/dataplane/transport"
)

var lastID atomic.Uint64

// Conn is an in-memory transport.Conn that records what is sent on it.
type Conn struct {
	// Remote and Local may be changed before the Conn is used.
	Remote, Local netip.AddrPort

	id        uint64
	congested atomic.Bool

	mu              sync.Mutex
	queued, flushed []byte
	reason          transport.Reason
}

// NewConn returns an open connection between two loopback addresses.
func NewConn() *Conn {
	return &Conn{
		Remote: netip.MustParseAddrPort("127.0.0.1:50000"),
		Local:  netip.MustParseAddrPort("127.0.0.1:10911"),
		id:     lastID.Add(1),
	}
}

// Frame returns payload with its length in front.
func Frame(payload []byte) []byte {
	return transport.AppendFrame(nil, payload)
}

// Deliver plays one read that holds the given payloads. It overwrites each one's
// copy after the call, which exposes a session that keeps a view.
func (c *Conn) Deliver(s transport.Session, payloads ...[]byte) error {
	defer c.Flush()
	defer s.Drained()
	for _, payload := range payloads {
		view := slices.Clone(payload)
		err := s.Frame(view)
		clear(view)
		if err != nil {
			return err
		}
	}
	return nil
}

// Take returns the payloads of the frames flushed since the last call.
func (c *Conn) Take() [][]byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	var payloads [][]byte
	framer := transport.Framer{MaxFrameBytes: math.MaxInt32}
	err := framer.Feed(c.flushed, func(payload []byte) error {
		payloads = append(payloads, slices.Clone(payload))
		return nil
	})
	if err != nil || framer.MidFrame() {
		panic("transporttest: the output is not whole frames")
	}
	c.flushed = nil
	return payloads
}

// SetCongested sets what Congested reports.
func (c *Conn) SetCongested(congested bool) { c.congested.Store(congested) }

// Reason returns what Close was first given, or "" while the connection is open.
func (c *Conn) Reason() transport.Reason {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reason
}

// ID implements transport.Conn.
func (c *Conn) ID() uint64 { return c.id }

// RemoteAddr implements transport.Conn.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.Remote }

// LocalAddr implements transport.Conn.
func (c *Conn) LocalAddr() netip.AddrPort { return c.Local }

// Congested implements transport.Conn.
func (c *Conn) Congested() bool { return c.congested.Load() }

// Queue implements transport.Conn.
func (c *Conn) Queue(p []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reason == "" {
		c.queued = append(c.queued, p...)
	}
}

// Flush implements transport.Conn.
func (c *Conn) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushed, c.queued = append(c.flushed, c.queued...), c.queued[:0]
}

// Close implements transport.Conn. The test calls Session.Closed itself.
func (c *Conn) Close(reason transport.Reason) {
	c.Flush()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reason == "" {
		c.reason = reason
	}
}
