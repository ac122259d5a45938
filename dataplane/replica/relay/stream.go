package relay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/transport"
)

// A stream carries one client's frames as they are, after a hello that is its Origin. A payload
// of one byte, which no protocol has, is a signal, and whoever receives one closes the stream.
// The sender does not, since closing with input unread would lose what it has yet to send.
const (
	signalBytes = 1
	// signalMoved says that the leader has answered all it will.
	signalMoved = 'm'
	// signalGone says that the client has left, or that the leader wants it to.
	signalGone = 'g'
	// signalWait is real time, like congestionWait.
	signalWait     = time.Second
	congestionWait = 2 * time.Millisecond

	// openTimeout bounds the opening of a stream, which includes the wait for an elected leader to serve.
	openTimeout = 2 * time.Second

	maxGuests = 40_000
)

func hangUp(stream transport.Conn, reason transport.Reason) {
	signal := []byte{signalGone}
	if reason == ReasonMoved {
		signal[0] = signalMoved
	}
	stream.Queue(transport.AppendFrame(nil, signal))
	stream.Flush()
	time.AfterFunc(signalWait, func() { stream.Close(reason) })
}

// admit takes a client from another member, once this one leads.
func (r *Relay) admit(ctx context.Context, origin Origin) (func(net.Conn), error) {
	now := r.route.Load()
	for ; now.term == nil; now = r.route.Load() {
		select {
		case <-now.current.Done():
		case <-ctx.Done():
			return nil, errors.New("this member does not lead")
		}
	}
	if guests := r.guests.Load(); guests >= maxGuests || !transport.DescriptorFor(int(guests)) {
		r.metrics.refused.WithLabelValues("connection_limit").Inc()
		return nil, fmt.Errorf("the leader has %d connections from other members, and takes %d or what its descriptor limit allows", guests, maxGuests)
	}
	return func(socket net.Conn) {
		r.guests.Add(1)
		defer r.guests.Add(-1)
		<-transport.Attach(socket, func(stream transport.Conn) *guest { return newGuest(now.term, stream, origin) }).closed
	}, nil
}

// guest is the leader's end of a stream.
type guest struct {
	stream transport.Conn
	visit  *Visit
	closed chan struct{}
}

func newGuest(t *term, stream transport.Conn, origin Origin) *guest {
	v := &Visit{Conn: stream, Writes: stream, Origin: origin, Relayed: true, ended: func(reason transport.Reason) { hangUp(stream, reason) }}
	if !t.open(v) {
		v.paused.Store(true)
		v.ended(ReasonMoved)
	}
	return &guest{stream: stream, visit: v, closed: make(chan struct{})}
}

func (g *guest) Frame(payload []byte) error {
	if len(payload) != signalBytes {
		g.visit.take(payload)
		return nil
	}
	if payload[0] == signalGone {
		g.visit.drained()
		g.visit.end(transport.ReasonPeer)
	}
	return ReasonMoved
}

func (g *guest) Drained() { g.visit.drained() }

func (g *guest) Closed(transport.Reason) {
	g.visit.end(ReasonMoved)
	close(g.closed)
}

// remote is the other end: the upstream of a link whose member does not lead.
type remote struct {
	link   *link
	stream transport.Conn
	over   context.Context
	end    context.CancelFunc
}

var replyFrames = sync.Pool{New: func() any { return new([]byte) }}

func (l *link) dial(to *route) (upstream, error) {
	r := l.relay
	ctx, cancel := context.WithTimeout(to.current, openTimeout)
	defer cancel()
	defer context.AfterFunc(l.open, cancel)()
	select {
	case r.dials <- struct{}{}:
		defer func() { <-r.dials }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !transport.DescriptorFor(0) {
		return nil, errors.New("the descriptors that are left are kept for files")
	}
	socket, err := r.stream.Open(ctx, r.opts.Client, to.leader.Address, l.origin)
	if err != nil {
		return nil, err
	}
	return transport.Attach(socket, func(stream transport.Conn) *remote {
		up := &remote{link: l, stream: stream}
		up.over, up.end = context.WithCancel(context.Background())
		return up
	}), nil
}

func (up *remote) flush()                { up.stream.Flush() }
func (up *remote) done() <-chan struct{} { return up.over.Done() }

func (up *remote) send(frame []byte) bool {
	up.stream.Queue(frame)
	return true
}

func (up *remote) close(reason transport.Reason) {
	if up.over.Err() == nil {
		up.end()
		hangUp(up.stream, reason)
	}
}

func (up *remote) Frame(payload []byte) error {
	client := up.link.client
	// Not reading makes the stream congested in turn, so that the leader holds large replies back.
	for client.Congested() && up.over.Err() == nil {
		client.Flush()
		time.Sleep(congestionWait)
	}
	switch {
	case len(payload) == signalBytes:
		if payload[0] == signalGone {
			client.Close(ReasonDismissed)
		}
		return ReasonMoved
	case up.over.Err() == nil:
		frame := replyFrames.Get().(*[]byte)
		*frame = transport.AppendFrame((*frame)[:0], payload)
		up.link.ledger.deliver(*frame)
		replyFrames.Put(frame)
	}
	return nil
}

func (up *remote) Drained()                { up.link.client.Flush() }
func (up *remote) Closed(transport.Reason) { up.end() }
