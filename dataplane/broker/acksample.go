package broker

import (
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
)

const (
	// maxAckPoints of an edge's acks are timed, in each TakeFlows, and about maxAckReads of all.
	maxAckPoints = 96
	maxAckReads  = 4096
	// thinBy shares no factor with the sizes of clients' batches, so a sample does not keep to one place in them.
	thinBy = 3
)

// ackSample holds evenly spaced acks. When a message was stored is on disk, and is read later.
type ackSample struct {
	points []ackPoint
	// gap is how many acks lie between two points, and skip how many before the next.
	gap, skip store.Offset
}

type ackPoint struct {
	queue   store.QueueName
	offset  store.Offset
	ackedAt int64
}

func (s *ackSample) add(run store.Acked, nowMillis int64) {
	next := run.From + s.skip
	for ; next < run.To; next += s.gap + 1 {
		if len(s.points) == maxAckPoints {
			for i := range maxAckPoints / thinBy {
				s.points[i] = s.points[i*thinBy]
			}
			s.points, s.gap = s.points[:maxAckPoints/thinBy], (s.gap+1)*thinBy-1
		}
		s.points = append(s.points, ackPoint{store.QueueName{Topic: run.Topic, Queue: run.Queue}, next, nowMillis})
	}
	s.skip = next - run.To
}

// timeAcks reads up to reads of the sample's points, and lets each stand for a like share of the acks.
func (h *Host) timeAcks(c *Consuming, reads int) {
	points := c.sample.points
	reads = min(reads, len(points))
	var took []time.Duration
	for i := range reads {
		p := points[i*len(points)/reads]
		if storedAt := h.storedAt(p); storedAt != 0 {
			took = append(took, time.Duration(max(p.ackedAt-storedAt, 0))*time.Millisecond)
		}
	}
	left := c.Acked
	for i, d := range took {
		share := left / int64(len(took)-i)
		c.add(d, share)
		left -= share
	}
	c.sample = ackSample{}
}

// storedAt returns 0 for a message that has gone.
func (h *Host) storedAt(p ackPoint) (millis int64) {
	// A Broker is closed only after that has been announced.
	h.announcing.Lock()
	defer h.announcing.Unlock()
	if b := h.current.Load(); b != nil {
		millis, _ = b.store.StoredAt(p.queue, p.offset) // damage is for a pull or the scrub to report
	}
	return millis
}
