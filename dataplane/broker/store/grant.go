package store

import (
	"math"

	"github.com/millrace/millrace/dataplane/codec"
)

// Want is a consumer's request for messages by lease.
type Want struct {
	Topic, Group string
	Filter       Filter
	// Start and Broadcast are as in Subscribe.
	Start     Start
	Broadcast bool
	// MaxBytes gives way to one message.
	MaxMessages, MaxBytes int

	// A named Consumer holds its messages until it acks them or falls silent. Last is the
	// latest that it has received, or -1; it gets any after that again, before new ones.
	Consumer string
	Last     Sequence
	// HoldMillis is how long a consumer without a name has to ack a message.
	HoldMillis int64
}

// Lease is the record that hands out what a Round has chosen. It also subscribes the group.
type Lease struct {
	Want
	version version
	// again are messages whose leases are free, and fresh those that are leased for the first time.
	again, fresh []Place
	// orphans are free leases that only a lane that has been forgotten wanted.
	orphans []Place
	// swept has the lane's new next offset in each queue that it has moved in.
	swept []Place
}

func (*Lease) kind() recordKind { return kindLease }

func (l *Lease) encode(w codec.Writer) codec.Writer {
	w = l.Filter.Encode(w.Text(l.Topic).Text(l.Group)).Uint(uint64(l.Start)).Bool(l.Broadcast).Uint(uint64(l.MaxMessages))
	w = l.version.encode(w.Text(l.Consumer).Int(int64(l.Last)).Int(l.HoldMillis))
	for _, places := range [...][]Place{l.again, l.fresh, l.orphans, l.swept} {
		w = appendPlaces(w, places)
	}
	return w
}

func decodeLease(r *codec.Reader) *Lease {
	return &Lease{
		Want: Want{
			Topic: r.Text(), Group: r.Text(), Filter: DecodeFilter(r), Start: Start(r.Uint()), Broadcast: r.Bool(), MaxMessages: int(r.Uint()),
			Consumer: r.Text(), Last: Sequence(r.Int()), HoldMillis: r.Int(),
		},
		version: decodeVersion(r), again: decodePlaces(r), fresh: decodePlaces(r), orphans: decodePlaces(r), swept: decodePlaces(r),
	}
}

// Grant is what a Lease has handed out.
type Grant struct {
	// First numbers the first message, for a named consumer.
	First    Sequence
	LeasedAt int64
	leases   []granted
	resent   bool
}

type granted struct {
	Place
	failures int32
}

func (g *Grant) add(l *lease) { g.leases = append(g.leases, granted{l.Place, l.failures}) }

// maxSequence leaves room to count on from whatever a consumer claims to have received.
const maxSequence = math.MaxInt64 / 2

func (s *Store) applyLease(l *Lease, in applying) (*Grant, error) {
	sub, err := s.see(Subscribe{Topic: l.Topic, Group: l.Group, Start: l.Start, Broadcast: l.Broadcast}, in.stamp)
	if err != nil {
		return nil, err
	}
	b := s.openBook(sub)
	lane, err := b.seeLane(l.Filter, in.stamp)
	if err != nil {
		return nil, err
	}
	s.dropExpired(b)
	grant := &Grant{LeasedAt: in.stamp, leases: make([]granted, 0, len(l.again)+len(l.fresh))}
	var c *consumer
	if l.Consumer != "" {
		if c, err = s.seeConsumer(b, l.Consumer, in.stamp); err != nil {
			return nil, err
		}
		c.filter = l.Filter
		s.resend(b, c, l, grant)
	}
	if len(grant.leases) == 0 && l.version == b.version {
		s.handOut(b, lane, c, l, grant)
	}
	if len(grant.leases) == 0 {
		return nil, nil //nolint:nilnil // Nothing was there, or the plan was stale.
	}
	return grant, nil
}

func (b *book) seeLane(filter Filter, stamp int64) (*lane, error) {
	i := b.laneOf(filter)
	if i < 0 {
		if i = len(b.lanes); i == MaxLanes {
			return nil, ErrTooManyFilters
		}
		b.setLanes(append(b.lanes, &lane{filter: filter}))
	}
	b.lanes[i].seenAt = max(b.lanes[i].seenAt, stamp)
	return b.lanes[i], nil
}

// dropExpired ends the leases on messages that went while the group was not live.
func (s *Store) dropExpired(b *book) {
	t := s.topics[b.sub.Topic]
	for i := 0; t != nil && i < min(len(b.queues), len(t.queues)); i++ {
		for logged := &b.queues[i].logged; logged.Len() > 0 && logged.first().Offset < t.queues[i].min; {
			s.dropLease(b, logged.first())
		}
	}
}

// resend grants, under their old numbers, the messages that never reached a consumer. It must
// get nothing else first, or its next ack could span them.
func (s *Store) resend(b *book, c *consumer, l *Lease, grant *Grant) {
	if last := min(l.Last, maxSequence); last > c.pulled {
		// It has numbers from a state that is gone, so they do not mean what the log holds.
		s.takeBack(b, c, len(c.log))
		c.pulled = last
	}
	unreceived := c.unreceived(l.Last)
	grant.First, grant.resent = c.pulled+1-Sequence(len(unreceived)), len(unreceived) > 0
	for _, held := range unreceived[:min(len(unreceived), l.MaxMessages)] {
		grant.add(held)
	}
}

func (s *Store) handOut(b *book, lane *lane, c *consumer, record *Lease, grant *Grant) {
	give := func(l *lease) {
		l.leasedAt = grant.LeasedAt
		if c == nil {
			l.freeAt = l.leasedAt + record.HoldMillis
			b.loose.add(l)
		} else {
			c.pulled++
			l.holder, l.sequence, l.freeAt = c, c.pulled, 0
			c.log = append(c.log, l)
		}
		s.touchLease(b, l)
		grant.add(l)
	}
	for _, place := range record.again {
		if l := b.leases.get(place); l != nil && l.holder == nil && l.freeAt <= grant.LeasedAt {
			if b.loose.remove(l); l.freeAt != 0 {
				l.failures++
			}
			give(l)
		}
	}
	for _, place := range record.fresh {
		if b.leases.get(place) == nil {
			l := &lease{Place: place}
			s.addLease(b, l)
			give(l)
		}
	}
	for _, place := range record.orphans {
		if l := b.leases.get(place); l != nil && l.holder == nil {
			s.endLease(b, l)
			s.advance(b, l.Queue)
		}
	}
	for _, swept := range record.swept {
		lane.setNext(swept.Queue, swept.Offset)
		s.advance(b, swept.Queue)
	}
	if len(record.swept) > 0 {
		b.version.sweeps++
	}
}
