package monitor

import (
	"context"
	"errors"
	"time"

	"github.com/jonboulle/clockwork"
)

// The log is what makes a tree durable, and a save only bounds the replay after a crash. A save costs as
// much as counting each of its rows 50 times, so it waits saveEvery for each saveStepBytes of counts.
const (
	saveEvery     = 15 * time.Second
	saveStepBytes = 32 << 20
	maxSaveSteps  = 16
)

// expiryStepMillis is how far each round takes expiry on the server's clock alone.
const expiryStepMillis = 10 * minuteMillis

// keep looks after the store until the monitor stops.
func (m *Monitor) keep(ticker clockwork.Ticker) error {
	defer ticker.Stop()
	for steps := int64(0); ; {
		select {
		case <-ticker.Chan():
			if steps++; steps < min(m.analysis.unsaved.bytes.Load()/saveStepBytes+1, maxSaveSteps) {
				continue
			}
		case <-m.hurry:
		case <-m.ctx.Done():
			return nil
		}
		if steps = 0; m.room.starved() {
			continue
		}
		if err := m.keepOnce(); err != nil && !errors.Is(err, context.Canceled) {
			return err
		}
	}
}

func (m *Monitor) keepOnce() error {
	m.keeping.Lock()
	defer m.keeping.Unlock()
	if err := m.checkpoint(m.ctx); err != nil {
		return err
	}
	p, now := m.periods(), m.env.Clock.Now().UnixMilli()
	if err := m.store.foldAll(m.ctx, func(i interval) bool { return p.sealed(i, now) }); err != nil {
		return err
	}
	// A clock that has leapt ahead must not take the reports with it. So expiry follows the
	// trees, whose senders have clocks of their own, and without trees it only creeps up.
	retention := p.retention.Milliseconds()
	m.expiry = min(now-retention, max(m.analysis.horizon()-retention, m.expiry+expiryStepMillis))
	return m.store.expire(m.ctx, p.locate(m.expiry).span.start)
}

// checkpoint makes the counts so far durable, which frees the log behind them.
func (m *Monitor) checkpoint(ctx context.Context) error {
	position, reconfigured, err := m.analysis.save()
	if err != nil || position == m.flushed.get() && !reconfigured {
		return err
	}
	if err := m.store.flush(ctx); err != nil {
		return err
	}
	m.flushed.advance(position)
	return nil
}

// lastCheckpoint only spares the next start a replay, so a slow or full disk goes without.
func (m *Monitor) lastCheckpoint() error {
	if m.room.starved() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), diskPatience)
	defer cancel()
	if err := m.checkpoint(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
