package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// logCacheBytes is how far a consumer may fall behind before it reads the disk.
const logCacheBytes = 16 << 20

// Options configures a Host. They may differ from one Start to the next.
type Options struct {
	// Retention is how long a message is kept at least, room permitting, and how
	// long a silent group still holds its messages.
	Retention time.Duration
	// MaxDiskBytes bounds the broker's files. Zero leaves the volume as the bound.
	MaxDiskBytes int64
	// ConsumerTimeout is how long a named consumer may be silent before its messages go to
	// others. Zero means DefaultConsumerTimeout.
	ConsumerTimeout time.Duration
	// Group places the server in its group. Start fills in the seed and the log's sizes.
	Group    replica.Config
	Observer Observer

	// stepped starts no goroutine, for a simulation that takes each step itself.
	stepped bool
}

// Observer is told, one call at a time, who serves the group's clients.
type Observer interface {
	// Lead says that this member does. The Broker may be used until the next Follow returns.
	Lead(*Broker)
	// Follow says that another member does, or with ID 0 that none is known to.
	Follow(leader peer.Member)
}

// shared is what outlives each Broker.
type shared struct {
	env     env.Env
	opts    Options
	metrics *metrics
	room    *room
	flows   *flowMeter
}

// Host is a server's part in a broker group. Any goroutine may call its methods.
type Host struct {
	shared
	seat *replica.Seat
	// current is nil while the state is being replaced, and until there is a group.
	current atomic.Pointer[Broker]
	changed signal

	announcing sync.Mutex
	announced  role

	failed  chan error
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start recovers the broker in dir, or starts one; the caller has locked dir. A lone
// server has been announced as leading when it returns.
func Start(e env.Env, dir string, opts Options) (h *Host, err error) {
	opts.ConsumerTimeout = cmp.Or(opts.ConsumerTimeout, DefaultConsumerTimeout)
	h = &Host{shared: shared{env: e, opts: opts, metrics: newMetrics(e.Metrics), flows: new(flowMeter)}, changed: newSignal(), failed: make(chan error, 1)}
	if h.room, err = newRoom(e, dir, opts.MaxDiskBytes); err != nil {
		return nil, err
	}
	if !opts.stepped {
		opts.Group.Log = wal.Options{SegmentBytes: h.room.segmentBytes, CacheBytes: logCacheBytes, Synced: h.metrics.syncSeconds.Observe}
		_, _ = rand.Read(opts.Group.Seed[:]) // it never fails
	}
	if h.seat, err = replica.Open(e, dir, opts.Group, opener{h}); err != nil {
		return nil, err
	}
	h.metrics.watch(e.Metrics, h)
	h.announce()
	var ctx context.Context
	if ctx, h.stop = context.WithCancel(context.Background()); !opts.stepped {
		h.running.Go(func() { h.run(ctx) })
		h.running.Go(func() { h.announceUntil(ctx) })
	}
	return h, nil
}

// opener is a Host as the replica sees it.
type opener struct{ *Host }

func (o opener) Open(seat *replica.Seat, dir string, log *wal.Log) (replica.Machine, error) {
	b, err := openBroker(&o.shared, seat, dir, log)
	if err != nil {
		return nil, err
	}
	return &committer{Broker: b, host: o.Host}, nil
}

func (o opener) Verify(dir string) (replica.Applied, error) { return store.Verify(o.env, dir) }

func (h *Host) run(ctx context.Context) {
	if err := h.seat.Run(ctx); err != nil {
		h.failed <- fmt.Errorf("the broker has stopped: %w", err)
	}
}

// role is what an Observer is told: a broker that leads in a term, or a leader to follow.
type role struct {
	broker *Broker
	term   uint64
	leader peer.Member
}

func roleOf(b *Broker, view *peer.Info) role {
	switch {
	case view.Serving && !view.Yielding:
		return role{broker: b, term: view.Term}
	case view.Role == peer.Follower && !view.Removed:
		return role{leader: view.Leader}
	}
	return role{}
}

func (h *Host) announceUntil(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.changed:
			h.announce()
		}
	}
}

