package client

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

// shift is one Run of a Consumer.
//
//	pollers > tray > workers > outboxes
type shift struct {
	*Consumer
	handler Handler
	// batches, if set, stands in for handler.
	batches BatchHandler
	tray    *tray

	// A stop ends these in turn: taking messages, waiting for handlers, and reporting their results.
	intake, work, reporting    context.Context
	stopIntake, stopReporting  context.CancelFunc
	stopWork                   context.CancelCauseFunc
	pollers, workers, couriers sync.WaitGroup

	mu      sync.Mutex
	failure error
}

// lease is a message that the consumer holds.
type lease struct {
	*Delivery
	*grant
	// These are guarded by the tray, and used while the handler runs.
	slot      int
	renewedAt time.Time
	cancel    context.CancelCauseFunc
}

// grant is what the messages of one pop have in common.
type grant struct {
	outbox *outbox
	// token tells these leases from later ones on the same messages.
	token   int64
	takenAt time.Time
}

func newShift(ctx context.Context, c *Consumer, handler Handler) *shift {
	s := &shift{Consumer: c, handler: recovering(handler), tray: &tray{concurrency: c.opts.Concurrency}}
	if hook, inner := c.cluster.Hooks.Handle, s.handler; hook != nil {
		s.handler = recovering(func(ctx context.Context, d *Delivery) error { return hook(ctx, d, inner) })
	}
	s.intake, s.stopIntake = context.WithCancel(ctx)
	s.work, s.stopWork = context.WithCancelCause(context.WithoutCancel(ctx))
	s.reporting, s.stopReporting = context.WithCancel(context.WithoutCancel(ctx))
	return s
}

func (s *shift) run() error {
	defer context.AfterFunc(s.life, s.stopIntake)()
	var keeper sync.WaitGroup
	keeper.Go(s.keepLeases)
	s.followBrokers()

	overdue := s.cluster.Clock.AfterFunc(s.opts.StopTimeout, func() { s.stopWork(ErrStopped) })
	defer overdue.Stop()
	s.giveBack(s.tray.close())
	s.pollers.Wait()
	s.workers.Wait()
	s.stopWork(ErrStopped)
	keeper.Wait()

	unreachable := s.cluster.Clock.AfterFunc(s.cluster.RetryFor, s.stopReporting)
	defer unreachable.Stop()
	s.couriers.Wait()
	s.stopReporting()
	return s.failure
}

// fail stops the shift, which returns the first such error.
func (s *shift) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = cmp.Or(s.failure, err)
	s.stopIntake()
}

// accept takes what a poller has been granted.
func (s *shift) accept(leases []*lease) {
	workers, open := s.tray.add(leases)
	if !open {
		s.giveBack(leases)
	}
	for range workers {
		if s.batches != nil {
			s.workers.Go(s.serveBatches)
		} else {
			s.workers.Go(s.serve)
		}
	}
}

// serve runs handlers until the tray is empty.
func (s *shift) serve() {
	for {
		ctx, cancel := context.WithCancelCause(s.work)
		l := s.tray.begin(s.intake, cancel)
		if l == nil {
			cancel(nil)
			return
		}
		began, d := s.cluster.Clock.Now(), *l.Delivery // a copy, so that the handler cannot misdirect the ack
		err := s.handler(ctx, &d)
		cancel(nil)
		s.tray.finish(s.cluster.Clock.Since(began), l)
		s.conclude(l, err)
	}
}

func (s *shift) conclude(l *lease, err error) {
	if err == nil {
		l.outbox.ack(l)
		return
	}
	panicked, isPanic := errors.AsType[*PanicError](err)
	switch {
	case isPanic && s.opts.Notice != nil:
		s.notice(panicked)
	case isPanic:
		slog.Error("a message handler panicked", "topic", l.Topic, "id", l.ID(), "panic", panicked.Value, "stack", string(panicked.Stack))
	case s.work.Err() != nil || s.intake.Err() != nil && errors.Is(err, ErrStopped): // It was interrupted, which is no fault of the message.
		l.outbox.change(l, 0)
		return
	}
	// A wait of zero would not count as a failure.
	l.outbox.change(l, max(s.backoff(l.Failures+1, err), time.Millisecond))
}

func (s *shift) backoff(failures int, err error) time.Duration {
	if limit := s.opts.MaxAttempts; limit > 0 && failures >= limit {
		return 0 // It is to be a dead letter.
	}
	if postponed, ok := errors.AsType[*postponedError](err); ok {
		return postponed.wait
	}
	return s.opts.Backoff(failures)
}

func (s *shift) giveBack(leases []*lease) {
	for _, l := range leases {
		l.outbox.change(l, 0)
	}
}

// keepLeases renews those of running handlers, and gives back the messages that are stuck behind them.
func (s *shift) keepLeases() {
	renewAfter := s.opts.Lease / 3
	patience := min(renewAfter, maxTrayTime)
	for s.cluster.sleep(s.work, patience/2) {
		now := s.cluster.Clock.Now()
		s.tray.renew(now, renewAfter, func(l *lease) { l.outbox.renew(l) })
		s.giveBack(s.tray.takeIfStale(now.Add(-patience)))
	}
}
