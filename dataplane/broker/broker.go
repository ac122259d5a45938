// Package broker stores messages and hands them to consumers. It knows no protocol.
//
//	Send > intake > commit loop > replica (sync) > store (apply) > Confirmer
//	                                               store > actors > Receiver
//
// Beside the commit loop and the actors, four chores run on timers: checkpoints,
// measuring the disk, retention, and firing delayed messages.
package broker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/wal"
)

// ErrStopping refuses work once Drain or Close has been called.
var ErrStopping = errors.New("the broker is stopping")

// Options configures a Broker. They may differ from one Open to the next.
type Options struct {
	// Retention is how long a message is kept at least, room permitting, and how
	// long a silent group still holds its messages.
	Retention time.Duration
	// MaxDiskBytes bounds the broker's files. Zero leaves the volume as the bound.
	MaxDiskBytes int64
}

// logCacheBytes is how far a consumer may fall behind before it reads the disk.
const logCacheBytes = 16 << 20

// Broker is an open broker. Any goroutine may call its methods.
type Broker struct {
	env     env.Env
	opts    Options
	metrics *metrics

	log       *wal.Log
	store     *store.Store
	room      *room
	intake    *intake
	committer *committer
	actors    *actors

	raftStatus atomic.Pointer[replica.Status]
	failed     chan error

	stopChores context.CancelFunc
	chores     sync.WaitGroup
	commits    sync.WaitGroup
}

// Open recovers the broker in dir, or starts one; the caller has locked dir.
func Open(e env.Env, dir string, opts Options) (_ *Broker, err error) {
	b := &Broker{env: e, opts: opts, metrics: newMetrics(e.Metrics), failed: make(chan error, 1)}
	if b.room, err = newRoom(e, dir, opts.MaxDiskBytes); err != nil {
		return nil, err
	}
	logOptions := wal.Options{SegmentBytes: b.room.segmentBytes, CacheBytes: logCacheBytes}
	if b.log, err = wal.Open(e, e.FS.PathJoin(dir, "log"), logOptions); err != nil {
		return nil, err
	}
	if b.store, err = store.Open(e, e.FS.PathJoin(dir, "checkpoint"), b.log); err != nil {
		return nil, errors.Join(err, b.log.Close())
	}
	b.intake = newIntake()
	b.actors = newActors(e.Clock, b.store, b.metrics)
	if b.committer, err = openCommitter(b); err == nil {
		err = b.measureRoom()
	}
	if err != nil {
		return nil, errors.Join(err, b.store.Close(), b.log.Close())
	}
	b.metrics.watch(e.Metrics, b)
	b.start()
	return b, nil
}

func (b *Broker) start() {
	b.actors.start()
	b.commits.Go(b.committer.run)

	var ctx context.Context
	ctx, b.stopChores = context.WithCancel(context.Background())
	b.repeat(ctx, "save a checkpoint", checkpointInterval, b.committer.checkpointDue, b.checkpoint)
	b.repeat(ctx, "measure the disk", roomInterval, b.room.changed, b.measureRoom)
	b.repeat(ctx, "apply retention", janitorInterval, b.room.becameShort, newJanitor(b).tidy)
	b.repeat(ctx, "fire delayed messages", timerInterval, nil, b.fireTimers)
}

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
			err := chore()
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

// Failed delivers the disk error that has stopped the broker, if one does.
func (b *Broker) Failed() <-chan error { return b.failed }

// Drain refuses new work, and returns when every send and pull under way has been answered.
func (b *Broker) Drain() {
	b.stopChores()
	b.intake.close(ErrStopping)
	b.commits.Wait()
	b.actors.stop()
	b.chores.Wait()
}

// Close drains the broker, saves a checkpoint and closes the files. No other call may follow.
func (b *Broker) Close() error {
	b.Drain()
	return errors.Join(b.checkpoint(), b.store.Close(), b.log.Close())
}

// Status describes a broker.
type Status struct {
	replica.Status
	store.Totals
	UsedBytes, FreeBytes int64
	// Refusing is true while sends to any topic are refused for lack of room.
	Refusing bool
}

// Status never waits for the disk.
func (b *Broker) Status() Status {
	return Status{
		Status:    *b.raftStatus.Load(),
		Totals:    b.store.Totals(),
		UsedBytes: b.room.used.Load(),
		FreeBytes: b.room.free.Load(),
		Refusing:  b.room.refusing(),
	}
}

// ComfortBytes is how much of the volume others should leave free. With less, the
// broker deletes consumed messages early.
func (b *Broker) ComfortBytes() int64 { return b.room.shortBytes + b.room.segmentBytes }

func (b *Broker) nowMillis() int64 { return b.env.Clock.Now().UnixMilli() }