func (h *Host) announce() {
	h.announcing.Lock()
	defer h.announcing.Unlock()
	var now role
	if b := h.current.Load(); b != nil {
		now = roleOf(b, b.view.Load())
	}
	if now == h.announced {
		return
	}
	if now.broker == nil || h.announced.broker != nil {
		h.opts.Observer.Follow(now.leader)
	}
	switch h.announced = now; {
	case now.broker != nil:
		h.opts.Observer.Lead(now.broker)
		if len(now.broker.view.Load().Members) > 1 {
			h.env.Log.Info("Leading the group", "term", now.term)
		}
	case now.leader.ID != 0:
		h.env.Log.Info("Following", "leader", now.leader.Name)
	}
}

// Seat returns what the group's other members talk to.
func (h *Host) Seat() *replica.Seat { return h.seat }

// Failed delivers the disk error that has stopped the broker, if one does.
func (h *Host) Failed() <-chan error { return h.failed }

// HandOver returns once this member no longer leads, and at once if no other voter is running.
func (h *Host) HandOver(ctx context.Context) (err error) {
	for led := false; ; led = true {
		view := h.seat.Status()
		if view.Role != peer.Leader && (!led || view.Leader.ID != 0) || view.Role == peer.Leader && !hasSuccessor(view) {
			return nil
		}
		if view.Role == peer.Leader {
			err = h.seat.HandOver(ctx, "")
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("handing over the lead: %w", errors.Join(ctx.Err(), err))
		case <-h.env.Clock.After(replica.TickInterval / 10):
		}
	}
}

func hasSuccessor(view *peer.Info) bool {
	for _, p := range view.Progress {
		if p.Active && !p.Learner && p.ID != view.Self.ID {
			return true
		}
	}
	// A new leader has yet to hear from anybody.
	return len(view.Progress) == 0 && len(view.Members.Voters()) > 1
}

// Drain refuses new work, and returns when every send and pull under way has been answered.
func (h *Host) Drain() {
	if b := h.current.Load(); b != nil {
		b.drain()
	}
}

// Close drains the broker, saves a checkpoint and closes the files. No other call may follow.
func (h *Host) Close() error {
	h.Drain()
	h.stop()
	h.running.Wait()
	return h.seat.Close()
}

// Status describes a member.
type Status struct {
	*peer.Info
	store.Totals
	UsedBytes, FreeBytes int64
	// Refusing is true while sends to any topic are refused for lack of room.
	Refusing bool
	// ClusterState is empty while the member has no state to read it from.
	ClusterState string
}

// Status never waits for the disk.
func (h *Host) Status() Status {
	status := Status{Info: h.seat.Status(), UsedBytes: h.room.used.Load(), FreeBytes: h.room.free.Load()}
	if b := h.current.Load(); b != nil {
		status.Totals, status.Refusing = b.store.Totals(), h.room.refusing()
		status.ClusterState = b.store.ClusterState().String()
	}
	return status
}

// ComfortBytes is how much of the volume others should leave free. With less, the
// broker deletes consumed messages early.
func (h *Host) ComfortBytes() int64 { return h.room.shortBytes + h.room.segmentBytes }

// Filling warns of a full disk: backlogs take half of it, or little is left. A disk
// that is merely full of consumed messages makes room by itself.
func (h *Host) Filling() (filling bool, largest store.Backlog) {
	found := h.room.crowding.Load()
	return h.room.crowded() || 2*found.heldBytes > h.room.used.Load()+h.room.free.Load(), found.largest
}

// Lag is the most messages that a live group has yet to consume of one topic. It takes time
// in proportion to the number of queues and subscriptions.
func (h *Host) Lag() int64 {
	b := h.current.Load()
	if b == nil {
		return 0
	}
	return b.store.Lag(b.nowMillis() - b.opts.Retention.Milliseconds())
}
