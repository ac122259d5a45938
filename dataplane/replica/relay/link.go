package relay

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/transport"
)

// link is one client's connection. This file holds what the client's frames do, on the
// event loop, course.go how the link goes from one leader to the next, and stop.go how it ends.
type link struct {
	relay  *Relay
	client transport.Conn
	origin Origin
	ledger ledger

	open   context.Context
	shut   context.CancelFunc
	needed chan struct{}
	// direct is the visit that takes writes as they come, while this member leads.
	direct atomic.Pointer[Visit]

	// mu keeps requests in order. It is taken before a Visit's, and that before the ledger's.
	mu sync.Mutex
	// up is nil while requests are held.
	up upstream
	// leaving is set once the server is stopping, and ending says why no more requests are taken.
	leaving bool
	ending  error
	// polled is set by any poll, movable by any such request, and stirred by a frame since busyAt.
	polled, movable, stirred bool
	busyAt                   time.Time
	dismissal                []byte
}

// upstream is a link's way to one leader.
type upstream interface {
	// send reports false if the frame has certainly not been taken. No later one will be.
	send(frame []byte) bool
	flush()
	// done is closed when no more replies will come.
	done() <-chan struct{}
	close(transport.Reason)
}

// Open implements transport.Protocol.
func (r *Relay) Open(conn transport.Conn) transport.Session {
	l := &link{relay: r, client: conn, origin: r.opts.Protocol.Origin(conn), needed: make(chan struct{}, 1)}
	l.ledger = ledger{relay: r, client: conn, origin: &l.origin, sent: map[uint64]*request{}}
	l.open, l.shut = context.WithCancel(context.Background())
	r.mu.Lock()
	if r.links[l] = struct{}{}; r.stopping {
		l.leaving, l.ending = true, errStopping
	}
	r.mu.Unlock()

	var up upstream
	now := r.route.Load()
	if now.term != nil {
		if up = l.enter(now.term); up != nil {
			l.attach(up)
		}
	}
	go l.run(now, up)
	return l
}

func (l *link) Frame(payload []byte) error {
	protocol := l.relay.opts.Protocol
	if v := l.direct.Load(); v != nil && protocol.IsWrite(payload) && v.take(payload) {
		return nil
	}
	head, err := protocol.Request(payload)
	if err != nil {
		return err
	}
	if len(payload) == signalBytes {
		return transport.ReasonProtocol
	}
	q := &request{Request: head, frame: transport.AppendFrame(nil, payload), at: l.relay.env.Clock.Now()}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.dismissal = q.Dismissal
	l.stirred, l.polled, l.movable = true, l.polled || q.Kind == Poll, l.movable || q.Movable
	switch {
	case q.Kind == Answer:
		if l.up != nil {
			l.up.send(q.frame)
		}
	case l.turnAway(q):
	case !l.ledger.admit(q):
		if !l.ledger.tell(q, errFull) && q.Kind != Notice {
			return ReasonFull
		}
	case l.up != nil:
		l.forward(q)
	default:
		l.ledger.hold(q)
		select {
		case l.needed <- struct{}{}:
		default:
		}
	}
	return nil
}

// forward needs mu.
func (l *link) forward(q *request) {
	_, leading := l.up.(*local)
	frame := q.frame
	if q.tried {
		l.relay.metrics.resent.Inc()
		frame = l.relay.opts.Protocol.Again(frame, l.relay.env.Clock.Since(q.at))
	}
	switch {
	case q.Kind != Notice && (q.Kind != Write || !leading):
		l.ledger.expect(q)
		l.up.send(frame)
	case l.up.send(frame):
		l.ledger.forget(q)
	default:
		l.ledger.hold(q)
	}
}

func (l *link) Drained() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.up != nil {
		l.up.flush()
	}
}

func (l *link) Closed(reason transport.Reason) {
	l.mu.Lock()
	if l.leaving || l.ending != nil {
		reason = ReasonMoved // the client will be back through another member
	}
	if l.up != nil {
		l.up.close(reason)
		l.up = nil
	}
	l.shut()
	l.mu.Unlock()

	l.ledger.close()
	l.relay.mu.Lock()
	defer l.relay.mu.Unlock()
	delete(l.relay.links, l)
}
