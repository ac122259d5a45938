package transport

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/pool/byteslice"
)

// Attach takes over a connection that the caller dialled, and returns the session
// that open gave it. One goroutine reads, in place of an event loop; another writes.
// Output has the default limits of Options.
func Attach[S Session](socket net.Conn, open func(Conn) S) S {
	s := &stream{
		socket: socket,
		opts:   Options{MaxFrameBytes: MaxStreamFrameBytes}.withDefaults(),
		id:     lastConnID.Add(1),
		flush:  make(chan struct{}, 1),
	}
	session := open(s)
	sockets.Add(1)
	go s.read(session)
	go s.write()
	return session
}

// MaxStreamFrameBytes bounds a payload on an attached socket, and so what a member can relay.
const MaxStreamFrameBytes = 32 << 20

// stream is a Conn on a net.Conn.
type stream struct {
	socket net.Conn
	opts   Options
	id     uint64
	flush  chan struct{}

	mu      sync.Mutex
	out     []byte
	writing int
	reason  Reason
}

func (s *stream) ID() uint64                 { return s.id }
func (s *stream) RemoteAddr() netip.AddrPort { return addrPort(s.socket.RemoteAddr()) }
func (s *stream) LocalAddr() netip.AddrPort  { return addrPort(s.socket.LocalAddr()) }

func (s *stream) Queue(p []byte) {
	s.mu.Lock()
	overflow := s.writing+len(s.out)+len(p) > s.opts.hardOutputBytes()
	if !overflow && s.reason == "" {
		s.out = appendPooled(s.out, p)
	}
	s.mu.Unlock()
	if overflow {
		s.Close(ReasonOverflow)
	}
}

func (s *stream) Flush() {
	select {
	case s.flush <- struct{}{}:
	default:
	}
}

func (s *stream) Congested() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writing+len(s.out) > s.opts.SoftOutputBytes
}

func (s *stream) Close(reason Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reason == "" {
		s.reason = reason
		_ = s.socket.SetWriteDeadline(time.Now().Add(closeLinger)) // It fails only once closed.
		s.Flush()
	}
}

func (s *stream) closeReason() Reason {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reason
}

func (s *stream) write() {
	defer sockets.Add(-1)
	defer s.socket.Close()
	for range s.flush {
		s.mu.Lock()
		out, closing := s.out, s.reason != ""
		s.out, s.writing = nil, len(out)
		s.mu.Unlock()

		var err error
		if len(out) > 0 {
			_, err = s.socket.Write(out)
			byteslice.Put(out)
		}
		if err != nil || closing {
			return
		}
		s.mu.Lock()
		s.writing = 0
		s.mu.Unlock()
	}
}

func (s *stream) read(session Session) {
	framer := Framer{MaxFrameBytes: s.opts.MaxFrameBytes}
	defer framer.Reset()
	buf := make([]byte, 64<<10)
	for {
		n, readErr := s.socket.Read(buf)
		delivered := false
		err := framer.Feed(buf[:n], func(payload []byte) error {
			if s.closeReason() != "" {
				return nil
			}
			delivered = true
			return session.Frame(payload)
		})
		if delivered {
			session.Drained()
			s.Flush()
		}
		if err != nil {
			s.Close(ReasonOf(err))
			break
		}
		if readErr != nil {
			s.Close(ReasonPeer)
			break
		}
	}
	session.Closed(s.closeReason())
}

// ReasonOf returns the Reason under which an error from a Session is counted.
func ReasonOf(err error) Reason {
	if reason, ok := errors.AsType[Reason](err); ok {
		return reason
	}
	return ReasonProtocol
}
