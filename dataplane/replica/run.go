package replica

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// Run calls Turn, Keep and Scrub until ctx ends, or returns the disk failure that ended them.
func (s *Seat) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.turns(ctx) })
	group.Go(func() error { return s.paced(ctx, func() (time.Duration, error) { return s.Keep(ctx) }) })
	group.Go(func() error { return s.paced(ctx, func() (time.Duration, error) { return s.Scrub(), nil }) })
	err := group.Wait()
	if err != nil {
		s.fail(err)
	}
	return err
}

func (s *Seat) turns(ctx context.Context) (err error) {
	ticker := s.env.Clock.NewTicker(TickInterval)
	defer ticker.Stop()
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-s.wake:
			err = s.Turn(false)
		case <-ticker.Chan():
			err = s.Turn(true)
		}
	}
	return err
}

func (s *Seat) paced(ctx context.Context, step func() (time.Duration, error)) error {
	for ctx.Err() == nil {
		pause, err := step()
		if err != nil {
			return err
		}
		if pause > 0 {
			select {
			case <-ctx.Done():
			case <-s.env.Clock.After(pause):
			}
		}
	}
	return nil
}
