// Package relay lets the leader of a group serve the clients of every member.
//
//	client > link > Visit > session                                        on the leader
//	client > link > stream, to the leader's peer port > Visit > session    on the others
//
// A link lasts as long as its client's connection, and a Visit at most as long as the
// leader's term. The link keeps each request until it is answered, so it can hold requests
// during an election, and give the next leader what the last one left open.
package relay

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

const (
	// cutOffAfter is how long a member goes without a leader before it sends its clients elsewhere.
	cutOffAfter = 3 * time.Second
	// maxHold closes a connection whose requests cannot reach a leader that is known.
	maxHold       = 5 * time.Second
	sweepInterval = 100 * time.Millisecond

	// maxDials bounds the streams that are being opened at once.
	maxDials = 64
)

var (
	errNoLeader = errors.New("this server cannot reach a leader of its broker group; try again")
	errStopping = errors.New("the server is stopping; try again")
	errFull     = errors.New("too many requests are waiting for the broker group's leader; try again")
)

// Options configure a Relay.
type Options struct {
	// Name is the protocol's, on the peer port and in metrics.
	Name     string
	Protocol Protocol
	// WriteHold is how long a Write waits for a leader: well within its client's timeout.
	WriteHold time.Duration
	// Client reaches the leader, and Server takes other members' clients. Without a peer port both are nil.
	Client *peer.Client
	Server *peer.Server
}

// Relay is the transport.Protocol of a port that the leader serves.
type Relay struct {
	env     env.Env
	opts    Options
	metrics *metrics
	stream  peer.Stream[Origin]
	dials   chan struct{}

	route atomic.Pointer[route]
	// These count for all links together.
	requestBytes, greetingBytes, held, guests atomic.Int64

	// turn lets one of Lead, Follow and Close run at a time, and guards closed.
	turn   sync.Mutex
	closed bool

	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	links    map[*link]struct{}
	stopping bool
}

// route says where requests go. It is replaced, and never changed.
type route struct {
	// term is set while this member leads, and leader while another does.
	term   *term
	leader peer.Member
	since  time.Time
	// first marks the route before any leader, which may last as long as recovery does.
	first bool

	current context.Context
	outdate context.CancelFunc
}

func (r *route) known() bool { return r.term != nil || r.leader.ID != 0 }

// New returns a relay that knows no leader yet.
func New(e env.Env, opts Options) *Relay {
	r := &Relay{
		env: e, opts: opts, stream: peer.Stream[Origin]("relay/" + opts.Name),
		dials: make(chan struct{}, maxDials), links: map[*link]struct{}{},
	}
	r.metrics = newMetrics(r)
	r.steer(&route{first: true})
	if opts.Server != nil {
		r.stream.Handle(opts.Server, r.admit)
	}
	var ctx context.Context
	ctx, r.stop = context.WithCancel(context.Background())
	r.running.Go(func() { r.sweepUntil(ctx) })
	return r
}

func (r *Relay) steer(next *route) {
	next.since = r.env.Clock.Now()
	next.current, next.outdate = context.WithCancel(context.Background())
	if last := r.route.Swap(next); last != nil {
		last.outdate()
	}
}

// Lead starts a term in which this member serves. begin prepares for sessions. What it returns is
// called once they are given no more frames, and must wait until they have answered all they will.
func (r *Relay) Lead(begin func() (settle func())) {
	r.turn.Lock()
	defer r.turn.Unlock()
	if !r.closed {
		r.resign()
		r.steer(&route{term: &term{relay: r, settle: begin(), visits: map[*Visit]struct{}{}}})
	}
}

// Follow names the leader, or with ID 0 says that none is known. When it returns, no session is left.
func (r *Relay) Follow(leader peer.Member) {
	r.turn.Lock()
	defer r.turn.Unlock()
	if r.resign(); leader != r.route.Load().leader {
		r.steer(&route{leader: leader})
	}
}

func (r *Relay) resign() {
	if t := r.route.Load().term; t != nil {
		r.steer(&route{})
		t.end()
	}
}

// Ready reports whether clients are served, or held for an election that has only just begun.
func (r *Relay) Ready() bool {
	now := r.route.Load()
	return !now.first && !r.cutOff(now)
}

func (r *Relay) cutOff(now *route) bool {
	return !now.known() && !now.first && r.env.Clock.Since(now.since) > cutOffAfter
}

func (r *Relay) allLinks() []*link {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.links))
}

func (r *Relay) sweepUntil(ctx context.Context) {
	ticker := r.env.Clock.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.Chan():
			r.sweep()
		}
	}
}

// sweep ends the waits that have lasted too long.
func (r *Relay) sweep() {
	route, now := r.route.Load(), r.env.Clock.Now()
	if route.known() && r.held.Load() == 0 {
		return
	}
	for _, l := range r.allLinks() {
		if r.cutOff(route) || l.ledger.heldFor(now) > maxHold {
			l.giveUp()
			continue
		}
		l.ledger.refuse(errNoLeader, func(q *request) bool {
			// A leader that is still known is only slow.
			return q.Kind == Write && now.Sub(q.at) >= r.opts.WriteHold && (!q.sent || !route.known())
		})
	}
}
