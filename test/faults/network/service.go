package network

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	probeInterval = 250 * time.Millisecond
	// A frozen process accepts a probe and never answers.
	probeTimeout = time.Second
)

// An Endpoint is a server behind a Service.
type Endpoint struct {
	Host string
	// Source is the address that its connections come from.
	Source string
	// Ready is its readiness probe.
	Ready func(context.Context) error
}

// A Service is a stable address, like its namesake in Kubernetes. It gives each new connection
// to the next ready endpoint, and leaves established ones alone. It is safe for concurrent use.
type Service struct {
	listeners []net.Listener
	ctx       context.Context
	cancel    context.CancelFunc

	mu    sync.Mutex
	ready []*Endpoint
}

// NewService listens on host at each of the ports, which have the form ":80".
func NewService(host string, ports ...string) (*Service, error) {
	s := &Service{}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	for _, port := range ports {
		listener, err := net.Listen("tcp", host+port)
		if err != nil {
			s.Close()
			return nil, err
		}
		s.listeners = append(s.listeners, listener)
		turn := new(int)
		go serve(s.ctx, listener, new(Valve), new(Valve), func() (net.Conn, error) { return s.dial(port, turn) })
	}
	return s, nil
}

// Close frees the ports, and ends every connection and probe.
func (s *Service) Close() {
	s.cancel()
	for _, listener := range s.listeners {
		listener.Close()
	}
}

// Add starts to probe an endpoint.
func (s *Service) Add(e Endpoint) {
	go func() {
		for ; s.ctx.Err() == nil; time.Sleep(probeInterval) {
			ctx, cancel := context.WithTimeout(s.ctx, probeTimeout)
			s.mark(&e, e.Ready(ctx) == nil)
			cancel()
		}
	}()
}

// Lists reports whether new connections may go to host.
func (s *Service) Lists(host string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.ready, func(e *Endpoint) bool { return e.Host == host })
}

func (s *Service) mark(e *Endpoint, ready bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.ready, e); ready && i < 0 {
		s.ready = append(s.ready, e)
	} else if !ready && i >= 0 {
		s.ready = slices.Delete(s.ready, i, i+1)
	}
}

// dial moves on from an endpoint that refuses. A real Service passes the refusal on, and the
// client dials again at once; a proxy has accepted by then. turn is guarded by mu.
func (s *Service) dial(port string, turn *int) (conn net.Conn, err error) {
	s.mu.Lock()
	*turn++
	ready, first := slices.Clone(s.ready), *turn
	s.mu.Unlock()
	err = errors.New("no endpoint is ready")
	for i := 0; i < len(ready) && err != nil; i++ {
		e := ready[(first+i)%len(ready)]
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(e.Source)}}
		conn, err = dialer.DialContext(s.ctx, "tcp", e.Host+port)
	}
	return conn, err
}
