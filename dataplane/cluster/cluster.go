// Package cluster makes several broker groups into one cluster. The leader of each group
// follows the catalogue of every other, and works out routes from its own copy. No group
// is in charge, and none waits for another.
//
// A group that has no seeds, and that no other has called, keeps no catalogue at all.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// electionHold is how long a call waits for its group to have a leader.
const electionHold = 3 * time.Second

var errNoLeader = errors.New("the broker group has no leader at the moment")

// Options configure a Service.
type Options struct {
	// Cluster and Group are names.
	Cluster, Group string
	// Seeds are the host:port of other groups' peer ports.
	Seeds     []string
	Retention time.Duration
	// Peers is nil on a server that has no peer port.
	Peers *peer.Client
	// CheckTopic refuses a name that cannot be pinned.
	CheckTopic func(string) error
}

// Addresses are the host:port at which others reach this group. All are empty if it has no stable host.
type Addresses struct{ Client, QMQ, Peer string }

// Service is a member's part in a cluster, and a broker.Observer. Any goroutine may call its other methods.
type Service struct {
	env     env.Env
	opts    Options
	metrics *metrics
	role    atomic.Pointer[role]

	// started is closed when addresses is set.
	started   chan struct{}
	addresses Addresses

	// turn orders Lead, Follow and Close, and guards closed.
	turn   sync.Mutex
	closed bool
}

// role is a term of this member's, or another member that leads, or neither.
type role struct {
	term   *term
	leader peer.Member
	// over is closed when there is a newer role.
	over chan struct{}
}

// New returns a service that does nothing until it leads and has been started.
func New(e env.Env, opts Options) *Service {
	s := &Service{env: e, opts: opts, started: make(chan struct{})}
	s.role.Store(&role{over: make(chan struct{})})
	s.metrics = newMetrics(e.Metrics, s)
	return s
}

// Start is called once, when the server's ports are open. port may be nil.
func (s *Service) Start(addresses Addresses, port *peer.Server) {
	s.addresses = addresses
	close(s.started)
	if port == nil {
		return
	}
	serve(s, port, callExchange, (*term).exchange)
	serve(s, port, callConsumers, (*term).localConsumers)
	serve(s, port, callReply, (*term).takeReply)
	serve(s, port, callParcels, (*term).takeParcels)
	serve(s, port, callLeft, (*term).reportLeft)
	serve(s, port, callChange, (*term).change)
	serve(s, port, callStops, (*term).stops)
	serve(s, port, callStand, (*term).stand)
	serve(s, port, callOffline, (*term).listOffline)
	serve(s, port, admin.CallList, (*term).list)
	serve(s, port, admin.CallDrain, (*term).drain)
	serve(s, port, admin.CallUndrain, (*term).undrain)
	serve(s, port, admin.CallRemove, (*term).remove)
	serve(s, port, admin.CallPin, (*term).pin)
}

// Lead starts a term. Call it before any client can send to b.
func (s *Service) Lead(b *broker.Broker) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if !s.closed {
		s.become(&role{term: newTerm(s, b)})
	}
}

// Follow returns when nothing uses the last term's broker any more.
func (s *Service) Follow(leader peer.Member) {
	s.turn.Lock()
	defer s.turn.Unlock()
	s.become(&role{leader: leader})
}

// Close ends the term, if there is one, and lets no other begin.
func (s *Service) Close() error {
	s.turn.Lock()
	defer s.turn.Unlock()
	s.closed = true
	s.become(&role{})
	return nil
}

func (s *Service) become(next *role) {
	next.over = make(chan struct{})
	last := s.role.Swap(next)
	close(last.over)
	if last.term != nil {
		last.term.end()
	}
}

// serve has the group's leader answer a call, whichever member gets it. A follower passes
// it on under a second name, so that two members never pass one to and fro.
func serve[Request, Reply any](s *Service, port *peer.Server, call peer.Call[Request, Reply], answer func(*term, context.Context, Request) (Reply, error)) {
	call.Handle(port, func(ctx context.Context, request Request) (Reply, error) {
		return atLeader(ctx, s, call, answer, request, true)
	})
	(call + passedSuffix).Handle(port, func(ctx context.Context, request Request) (Reply, error) {
		return atLeader(ctx, s, call, answer, request, false)
	})
}

const passedSuffix = "/passed"

// atLeader answers a call that is served, here or by passing it on.
func atLeader[Request, Reply any](ctx context.Context, s *Service, call peer.Call[Request, Reply], answer func(*term, context.Context, Request) (Reply, error), request Request, mayPass bool) (reply Reply, err error) {
	for patience := time.After(electionHold); ; {
		r := s.role.Load()
		if r.term != nil && r.term.enter() {
			defer r.term.running.Done()
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(r.term.ctx, cancel)()
			return answer(r.term, ctx, request)
		}
		if r.leader.ID != 0 && mayPass {
			return passOn(ctx, s, r, call+passedSuffix, request)
		}
		select {
		case <-r.over:
		case <-patience:
			return reply, fmt.Errorf("group %s: %w", s.opts.Group, errNoLeader)
		case <-ctx.Done():
			return reply, ctx.Err()
		}
	}
}

// passOn gives up when the leader changes, since the old one may be frozen.
func passOn[Request, Reply any](ctx context.Context, s *Service, r *role, call peer.Call[Request, Reply], request Request) (Reply, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-r.over:
			cancel(errors.New("the group's leader has changed; try again"))
		case <-ctx.Done():
		}
	}()
	return call.Do(ctx, s.opts.Peers, r.leader.Address, request)
}
