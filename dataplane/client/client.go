package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
	"golang.org/x/sync/singleflight"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/transport"
)

// ErrClosed is returned by any of this package's clients after Close.
var ErrClosed = errors.New("the client is closed")

const dialTimeout = 5 * time.Second

// Config says how to reach the server. Only Server is required.
type Config struct {
	// Server is the name server's host:port.
	Server string
	// Fallbacks are asked while Server cannot be reached: other members of its group, or other groups.
	Fallbacks []string
	// Key and Secret are a user's credentials, with which every request is signed.
	Key, Secret string
	// TLS, if set, encrypts every connection. Without a ServerName, each is checked against the host dialled.
	TLS *tls.Config
	// Timeout bounds the wait for one reply. The default is 30 s.
	Timeout time.Duration
	// RetryFor is how long a request is tried again after a failure that may pass,
	// such as a restart. The default is 10 s.
	RetryFor time.Duration
	Hooks    Hooks
	// Dial and Clock default to the real ones.
	Dial  remoting.DialFunc
	Clock clockwork.Clock
}

type peer = remoting.Peer[struct{}]

// cluster holds one connection to each server, and dials again when one is lost.
type cluster struct {
	Config
	endpoint *remoting.Endpoint[struct{}]
	// dials and lookUps keep a crowd of callers from each doing the same.
	dials, lookUps singleflight.Group

	mu     sync.Mutex
	peers  map[string]*peer
	routes map[string]*route
	closed bool
}

func newCluster(cfg Config) *cluster {
	cfg.Timeout = cmp.Or(cfg.Timeout, 30*time.Second)
	cfg.RetryFor = cmp.Or(cfg.RetryFor, 10*time.Second)
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
	if cfg.Clock == nil {
		cfg.Clock = clockwork.NewRealClock()
	}
	// A producer's buffer and a consumer's outbox bound their own calls.
	opts := remoting.Options[struct{}]{MaxAsyncCalls: math.MaxInt32}
	if cfg.Key != "" {
		opts.CallHooks = []remoting.Hook[struct{}]{{Before: func(_ *peer, request *remoting.Command) error {
			wire.Sign(request, cfg.Key, cfg.Secret)
			return nil
		}}}
	}
	return &cluster{
		Config:   cfg,
		endpoint: remoting.NewEndpoint(env.Env{Clock: cfg.Clock}, opts),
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
	return share(ctx, &c.dials, address, func(ctx context.Context) (*peer, error) {
		p, err := c.endpoint.Dial(ctx, c.dial, address)
		if err != nil {
			return nil, err
		}
		return c.adopt(address, p)
	})
}

// share gives overlapping callers with one key the result of one call of do, which none of them can cancel.
func share[T any](ctx context.Context, calls *singleflight.Group, key string, do func(context.Context) (*T, error)) (*T, error) {
	select {
	case result := <-calls.DoChan(key, func() (any, error) { return do(context.WithoutCancel(ctx)) }):
		value, _ := result.Val.(*T)
		return value, result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *cluster) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := c.Dial(ctx, network, address)
	if err != nil || c.TLS == nil {
		return socket, err
	}
	settings := c.TLS.Clone()
	if settings.ServerName == "" {
		settings.ServerName, _, _ = net.SplitHostPort(address) // It has just been dialled.
	}
	secure := tls.Client(socket, settings)
	if err := secure.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, fmt.Errorf("TLS handshake with %s: %w", address, err)
	}
	return secure, nil
}

func (c *cluster) adopt(address string, p *peer) (*peer, error) {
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

// callPeer returns the reply along with its Err. The server may hold the request for wait.
func (c *cluster) callPeer(ctx context.Context, p *peer, request *remoting.Command, wait time.Duration) (*remoting.Command, error) {
	began := c.Clock.Now()
	reply, err := p.Call(ctx, compact(request), wait+c.Timeout)
	return reply, c.verdict(p, request, began, reply, err)
}

// callAll sends requests in order without waiting for any, and then returns how each has ended.
func (c *cluster) callAll(ctx context.Context, p *peer, requests []*remoting.Command) []error {
	verdicts, began := make([]error, len(requests)), c.Clock.Now()
	var calls sync.WaitGroup
	calls.Add(len(requests))
	for i, request := range requests {
		ended := func(reply *remoting.Command, err error) {
			verdicts[i] = c.verdict(p, request, began, reply, err)
			calls.Done()
		}
		if err := p.CallAsync(compact(request), c.Timeout, ended); err != nil {
			ended(nil, err)
		}
	}
	defer context.AfterFunc(ctx, func() { p.Close(transport.ReasonStalled) })()
	calls.Wait()
	return verdicts
}

// compact gives request a binary header, if that has room for its code.
func compact(request *remoting.Command) *remoting.Command {
	if request.Code <= math.MaxInt16 {
		request.Header = remoting.Binary
	}
	return request
}

// verdict returns the error with which a call has ended, be it the reply's.
func (c *cluster) verdict(p *peer, request *remoting.Command, began time.Time, reply *remoting.Command, err error) error {
	if errors.Is(err, remoting.ErrTimeout) {
		p.Close(transport.ReasonStalled) // The other end may be gone without a word.
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", p.RemoteAddr(), err)
	} else if _, paused := reply.Fields.Get(wire.PausedField); paused {
		err = pausedError{reply.Err()}
	} else {
		err = reply.Err()
	}
	if c.Hooks.Request != nil {
		ended := Request{Server: p.RemoteAddr(), Code: request.Code, Took: c.Clock.Since(began), Err: err}
		if foundNothing(err) {
			ended.Err = nil
		}
		c.Hooks.Request(ended)
	}
	return err
}

func (c *cluster) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, p := range c.peers {
		p.Close(transport.ReasonShutdown)
	}
}
