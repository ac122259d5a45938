package client_test

import (
	"cmp"
	"context"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/transport"
)

// patience is used up only by a test that fails.
const patience = time.Minute

// consume runs a member of group g, on topic t unless opts name another. stop returns what Run does.
func (r *rig) consume(cfg client.Config, opts client.ConsumerOptions, handler client.Handler) (stop func() error) {
	opts.Topic, opts.Group, opts.FromStart = cmp.Or(opts.Topic, "t"), "g", true
	consumer, err := client.NewConsumer(r.t.Context(), cfg, opts)
	require.NoError(r.t, err)
	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- consumer.Run(ctx, handler) }()
	stop = sync.OnceValue(func() error {
		defer consumer.Close()
		cancel()
		return <-ended
	})
	r.t.Cleanup(func() { _ = stop() })
	return stop
}

func (r *rig) sendAll(bodies []string) {
	for _, body := range bodies {
		require.NoError(r.t, r.producer.SendAsync(r.t.Context(), message(body), nil))
	}
	require.NoError(r.t, r.producer.Flush(r.t.Context()))
}

// call makes a request that the client has no method for.
func (r *rig) call(request *remoting.Command) {
	p, err := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{}).Dial(r.t.Context(), new(net.Dialer).DialContext, r.server.NameServer)
	require.NoError(r.t, err)
	defer p.Close(transport.ReasonShutdown)
	reply, err := p.Call(r.t.Context(), request, patience)
	require.NoError(r.t, err)
	require.NoError(r.t, reply.Err())
}

// inbox is a handler that passes its messages to the test.
type inbox chan client.Delivery

func newInbox() inbox { return make(inbox, 20_000) }

func (in inbox) handle(_ context.Context, d *client.Delivery) error {
	in <- *d
	return nil
}

// hold keeps each message until its context ends.
func (in inbox) hold(ctx context.Context, d *client.Delivery) error {
	in <- *d
	<-ctx.Done()
	return context.Cause(ctx)
}

func take[T any](t *testing.T, from chan T, n int) (all []T) {
	t.Helper()
	for timeout := time.After(patience); len(all) < n; {
		select {
		case v := <-from:
			all = append(all, v)
		case <-timeout:
			require.FailNow(t, "too few came", "%d of %d", len(all), n)
		}
	}
	return all
}

// cable is a network that a test can cut, which is all that a server sees of a consumer's death.
type cable struct {
	mu      sync.Mutex
	severed bool
	sockets []net.Conn
}

func (c *cable) lay(cfg client.Config) client.Config {
	cfg.RetryFor = 10 * time.Millisecond
	cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.severed {
			return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ENETDOWN}
		}
		socket, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			c.sockets = append(c.sockets, socket)
		}
		return socket, err
	}
	return cfg
}

func (c *cable) sever(severed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, socket := range c.sockets {
		socket.Close()
	}
	c.severed, c.sockets = severed, nil
}
