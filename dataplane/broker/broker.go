// Package broker stores messages and hands them to consumers. It knows no protocol.
//
//	Send > intake > replica (sync on a majority) > store (apply) > Confirmer
//	                                               store > actors > Receiver
//
// A Host is a server's part in a broker group, and hands out a Broker while it leads.
// The commit loop is the goroutine that takes the replica's turns.
// Beside the commit loop and the actors, chores run on timers: checkpoints, measuring
// the disk and the traffic, retention, firing delayed messages, and the roll call of consumers.
package broker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// ErrStopping refuses work once the broker has begun to stop.
var ErrStopping = errors.New("the broker is stopping")

// Deposed reports whether an error means that another member must serve the request.
func Deposed(err error) bool {
	return errors.Is(err, replica.ErrNotLeader) || errors.Is(err, ErrStopping)
}

// Broker is one opening of a member's state. It serves while the member leads, and
// any goroutine may call its methods.
type Broker struct {
	*shared
	seat   *replica.Seat
	log    *wal.Log
	store  *store.Store
	intake *intake
	actors *actors

	// view is the group as of the last turn.
	view           atomic.Pointer[peer.Info]
	traffic        atomic.Pointer[traffic]
	oldestStoredAt atomic.Int64
	census         atomic.Pointer[figures]
	checkpointDue  signal
	stopChores     context.CancelFunc
	chores         sync.WaitGroup
}

func openBroker(with *shared, seat *replica.Seat, dir string, log *wal.Log) (*Broker, error) {
	s, err := store.Open(with.env, dir, log)
	if err != nil {
		return nil, err
	}
	b := &Broker{shared: with, seat: seat, log: log, store: s, intake: newIntake(), checkpointDue: newSignal(), stopChores: func() {}}
	b.actors = newActors(b)
	b.view.Store(&peer.Info{})
	b.restartTraffic()
	return b, nil
}

func (b *Broker) start() {
	if err := b.measureRoom(); err != nil {
		b.env.Log.Error(err, "Could not measure the disk")
	}
	b.actors.start()
	var ctx context.Context
	ctx, b.stopChores = context.WithCancel(context.Background())
	b.repeat(ctx, "save a checkpoint", checkpointInterval, b.checkpointDue, b.checkpoint)
	b.repeat(ctx, "measure the disk", roomInterval, b.room.changed, b.measureRoom)
	b.repeat(ctx, "apply retention", janitorInterval, b.room.becameShort, newJanitor(b).tidy)
	b.repeat(ctx, "forget lapsed locks", lockSweepInterval, nil, b.sweepLocks)
	b.repeat(ctx, "fire delayed messages", timerInterval, nil, b.fireTimers)
	b.repeat(ctx, "delete the delayed messages of deleted topics", janitorInterval, nil, b.sweepTimers)
	b.repeat(ctx, "sample the traffic", tiers[0].step, nil, b.sampleTraffic)
	b.repeat(ctx, "take a census", censusInterval, nil, b.takeCensus)
	roll := &rollCall{Broker: b}
	b.repeat(ctx, "take back silent consumers' messages", roll.interval(), nil, roll.take)
}

// Settle returns once every record submitted so far, and every pull, has been answered.
// Pulls that are waiting for a message get an empty answer.
func (b *Broker) Settle() {
	b.SettleWrites()
	b.actors.release()
}

// SettleWrites is Settle that leaves pulls alone.
func (b *Broker) SettleWrites() {
	b.Flush()
	b.intake.await()
}

// drain refuses all new work, and answers what is under way. Pulls get an error: it makes
// clients pause, whereas after an empty answer their next pull would be cut off.
func (b *Broker) drain() {
	b.intake.close()
	b.actors.refuse()
	b.Settle()
}

func (b *Broker) leading() bool { return b.view.Load().Serving }

// signal wakes one waiter, now or at its next wait.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// repeat runs chore at each interval, and sooner when wake is raised.
func (b *Broker) repeat(ctx context.Context, name string, interval time.Duration, wake signal, chore func() error) {
	ticker := b.env.Clock.NewTicker(interval)
	b.chores.Go(func() {
		defer ticker.Stop()
		for failing := false; ; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.Chan():
			case <-wake:
			}
			err := b.seat.Suspect(chore())
			if errors.Is(err, replica.ErrNotLeader) || errors.Is(err, store.ErrExpired) || errors.Is(err, store.ErrNoTopic) {
				continue // the state has moved on, which the next round will see
			}
			if err != nil && !failing && ctx.Err() == nil {
				b.env.Log.Error(err, "Could not "+name+"; trying again")
			}
			failing = err != nil
		}
	})
}

func (b *Broker) checkpoint() error {
	_, err := b.store.Checkpoint()
	return err
}

func (b *Broker) nowMillis() int64 { return b.env.Clock.Now().UnixMilli() }
