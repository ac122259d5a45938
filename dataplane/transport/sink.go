package transport

import "github.com/panjf2000/gnet/v2"

// skip is the Framer.Skip of a Sink's connections.
func (s *Server) skip(head []byte) bool {
	recognized := s.sink.Recognizes(head)
	if recognized {
		s.sink.Lost(ReasonOversized)
	}
	return recognized
}

// reportUnfinished tells a Sink of the frame that a closing connection takes with it.
func (c *conn) reportUnfinished() {
	if c.server.sink == nil || !c.framer.MidFrame() {
		return
	}
	c.mu.Lock()
	reason := c.reason
	c.mu.Unlock()
	c.confine(func() { c.server.sink.Lost(reason) })
}

// drain has each connection close once it has nothing left to read. Those whose
// peers keep sending are closed after closeLinger.
func (s *Server) drain() {
	s.draining.Store(true)
	s.eachConn((*conn).wake)
	defer s.env.Clock.AfterFunc(closeLinger, s.closeConns).Stop()
	s.open.Wait()
}

// closeIfDrained runs on the loop, so no read is under way. It must follow send,
// before which a wake-up by drain would have had no effect.
func (c *conn) closeIfDrained(socket gnet.Conn) {
	if c.server.draining.Load() && !hasUnread(socket) {
		c.Close(ReasonShutdown)
	}
}
