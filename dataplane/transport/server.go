package transport

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/time/rate"

	"github.com/millrace/millrace/dataplane/env"
)

const (
	// readBufferBytes, one per loop, makes the straddling frame a rare one.
	readBufferBytes  = 512 << 10
	acceptRetryDelay = 50 * time.Millisecond
)

// Server serves one Protocol on one or more addresses.
//
// It accepts with the standard library and enrols each socket in gnet's loops.
// gnet's own acceptor stops for good when descriptors run out, and tells neither
// the port that it was given nor the address that a peer reached.
type Server struct {
	env        env.Env
	opts       Options
	protocol   Protocol
	sink       Sink // nil unless the protocol is one
	metrics    *metrics
	logRefusal rate.Sometimes
	started    time.Time

	loops     *gnet.Client
	listeners []*net.TCPListener
	addrs     []netip.AddrPort

	stop       chan struct{}
	draining   atomic.Bool
	background sync.WaitGroup
	open       sync.WaitGroup
	closeOnce  func() error

	partialBytes atomic.Int64

	mu    sync.Mutex
	conns map[*conn]struct{}
}

// Listen opens every address and serves p on them until Close.
func Listen(e env.Env, opts Options, p Protocol) (*Server, error) {
	s := &Server{
		env:        e.Named(opts.Name),
		opts:       opts.withDefaults(),
		protocol:   p,
		logRefusal: rate.Sometimes{First: 10, Interval: 10 * time.Second},
		started:    e.Clock.Now(),
		stop:       make(chan struct{}),
		conns:      make(map[*conn]struct{}),
	}
	s.sink, _ = p.(Sink)
	if err := s.start(); err != nil {
		s.StopAccepting()
		return nil, err
	}
	s.closeOnce = sync.OnceValue(s.shutDown)
	s.metrics = newMetrics(s)
	for _, l := range s.listeners {
		s.background.Go(func() { s.accept(l) })
	}
	ticker := e.Clock.NewTicker(sweepInterval)
	s.background.Go(func() { s.sweepUntilStopped(ticker) })
	return s, nil
}

func (s *Server) start() error {
	for _, addr := range s.opts.Addrs {
		l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
		if err != nil {
			return fmt.Errorf("%s: %w", s.opts.Name, err)
		}
		s.listeners = append(s.listeners, l)
		s.addrs = append(s.addrs, netip.AddrPortFrom(addr.Addr().Unmap(), addrPort(l.Addr()).Port()))
	}

	var err error
	s.loops, err = gnet.NewClient(events{}, gnet.WithNumEventLoop(s.opts.Loops),
		gnet.WithReadBufferCap(readBufferBytes), gnet.WithLogger(gnetLogger{s.env.Log}))
	if err == nil {
		err = s.loops.Start()
	}
	if err != nil {
		return fmt.Errorf("%s: start the event loops: %w", s.opts.Name, err)
	}
	return nil
}

// Addrs returns Options.Addrs with the ports that were bound.
func (s *Server) Addrs() []netip.AddrPort { return slices.Clone(s.addrs) }

// Close stops accepting, and closes each connection as Conn.Close does. When it
// returns, every Session has had its Closed call.
func (s *Server) Close() error { return s.closeOnce() }

func (s *Server) shutDown() error {
	close(s.stop)
	s.StopAccepting()
	s.background.Wait()
	if s.sink != nil {
		s.drain()
	}
	s.closeConns()
	s.open.Wait()
	return s.loops.Stop()
}

func (s *Server) closeConns() { s.eachConn(func(c *conn) { c.Close(ReasonShutdown) }) }

func (s *Server) eachConn(visit func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		visit(c)
	}
}

// StopAccepting closes the ports, and leaves the connections open.
func (s *Server) StopAccepting() {
	for _, l := range s.listeners {
		_ = l.Close() // A listener holds nothing that could be lost.
	}
}

func (s *Server) accept(l *net.TCPListener) {
	for {
		socket, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			err = s.admit(socket)
		}
		if err != nil {
			s.metrics.acceptErrors.Inc()
			s.logRefusal.Do(func() { s.env.Log.Error(err, "Cannot accept a connection") })
			time.Sleep(acceptRetryDelay)
		}
	}
}

func (s *Server) admit(socket *net.TCPConn) error {
	c := &conn{
		server: s,
		id:     lastConnID.Add(1),
		remote: addrPort(socket.RemoteAddr()),
		local:  addrPort(socket.LocalAddr()),
		framer: Framer{MaxFrameBytes: s.opts.MaxFrameBytes},
	}
	if s.sink != nil {
		c.framer.Skip = s.skip
	}
	c.lastRead.Store(s.now())
	if !s.remember(c) {
		s.metrics.closed.WithLabelValues(string(ReasonConnLimit)).Inc()
		s.logRefusal.Do(func() {
			s.env.Log.Info("Refusing a connection", "remote", c.remote, "limit", s.opts.MaxConns, "descriptors", descriptorLimit())
		})
		return socket.Close()
	}
	// gnet recycles the memory of an IPv6 zone's name, which package net shares.
	for _, addr := range []*net.TCPAddr{socket.RemoteAddr().(*net.TCPAddr), socket.LocalAddr().(*net.TCPAddr)} {
		addr.Zone = strings.Clone(addr.Zone)
	}
	_, err := s.loops.EnrollContext(socket, c)
	if err == nil && !c.opened {
		err = errors.New("the event loop cannot watch another socket")
	}
	if err != nil {
		s.forget(c, ReasonConnLimit)
	}
	return err
}

func (s *Server) remember(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= s.opts.MaxConns || !DescriptorFor(len(s.conns)) {
		return false
	}
	s.conns[c] = struct{}{}
	s.open.Add(1)
	sockets.Add(1)
	s.metrics.connections.Inc()
	return true
}

func (s *Server) forget(c *conn, reason Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	sockets.Add(-1)
	s.metrics.connections.Dec()
	s.metrics.closed.WithLabelValues(string(reason)).Inc()
	s.open.Done()
}

// addrPort is the zero value for an address that is not TCP's.
func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	ap := tcp.AddrPort()
	return netip.AddrPortFrom(ap.Addr().Unmap(), ap.Port())
}
