package transport

import (
	"fmt"
	"net"
	"runtime/debug"

	"github.com/panjf2000/gnet/v2"
)

// events passes gnet's callbacks to the conn that each socket was enrolled with.
type events struct{ *gnet.BuiltinEventEngine }

func (events) OnOpen(socket gnet.Conn) ([]byte, gnet.Action) {
	c := socket.Context().(*conn)
	c.mu.Lock()
	c.socket = socket
	c.mu.Unlock()
	c.opened = true
	if c.confine(func() { c.session = c.server.protocol.Open(c) }) {
		c.Close(ReasonPanic)
	}
	// gnet mishandles a write that fails within OnOpen, so output waits for a turn.
	c.wake()
	return nil, gnet.None
}

func (events) OnTraffic(socket gnet.Conn) gnet.Action {
	c := socket.Context().(*conn)
	// Taking everything keeps gnet's inbound ring empty, so Next never copies.
	data, _ := socket.Next(-1)
	c.read(data)
	if c.closing.Load() {
		c.dropPartial()
	}
	action := c.send(socket)
	if action == gnet.None {
		c.closeIfDrained(socket)
	}
	return action
}

func (events) OnClose(socket gnet.Conn, _ error) gnet.Action {
	c := socket.Context().(*conn)
	reason := c.detach()
	if c.cipher != nil {
		_ = c.cipher.Close() // It only ends a handshake.
	}
	c.dropPartial()
	if c.session != nil {
		c.confine(func() { c.session.Closed(reason) })
	}
	c.server.forget(c, reason)
	return gnet.None
}

// receive delivers the frames that one read completes.
func (c *conn) receive(data []byte) {
	s := c.server
	c.holdFlush()
	c.frames = 0
	// Time spent in a session that pushes back is not the peer's silence.
	c.lastRead.Store(never)
	var err error
	panicked := c.confine(func() { err = c.framer.Feed(data, c.deliver) })
	// The good frames before a bad one still get their replies.
	if c.frames > 0 {
		panicked = c.confine(c.session.Drained) || panicked
	}
	if panicked {
		c.Close(ReasonPanic)
	} else if err != nil {
		c.fail(err)
	}
	c.lastRead.Store(s.now())
	s.metrics.frames.Add(float64(c.frames))
	s.metrics.receivedBytes.Add(float64(len(data)))
	c.account(c.framer.MidFrame(), cap(c.framer.partial))
}

// account holds what a read has left unfinished to its limits of time and memory.
func (c *conn) account(unfinished bool, bytes int) {
	s := c.server
	switch {
	case !unfinished:
		c.partialSince.Store(0)
	case c.frames > 0 || c.partialSince.Load() == 0:
		c.partialSince.Store(c.lastRead.Load())
	}
	if s.charge(c, bytes) > int64(s.opts.MaxPartialBytes) {
		s.evict()
	}
}

func (c *conn) deliver(payload []byte) error {
	if c.closing.Load() {
		return net.ErrClosed
	}
	c.frames++
	return c.session.Frame(payload)
}

func (c *conn) dropPartial() {
	c.reportUnfinished()
	c.framer.Reset()
	c.server.charge(c, 0)
}

func (c *conn) fail(err error) {
	if c.closing.Load() {
		return
	}
	reason := ReasonOf(err)
	c.server.logRefusal.Do(func() {
		c.server.env.Log.Info("Closing a connection", "remote", c.remote, "reason", string(reason), "cause", err.Error())
	})
	c.Close(reason)
}

// confine runs a session's code, and stops a panic there from reaching the loop.
func (c *conn) confine(call func()) (panicked bool) {
	defer func() {
		if p := recover(); p != nil {
			c.server.env.Log.Error(fmt.Errorf("%v", p), "A session panicked", "remote", c.remote, "stack", string(debug.Stack()))
			panicked = true
		}
	}()
	call()
	return false
}
