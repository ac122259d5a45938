package client

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	minRetryDelay = 20 * time.Millisecond
	maxRetryDelay = time.Second
)

func (c *cluster) retry(ctx context.Context, attempt func() error) error {
	return c.retryFor(ctx, c.RetryFor, attempt)
}

// retryFor repeats attempt while it fails for a reason that may pass. The limit counts from
// the first failure, so that an attempt that timed out is followed by another.
func (c *cluster) retryFor(ctx context.Context, limit time.Duration, attempt func() error) error {
	err := attempt()
	if !mayPass(err) {
		return err
	}
	deadline := c.Clock.Now().Add(limit)
	for delay := minRetryDelay; c.sleep(ctx, delay); delay = min(2*delay, maxRetryDelay) {
		if err = attempt(); !mayPass(err) || c.Clock.Now().After(deadline) {
			break
		}
	}
	return err
}

// sleep reports whether ctx is still live after d.
func (c *cluster) sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-c.Clock.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// pausedError is a refusal that lasts until an administrator lifts it.
type pausedError struct{ error }

func isPaused(err error) bool {
	_, paused := errors.AsType[pausedError](err)
	return paused
}

func mayPass(err error) bool {
	if err == nil {
		return false
	}
	_, network := errors.AsType[*net.OpError](err)
	// A TLS handshake that is cut short or stalls gives the last two.
	return network || errors.Is(err, remoting.ErrClosed) || errors.Is(err, remoting.ErrTimeout) ||
		isResult(err, remoting.SystemError, remoting.SystemBusy, remoting.GoAway, wire.ServiceNotAvailable, wire.FlowControl, wire.PollingFull) ||
		errors.Is(err, io.EOF) || errors.Is(err, context.DeadlineExceeded)
}

// foundNothing reports whether err is only a poll's way of saying that no message came.
func foundNothing(err error) bool {
	return isResult(err, wire.PullNotFound, wire.PullRetryImmediately, wire.PollingTimeout)
}

func isResult(err error, results ...remoting.Result) bool {
	e, ok := errors.AsType[*remoting.Error](err)
	return ok && slices.Contains(results, e.Result)
}
