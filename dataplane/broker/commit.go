package broker

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// A checkpoint is saved this often, and after this many segments, to keep recovery short. One
// that has many queues to write waits for a segment more for each queuesPerSegment of them.
const (
	checkpointInterval    = 10 * time.Second
	checkpointSegments    = 4
	maxCheckpointSegments = 16
	queuesPerSegment      = 8192
)

// committer is a Broker as the replica sees it: a replica.Machine. An entry is whatever
// arrived while the previous one was being synced.
type committer struct {
	*Broker
	host *Host

	taken    []*proposal
	inFlight []*proposal // in the order of their entries
	effects  store.Effects
	// segment is the one that held the last applied entry, and checkpointed the last that asked for a checkpoint.
	segment, checkpointed uint32
}

func (c *committer) Applied() replica.Applied     { return c.store.Applied() }
func (c *committer) Export(dir string) error      { return c.store.Export(dir) }
func (c *committer) Digest() (peer.Digest, error) { return c.store.Digest() }

func (c *committer) Start() {
	if !c.opts.stepped {
		c.start()
	}
	c.host.current.Store(c.Broker)
	c.host.changed.raise()
}

func (c *committer) Propose(log replica.Proposer) {
	c.taken = c.intake.take(c.taken[:0])
	for _, p := range c.taken {
		var err error
		p.proposedAt = c.env.Clock.Now()
		switch p.entry, err = log.Propose(p.batch.Seal(p.proposedAt.UnixMilli())); {
		case err == nil:
			c.inFlight = append(c.inFlight, p)
		case errors.Is(err, syscall.ENOSPC):
			c.refuse(p, c.room.ranOut())
		default:
			c.refuse(p, err)
		}
	}
	clear(c.taken)
}

func (c *committer) Apply(entry replica.Entry) error {
	if err := c.store.Apply(entry, &c.effects); err != nil {
		return err
	}
	if len(c.inFlight) > 0 && c.inFlight[0].entry == entry.Point {
		p := c.inFlight[0]
		c.inFlight = slices.Delete(c.inFlight, 0, 1)
		now := c.env.Clock.Now()
		c.metrics.commitSeconds.Observe(now.Sub(p.proposedAt).Seconds())
		c.flows.sent(&p.sends, c.effects.Outcomes, now.Sub(p.proposedAt))
		c.flows.acked(c.effects.Acked, now)
		c.metrics.countOutcomes(c.effects.Outcomes)
		c.answer(p, c.effects.Outcomes)
	}
	c.actors.wake(&c.effects)
	if segment := entry.Record.Segment(); segment != c.segment {
		c.segment = segment
		c.room.changed.raise()
		if int(segment-c.checkpointed) >= min(checkpointSegments+c.store.UnsavedQueues()/queuesPerSegment, maxCheckpointSegments) {
			c.checkpointed = segment
			c.checkpointDue.raise()
		}
	}
	return nil
}

func (c *committer) Observe(view *peer.Info) {
	before := c.view.Load()
	if before.Serving != view.Serving || before.Term != view.Term {
		// What was meant for one term is never proposed in another.
		c.abandon(replica.ErrNotLeader)
		c.restartTraffic()
		c.intake.setLeading(view.Serving)
	}
	c.view.Store(view)
	if roleOf(c.Broker, before) != roleOf(c.Broker, view) {
		c.host.changed.raise()
	}
}

func (c *committer) Fail(cause error) { c.abandon(fmt.Errorf("the broker has stopped: %w", cause)) }

// abandon refuses all that is under way. Another leader may yet commit some of it, so a
// sender that tries again may store its message twice.
func (c *committer) abandon(cause error) {
	c.intake.setLeading(false)
	abandoned := c.intake.take(c.inFlight)
	c.inFlight = nil
	for _, p := range abandoned {
		c.refuse(p, cause)
	}
}

func (c *committer) Close() error {
	c.stopChores()
	c.intake.close()
	c.abandon(ErrStopping)
	c.host.current.Store(nil)
	c.host.announce()
	c.actors.stop()
	c.chores.Wait()
	return errors.Join(c.checkpoint(), c.store.Close())
}

func (c *committer) refuse(p *proposal, cause error) {
	outcomes := slices.Repeat([]store.Outcome{{Refusal: cause}}, len(p.waiters))
	c.metrics.countOutcomes(outcomes)
	c.flows.sent(&p.sends, outcomes, 0)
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
