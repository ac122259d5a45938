package transport

import (
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/pool/byteslice"
)

// These wait on the kernel, so they run on real time whatever the Env's clock.
const (
	closeLinger = time.Second
	minRecheck  = time.Millisecond
	maxRecheck  = 64 * time.Millisecond
)

// directBytes is the size from which a frame gains nothing by sharing a write with others.
const directBytes = 16 << 10

var lastConnID atomic.Uint64

// conn is a Conn on a gnet event loop. This file holds its output side.
type conn struct {
	server        *Server
	id            uint64
	remote, local netip.AddrPort

	// The event loop owns these.
	opened       bool
	sniffed      bool
	cipher       *cipher // nil on a plain connection
	session      Session
	framer       Framer
	frames       int // delivered by the read under way
	recheck      *time.Timer
	recheckDelay time.Duration

	// The server's sweeps read these. Times are those of Server.now.
	lastRead     atomic.Int64
	lastWrite    atomic.Int64
	partialSince atomic.Int64 // zero between frames
	partialBytes atomic.Int64

	// closing is set under mu, and read for each frame without it.
	closing atomic.Bool

	mu      sync.Mutex
	socket  gnet.Conn // nil before the connection opens and after it closes
	out     []byte    // pooled, and nil while nothing is queued
	backlog int       // bytes passed to gnet and unsent when last measured
	// flushDue is true while the loop is sure to call send again.
	flushDue bool
	// plain is set once it is known that output needs no sealing.
	plain   bool
	reason  Reason
	closeBy time.Time
}

func (c *conn) ID() uint64                 { return c.id }
func (c *conn) RemoteAddr() netip.AddrPort { return c.remote }
func (c *conn) LocalAddr() netip.AddrPort  { return c.local }

func (c *conn) Queue(p []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closing.Load():
	case len(c.out)+len(p) > c.server.opts.hardOutputBytes():
		c.closeLocked(ReasonOverflow)
	case len(p) >= directBytes && c.plain && c.socket != nil && len(c.out)+c.backlog == 0:
		c.writeDirectly(p)
	default:
		c.out = appendPooled(c.out, p)
	}
}

// writeDirectly spares a large frame its copy and the loop its wake-up. It needs mu, which keeps the
// descriptor open. What the socket does not take is left to the loop, and so is a failure.
func (c *conn) writeDirectly(p []byte) {
	if n, _ := syscall.Write(c.socket.Fd(), p); n > 0 {
		c.server.metrics.sentBytes.Add(float64(n))
		c.lastWrite.Store(c.server.now())
		p = p[n:]
	}
	if len(p) > 0 {
		c.out = appendPooled(c.out, p)
		c.wakeLocked()
	}
}

func (c *conn) Flush() {
	c.mu.Lock()
	var socket gnet.Conn
	if len(c.out) > 0 {
		socket = c.claimWake()
	}
	// The loop may run at once, and must not find the lock taken.
	c.mu.Unlock()
	c.wakeLoop(socket)
}

func (c *conn) Congested() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.out)+c.backlog > c.server.opts.SoftOutputBytes
}

func (c *conn) Close(reason Reason) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeLocked(reason)
}

func (c *conn) closeLocked(reason Reason) {
	if c.closing.Swap(true) {
		return
	}
	c.reason, c.closeBy = reason, time.Now().Add(closeLinger)
	c.wakeLocked()
}

func (c *conn) wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wakeLocked()
}

// wakeLocked has the loop call send.
func (c *conn) wakeLocked() { c.wakeLoop(c.claimWake()) }

// claimWake returns the socket to pass to wakeLoop, or nil if there is no need. It needs mu.
func (c *conn) claimWake() gnet.Conn {
	if c.flushDue || c.socket == nil {
		return nil
	}
	c.flushDue = true
	c.server.open.Add(1) // or gnet might write to the descriptor of a loop that has stopped
	return c.socket
}

func (c *conn) wakeLoop(socket gnet.Conn) {
	if socket == nil {
		return
	}
	defer c.server.open.Done()
	if err := socket.Wake(nil); err != nil {
		c.server.env.Log.Error(err, "Cannot wake an event loop")
	}
}

// holdFlush spares others the wake-up while the loop is on its way to send.
func (c *conn) holdFlush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushDue = true
}

// send writes the queued output, and says whether to close. It runs on the loop.
func (c *conn) send(socket gnet.Conn) gnet.Action {
	c.mu.Lock()
	out := c.out
	c.out, c.flushDue = nil, false
	c.backlog += len(out)
	c.mu.Unlock()

	if c.cipher != nil {
		out = c.cipher.seal(out)
	}
	if len(out) > 0 {
		_, err := socket.Write(out)
		c.server.metrics.sentBytes.Add(float64(len(out)))
		byteslice.Put(out)
		if err != nil {
			return gnet.Close
		}
		c.lastWrite.Store(c.server.now())
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	backlog := socket.OutboundBuffered()
	moved := backlog != c.backlog || len(out) > 0
	c.backlog, c.plain = backlog, c.sniffed && c.cipher == nil
	if backlog > c.server.opts.hardOutputBytes() {
		c.closeLocked(ReasonOverflow)
	}
	closing := c.closing.Load()
	if closing && (backlog+len(c.out) == 0 && c.prepareClose(socket) || c.reason == ReasonOverflow || time.Now().After(c.closeBy)) {
		return gnet.Close
	}
	if closing || backlog > c.server.opts.SoftOutputBytes {
		c.recheckBacklog(moved)
	}
	return gnet.None
}

// prepareClose reports whether closing now loses no output. A reset drops what the kernel still holds.
func (c *conn) prepareClose(socket gnet.Conn) bool {
	if !slices.Contains(c.server.opts.ResetOn, c.reason) {
		return true
	}
	if unsent, err := unsentBytes(socket.Fd()); err == nil && unsent > 0 {
		return false
	}
	_ = socket.SetLinger(0) // without it, the close is an orderly one
	return true
}

// recheckBacklog has the loop measure the backlog again soon, because gnet drains
// it without telling anyone. A peer that reads nothing is checked less and less often.
func (c *conn) recheckBacklog(moved bool) {
	if moved {
		c.recheckDelay = 0
	}
	c.recheckDelay = min(max(2*c.recheckDelay, minRecheck), maxRecheck)
	if c.recheck == nil {
		c.recheck = time.AfterFunc(c.recheckDelay, c.wake)
		return
	}
	c.recheck.Reset(c.recheckDelay)
}

// detach ends all output, and returns why the connection closed. It runs on the loop.
func (c *conn) detach() Reason {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.socket = nil
	if c.framer.MidFrame() {
		c.closeLocked(ReasonTruncated)
	}
	c.closeLocked(ReasonPeer)
	byteslice.Put(c.out)
	c.out, c.backlog = nil, 0
	return c.reason
}
