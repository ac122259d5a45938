package remoting

import (
	"cmp"
	"context"
	"math"
	"net"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/transport"
)

// Processor serves one request. It replies through peer and the request's Ticket,
// at once or later. If it returns an error instead, Peer.Fail answers with that.
type Processor[S any] func(peer *Peer[S], request *Command) error

// Hook sees requests go by. Either function may be nil.
type Hook[S any] struct {
	// Before may add fields to the request, or refuse it with an error.
	Before func(peer *Peer[S], request *Command) error
	// After sees how a request ended. For one that was served, it runs when the
	// processor returns, and reply is nil, since that may be sent later.
	After func(peer *Peer[S], request, reply *Command, err error)
}

// Options configure an Endpoint whose connections each carry a state of type S.
type Options[S any] struct {
	// Opened, Drained and Closed, all optional, run on the connection's event loop.
	// Drained follows the last request of each read: an inline processor that
	// collects a batch hands it over there.
	Opened  func(*Peer[S])
	Drained func(*Peer[S])
	Closed  func(*Peer[S], transport.Reason)

	// ServeHooks see incoming requests; their Before runs on the event loop.
	ServeHooks []Hook[S]
	// CallHooks see outgoing ones.
	CallHooks []Hook[S]

	// MaxAsyncCalls bounds the unanswered CallAsync calls of one connection. The
	// default is 4,096.
	MaxAsyncCalls int
	// MaxOneWayCalls bounds the one-way calls that pile up on one congested
	// connection. The default is 1,024.
	MaxOneWayCalls int
}

// Endpoint is one side of any number of connections. A server passes it to
// transport.Listen, and a client calls Dial. Register all processors first.
type Endpoint[S any] struct {
	env       env.Env
	opts      Options[S]
	metrics   *metrics
	routes    map[Code]*route[S]
	fallback  *route[S]
	executors []*executor[S]
}

// route is a row of the processor table.
type route[S any] struct {
	code      Code
	processor Processor[S]
	executor  *executor[S] // nil for an inline processor
	requests  prometheus.Counter
}

// NewEndpoint returns an endpoint that answers every request with NotSupported.
func NewEndpoint[S any](e env.Env, opts Options[S]) *Endpoint[S] {
	opts.MaxAsyncCalls = cmp.Or(opts.MaxAsyncCalls, 4096)
	opts.MaxOneWayCalls = cmp.Or(opts.MaxOneWayCalls, 1024)
	m := newMetrics(e.Metrics)
	unsupported := func(_ *Peer[S], request *Command) error {
		m.refused.WithLabelValues("unsupported").Inc()
		return Errorf(NotSupported, "request code %d is not supported", request.Code)
	}
	return &Endpoint[S]{
		env: e, opts: opts, metrics: m,
		routes:   make(map[Code]*route[S]),
		fallback: &route[S]{processor: unsupported, requests: m.requests.WithLabelValues("other")},
	}
}

// HandleInline runs p on the event loop, in arrival order. The request is valid
// only during the call, and p must not block.
func (e *Endpoint[S]) HandleInline(p Processor[S], codes ...Code) { e.register(p, nil, codes) }

// Handle runs p on goroutines of its own, with a copy of the request to keep.
func (e *Endpoint[S]) Handle(limits Executor, p Processor[S], codes ...Code) {
	x := startExecutor[S](limits)
	e.executors = append(e.executors, x)
	e.register(p, x, codes)
}

// HandleDefault replaces the inline processor of the codes that have none.
func (e *Endpoint[S]) HandleDefault(p Processor[S]) { e.fallback.processor = p }

func (e *Endpoint[S]) register(p Processor[S], x *executor[S], codes []Code) {
	for _, code := range codes {
		r := &route[S]{code: code, processor: p, executor: x, requests: e.metrics.requests.WithLabelValues(strconv.Itoa(int(code)))}
		// The binary header carries only a code's low 16 bits.
		e.routes[code], e.routes[code&math.MaxUint16] = r, r
	}
}

// Codes returns the codes that have a processor, in order.
func (e *Endpoint[S]) Codes() []Code {
	var codes []Code
	for code, r := range e.routes {
		if code == r.code {
			codes = append(codes, code)
		}
	}
	slices.Sort(codes)
	return codes
}

// Settle waits for the executors to finish what they have taken. No request may arrive meanwhile.
func (e *Endpoint[S]) Settle() {
	for _, x := range e.executors {
		x.unfinished.Wait()
	}
}

// Close waits for the executors to finish what they have taken. Later requests for
// them are refused as if they were full. It closes no connection.
func (e *Endpoint[S]) Close() {
	for _, x := range e.executors {
		x.close()
	}
}

// Open implements transport.Protocol.
func (e *Endpoint[S]) Open(conn transport.Conn) transport.Session { return e.open(conn) }

func (e *Endpoint[S]) open(conn transport.Conn) *session[S] {
	peer := &Peer[S]{Conn: conn, endpoint: e, done: make(chan struct{})}
	if e.opts.Opened != nil {
		e.opts.Opened(peer)
	}
	return &session[S]{peer: peer}
}

// DialFunc opens a connection, as net.Dialer.DialContext does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Dial connects to address. The goroutine that reads the connection then stands in
// for the event loop.
func (e *Endpoint[S]) Dial(ctx context.Context, dial DialFunc, address string) (*Peer[S], error) {
	socket, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return transport.Attach(socket, e.open).peer, nil
}
