package transport

// Draining reports whether a Sink's server has begun to stop.
func (s *Server) Draining() bool { return s.draining.Load() }
