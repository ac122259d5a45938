package broker

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/replica"
)

const (
	tickInterval = 100 * time.Millisecond
	// A checkpoint is saved this often, and after this many segments, to keep recovery short.
	checkpointInterval = 10 * time.Second
	checkpointSegments = 4
)

// committer is the commit loop: the one goroutine that writes the log and applies it.
// An entry is whatever arrived while the previous one was being synced.
type committer struct {
	*Broker
	replica       *replica.Replica
	checkpointDue signal

	taken    []*proposal
	inFlight []*proposal // in the order of their indexes
	effects  store.Effects
	// segment is the one that held the last applied entry.
	segment uint32
}

func openCommitter(b *Broker) (c *committer, err error) {
	c = &committer{Broker: b, checkpointDue: newSignal()}
	if c.replica, err = replica.Open(b.env, b.log, b.store.Applied(), c); err != nil {
		return nil, err
	}
	b.raftStatus.Store(new(c.replica.Status()))
	return c, nil
}

func (c *committer) run() {
	if err := c.loop(); err != nil {
		err = fmt.Errorf("the broker has stopped: %w", err)
		c.intake.close(err)
		abandoned, _ := c.intake.take(c.inFlight)
		for _, p := range abandoned {
			c.refuse(p, err)
		}
		c.failed <- err
	}
}

func (c *committer) loop() error {
	ticker := c.env.Clock.NewTicker(tickInterval)
	defer ticker.Stop()
	for lastTick := c.log.End(); ; {
		select {
		case <-c.intake.wake:
		case <-ticker.Chan():
			if c.log.End() == lastTick {
				if err := c.log.Witness(); err != nil {
					return err
				}
			}
			lastTick = c.log.End()
		}
		var closed bool
		c.taken, closed = c.intake.take(c.taken[:0])
		if err := c.commit(c.taken); err != nil || closed {
			return err
		}
	}
}

func (c *committer) commit(proposals []*proposal) error {
	if len(proposals) == 0 {
		return nil
	}
	start := c.env.Clock.Now()
	for _, p := range proposals {
		var err error
		switch p.index, err = c.replica.Propose(p.batch.Seal(start.UnixMilli())); {
		case err == nil:
			c.inFlight = append(c.inFlight, p)
		case errors.Is(err, syscall.ENOSPC):
			c.refuse(p, c.room.ranOut())
		default:
			c.refuse(p, err)
		}
	}
	clear(proposals)
	if err := c.replica.Advance(); err != nil {
		return err
	}
	c.raftStatus.Store(new(c.replica.Status()))
	c.metrics.commitSeconds.Observe(c.env.Clock.Since(start).Seconds())
	return c.log.Err()
}

// Apply implements replica.StateMachine.
func (c *committer) Apply(entry replica.Entry) error {
	if err := c.store.Apply(entry, &c.effects); err != nil {
		return err
	}
	if len(c.inFlight) > 0 && c.inFlight[0].index == entry.Index {
		p := c.inFlight[0]
		c.inFlight = slices.Delete(c.inFlight, 0, 1)
		c.metrics.countOutcomes(c.effects.Outcomes)
		c.answer(p, c.effects.Outcomes)
	}
	c.actors.wake(c.effects.Grown)
	if segment := entry.Record.Segment(); segment != c.segment {
		c.segment = segment
		c.room.changed.raise()
		if segment%checkpointSegments == 0 {
			c.checkpointDue.raise()
		}
	}
	return nil
}

func (c *committer) refuse(p *proposal, cause error) {
	outcomes := slices.Repeat([]store.Outcome{{Refusal: cause}}, len(p.waiters))
	c.metrics.countOutcomes(outcomes)
	c.answer(p, outcomes)
}

// answer confirms every record before it flushes any, so that a connection gets
// all its replies in one write.
func (c *committer) answer(p *proposal, outcomes []store.Outcome) {
	for i, w := range p.waiters {
		if w.confirmer != nil {
			w.confirmer.Confirm(w.ticket, &outcomes[i])
		}
	}
	var flushed Confirmer
	for _, w := range p.waiters {
		if w.confirmer != nil && w.confirmer != flushed {
			flushed = w.confirmer
			flushed.Flush()
		}
	}
	c.intake.recycle(p)
}
