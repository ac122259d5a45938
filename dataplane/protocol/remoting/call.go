package remoting

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/millrace/millrace/dataplane/transport"
)

// Why a call can fail without a reply. After the first two, the other side may
// still have acted on the request.
var (
	ErrTimeout      = errors.New("no reply in time")
	ErrClosed       = errors.New("the connection is closed")
	ErrTooManyCalls = errors.New("too many calls are under way")
	ErrTooLarge     = fmt.Errorf("the request is over %d MiB", MaxFrameBytes>>20)
)

// call is a row of the response table. Whoever takes it out completes it.
type call struct {
	request *Command
	async   bool
	timer   clockwork.Timer
	done    func(reply *Command, err error)
}

// Call sends request and waits for its reply, which the caller may keep. A reply
// that is not a Success is no error here: see Command.Err. Never call it on the
// event loop, which is what reads the reply.
func (p *Peer[S]) Call(ctx context.Context, request *Command, timeout time.Duration) (*Command, error) {
	var reply *Command
	outcome := make(chan error, 1)
	opaque, err := p.start(&call{request: request, done: func(view *Command, err error) {
		if err == nil {
			reply = view.Clone()
		}
		outcome <- err
	}}, timeout)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { p.complete(opaque, nil, ctx.Err()) })()
	err = <-outcome
	return reply, err
}

// CallAsync sends request without blocking; calls go out in the order made. Unless
// it returns an error, done is called exactly once, and request must stay unchanged
// until then. done must not block, and its reply is valid only during the call.
func (p *Peer[S]) CallAsync(request *Command, timeout time.Duration, done func(reply *Command, err error)) error {
	_, err := p.start(&call{request: request, async: true, done: done}, timeout)
	return err
}

// CallOneWay sends a request that gets no reply, without blocking.
func (p *Peer[S]) CallOneWay(request *Command) error {
	hooks := p.endpoint.opts.CallHooks
	err := p.before(hooks, request)
	if err == nil {
		err = p.admitOneWay()
	}
	if err == nil {
		err = p.send(request, Ticket{Header: request.Header, OneWay: true})
	}
	p.ended(request, nil, err)
	return err
}

func (p *Peer[S]) admitOneWay() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closedErr != nil:
		return p.closedErr
	case !p.Congested():
		p.oneWayCalls = 0
	case p.oneWayCalls >= p.endpoint.opts.MaxOneWayCalls:
		return ErrTooManyCalls
	default:
		p.oneWayCalls++
	}
	return nil
}

func (p *Peer[S]) start(c *call, timeout time.Duration) (opaque int32, err error) {
	if err = p.before(p.endpoint.opts.CallHooks, c.request); err == nil {
		opaque, err = p.enter(c, timeout)
	}
	if err == nil {
		err = p.send(c.request, Ticket{Opaque: opaque, Header: c.request.Header})
		if err != nil && p.take(opaque) == nil {
			return opaque, nil // It timed out or was abandoned meanwhile, so done has the news.
		}
	}
	if err != nil {
		p.ended(c.request, nil, err)
	}
	return opaque, err
}

func (p *Peer[S]) send(request *Command, t Ticket) error {
	frame := frames.Get().(*[]byte)
	defer frames.Put(frame)
	if *frame = AppendRequest((*frame)[:0], request, t); len(*frame) > MaxFrameBytes {
		return ErrTooLarge
	}
	p.Queue(*frame)
	p.Flush()
	return nil
}

// enter puts c in the response table.
func (p *Peer[S]) enter(c *call, timeout time.Duration) (int32, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closedErr != nil {
		return 0, p.closedErr
	}
	if c.async {
		if p.asyncCalls >= p.endpoint.opts.MaxAsyncCalls {
			return 0, ErrTooManyCalls
		}
		p.asyncCalls++
	}
	if p.calls == nil {
		p.calls = make(map[int32]*call)
	}
	p.lastOpaque = p.lastOpaque%math.MaxInt32 + 1
	opaque := p.lastOpaque
	p.calls[opaque] = c
	c.timer = p.endpoint.env.Clock.AfterFunc(timeout, func() { p.complete(opaque, nil, ErrTimeout) })
	return opaque, nil
}

func (p *Peer[S]) take(opaque int32) *call {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.calls[opaque]
	if c == nil {
		return nil
	}
	delete(p.calls, opaque)
	c.timer.Stop()
	if c.async {
		p.asyncCalls--
	}
	return c
}

// complete ends a call, and reports whether it was still waiting.
func (p *Peer[S]) complete(opaque int32, reply *Command, err error) bool {
	c := p.take(opaque)
	if c != nil {
		p.ended(c.request, reply, err)
		c.done(reply, err)
	}
	return c != nil
}

func (p *Peer[S]) ended(request, reply *Command, err error) {
	if err != nil {
		p.endpoint.metrics.callFailed(err)
	}
	p.after(p.endpoint.opts.CallHooks, request, reply, err)
}

func (p *Peer[S]) deliver(reply *Command) {
	if !p.complete(reply.opaque, reply, nil) {
		p.endpoint.metrics.strayReplies.Inc()
	}
}

// abandonCalls fails every waiting call, and all later ones.
func (p *Peer[S]) abandonCalls(reason transport.Reason) {
	// The reason goes in as text: passed to another Peer's Fail, it must not close that one.
	err := fmt.Errorf("%w (%s)", ErrClosed, string(reason))
	p.mu.Lock()
	p.closedErr = err
	waiting := slices.Sorted(maps.Keys(p.calls))
	p.mu.Unlock()
	close(p.done)
	for _, opaque := range waiting {
		p.complete(opaque, nil, err)
	}
}
