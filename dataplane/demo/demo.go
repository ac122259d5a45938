// Package demo plays a small made-up shop against a server's real ports, so that every
// page of the console has something to show. Its payments have just begun to fail.
package demo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/dataplane/client"
	"github.com/millrace/millrace/dataplane/config"
)

const (
	day = 24 * time.Hour
	// history reaches back so far from the start, and from the same time yesterday.
	history = 2 * time.Hour
)

// Configure gives a server the shop's alert rule, and lets it take yesterday's trees. It
// refuses one through which the shop would reach other servers.
func Configure(c *config.Config) error {
	switch {
	case len(c.Peers) > 1 || len(c.Broker.Join) > 0 || len(c.Monitor.Shards) > 1 || len(c.Broker.Cutover.NameServers) > 0 || c.Broker.Flows.Monitor != "":
		return errors.New("the demo runs on a server of its own: leave out peers, join, shards, cutover and flows.monitor")
	case !c.Broker.Enabled || !c.Monitor.Enabled:
		return errors.New("the demo needs both the broker and the monitor")
	}
	c.Monitor.Period.MaxLateness = max(c.Monitor.Period.MaxLateness, 2*day)
	c.Broker.Flows.Interval = time.Second
	c.Monitor.Alerts = config.Alerts{Delay: new(time.Second), Interval: 2 * time.Second, Rules: []config.AlertRule{{
		Alert: "PaymentsFailing", Kind: config.ExceptionAlert, Domain: payment,
		Conditions: []config.Condition{{Minutes: 3, Level: config.LevelError, Tests: map[config.AlertTest]float64{config.SumMaxVal: 10}}},
	}}}
	return nil
}

// Options say where the shop's services connect.
type Options struct {
	Messaging client.Config
	// CAT is the host:port that takes trees.
	CAT string
	// History makes up the last hours first, and the same hours of yesterday.
	History bool
}

// Run keeps the shop open until ctx ends.
func Run(ctx context.Context, opts Options) error {
	if err := run(ctx, opts); ctx.Err() == nil {
		return fmt.Errorf("the demo's shop has stopped: %w", err)
	}
	return nil
}

func run(ctx context.Context, opts Options) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", opts.CAT)
	if err != nil {
		return err
	}
	defer conn.Close()
	s := &shop{out: bufio.NewWriter(conn), opened: time.Now(), random: rand.New(rand.NewPCG(1, 2))} //nolint:gosec // The shop has no secrets.

	running, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	orders := make(chan order, 64)
	running.Go(func() error { return runMessaging(ctx, opts.Messaging, orders) })
	running.Go(func() error {
		if opts.History {
			s.replay(s.opened.Add(-history), s.opened)
			s.replay(s.opened.Add(-day-history), s.opened.Add(-day+history/2))
		}
		return s.trade(ctx, orders)
	})
	return running.Wait()
}

// replay serves the customers of a time that has passed.
func (s *shop) replay(from, to time.Time) {
	for at := from; at.Before(to); {
		at, _ = s.serve(at)
	}
}

// trade serves customers as they come.
func (s *shop) trade(ctx context.Context, orders chan<- order) error {
	for at := s.opened; ; {
		next, placed := s.serve(at)
		if err := s.out.Flush(); err != nil {
			return err
		}
		if placed != nil {
			select {
			case orders <- *placed:
			case <-ctx.Done():
			}
		}
		if at = next; !pause(ctx, time.Until(at)) {
			return ctx.Err()
		}
	}
}

// pause reports whether it lasted as long as it should.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
