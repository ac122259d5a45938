// Package client sends messages to Millrace and reads them back, over RocketMQ's
// protocol.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/transport"
)

// ErrClosed is returned by a Producer or a Reader after Close.
var ErrClosed = errors.New("the client is closed")

const (
	dialTimeout   = 5 * time.Second
	minRetryDelay = 20 * time.Millisecond
	maxRetryDelay = time.Second
)

// Config says how to reach the server. Only Server is required.
type Config struct {
	// Server is the name server's host:port.
	Server string
	// Timeout bounds the wait for one reply. The default is 30 s.
	Timeout time.Duration
	// RetryFor is how long a send or a commit is tried again after a failure that
	// may pass, such as a restart. The default is 10 s.
	RetryFor time.Duration
	// Dial and Clock default to the real ones.
	Dial  remoting.DialFunc
	Clock clockwork.Clock
}

type peer = remoting.Peer[struct{}]

// cluster holds one connection to each server, and dials again when one is lost.
type cluster struct {
	Config
	endpoint *remoting.Endpoint[struct{}]

	mu     sync.Mutex
	peers  map[string]*peer
	routes map[string]*route
	closed bool
}

func newCluster(cfg Config) *cluster {
	cfg.Timeout = cmp.Or(cfg.Timeout, 30*time.Second)
	cfg.RetryFor = cmp.Or(cfg.RetryFor, 10*time.Second)
	if cfg.Dial == nil {
		cfg.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	if cfg.Clock == nil {
		cfg.Clock = clockwork.NewRealClock()
	}
	return &cluster{
		Config:   cfg,
		endpoint: remoting.NewEndpoint(env.Env{Clock: cfg.Clock}, remoting.Options[struct{}]{}),
		peers:    make(map[string]*peer),
		routes:   make(map[string]*route),
	}
}

func isOpen(p *peer) bool {
	if p == nil {
		return false
	}
	select {
	case <-p.Done():
		return false
	default:
		return true
	}
}

func (c *cluster) connect(ctx context.Context, address string) (*peer, error) {
	c.mu.Lock()
	p, closed := c.peers[address], c.closed
	c.mu.Unlock()
	if closed {
		return nil, ErrClosed
	}
	if isOpen(p) {
		return p, nil
	}
	p, err := c.endpoint.Dial(ctx, c.Dial, address)
	if err != nil {
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if rival := c.peers[address]; c.closed || isOpen(rival) {
		p.Close(transport.ReasonShutdown)
		if c.closed {
			return nil, ErrClosed
		}
		return rival, nil
	}
	c.peers[address] = p
	return p, nil
}

// call returns the reply along with its Err. The server may hold the request for wait.
func (c *cluster) call(ctx context.Context, address string, request *remoting.Command, wait time.Duration) (*remoting.Command, error) {
	p, err := c.connect(ctx, address)
	if err != nil {
		return nil, err
	}
	request.Header = remoting.Binary
	reply, err := p.Call(ctx, request, wait+c.Timeout)
	if errors.Is(err, remoting.ErrTimeout) {
		p.Close(transport.ReasonStalled) // The other end may be gone without a word.
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return reply, reply.Err()
}

func (c *cluster) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, p := range c.peers {
		p.Close(transport.ReasonShutdown)
	}
}

// retry repeats attempt while it fails for a reason that may pass, for RetryFor.
func (c *cluster) retry(ctx context.Context, attempt func() error) error {
	deadline := c.Clock.Now().Add(c.RetryFor)
	for delay := minRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		err := attempt()
		if !mayPass(err) || c.Clock.Now().After(deadline) || !c.sleep(ctx, delay) {
			return err
		}
	}
}

// sleep reports whether ctx is still live after d.
func (c *cluster) sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-c.Clock.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func mayPass(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, remoting.ErrClosed) || errors.Is(err, remoting.ErrTimeout) ||
		isResult(err, remoting.SystemError, remoting.SystemBusy, wire.ServiceNotAvailable, wire.FlowControl)
}

func isResult(err error, results ...remoting.Result) bool {
	e, ok := errors.AsType[*remoting.Error](err)
	return ok && slices.Contains(results, e.Result)
}
