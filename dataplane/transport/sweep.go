package transport

import (
	"math"
	"syscall"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/panjf2000/gnet/v2"
)

const (
	sweepInterval = time.Second
	// never is later than any result of Server.now.
	never = math.MaxInt64
)

// now is the nanoseconds since the server started, counted from 1 so that zero
// can mean "not set".
func (s *Server) now() int64 { return int64(s.env.Clock.Since(s.started)) + 1 }

func (s *Server) sweepUntilStopped(ticker clockwork.Ticker) {
	defer ticker.Stop()
	for {
		select {
		case <-ticker.Chan():
			s.sweep()
		case <-s.stop:
			return
		}
	}
}

// sweep closes the connections that have been silent for too long.
func (s *Server) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	for c := range s.conns {
		sinceRead := time.Duration(now - c.lastRead.Load())
		sinceWrite := time.Duration(now - c.lastWrite.Load())
		stalled := c.partialSince.Load() != 0 && sinceRead > s.opts.StallTimeout
		idle := s.opts.IdleTimeout > 0 && min(sinceRead, sinceWrite) > s.opts.IdleTimeout
		switch {
		case stalled:
			c.closeIfSilent(ReasonStalled)
		case idle:
			c.closeIfSilent(ReasonIdle)
		}
	}
}

// closeIfSilent closes c unless its peer has sent something that the loop, held
// up by another session, has yet to read.
func (c *conn) closeIfSilent(reason Reason) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket != nil && !hasUnread(c.socket) {
		c.closeLocked(reason)
	}
}

func hasUnread(socket gnet.Conn) bool {
	var one [1]byte
	n, _, _ := syscall.Recvfrom(socket.Fd(), one[:], syscall.MSG_PEEK)
	return n > 0
}

// charge records that c holds so many bytes of an unfinished frame, and returns
// the total of all connections.
func (s *Server) charge(c *conn, bytes int) int64 {
	return s.partialBytes.Add(int64(bytes) - c.partialBytes.Swap(int64(bytes)))
}

// evict brings unfinished frames back within their budget. The oldest go first,
// so that peers who hoard memory pay for it, and not the one who came last.
func (s *Server) evict() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.partialBytes.Load() > int64(s.opts.MaxPartialBytes) {
		var oldest *conn
		oldestSince := int64(never)
		for c := range s.conns {
			if since := c.partialSince.Load(); since != 0 && since < oldestSince && c.partialBytes.Load() > 0 {
				oldest, oldestSince = c, since
			}
		}
		if oldest == nil {
			return
		}
		oldest.Close(ReasonEvicted)
		s.charge(oldest, 0)
	}
}
