package store

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/millrace/millrace/dataplane/codec"
)

// MaxConsumers counts named consumers, once for each topic and group.
const MaxConsumers = 500_000

// ErrTooManyConsumers refuses one more.
var ErrTooManyConsumers = fmt.Errorf("the broker has reached its limit of %d consumers", MaxConsumers)

// Sequence numbers the messages that one named consumer is given, from 0 and without gaps.
// A number is never used twice, because the consumer acks by it.
type Sequence int64

// consumer is a member of a group that has a name and a pull log.
type consumer struct {
	name   string
	filter Filter
	seenAt int64
	// log has the leases that it holds. The last of them is numbered pulled.
	log     []*lease
	pulled  Sequence
	unsaved bool
	// heardAt is when this process last heard from it, which is not replicated.
	heardAt atomic.Int64
}

func (c *consumer) acked() Sequence { return c.pulled - Sequence(len(c.log)) }

// unreceived returns the end of the log that a consumer whose latest message was last has not seen.
func (c *consumer) unreceived(last Sequence) []*lease {
	return c.log[min(max(last, c.acked()), c.pulled)-c.acked():]
}

// seeConsumer returns the named consumer, made if need be, and marks it as seen.
func (s *Store) seeConsumer(b *book, name string, stamp int64) (*consumer, error) {
	c := b.consumers[name]
	if c == nil {
		if s.consumerCount >= MaxConsumers {
			return nil, ErrTooManyConsumers
		}
		c = &consumer{name: name, pulled: -1}
		b.consumers[name] = c
		s.consumerCount++
	}
	c.seenAt = max(c.seenAt, stamp)
	c.heardAt.Store(stamp)
	s.touchConsumer(b, c)
	return c, nil
}

// takeBack frees the first count leases of a pull log for any consumer. Their numbers stay used.
func (s *Store) takeBack(b *book, c *consumer, count int) {
	for _, l := range c.cut(count) {
		l.holder, l.sequence = nil, 0
		b.loose.add(l)
		s.touchLease(b, l)
	}
	s.touchConsumer(b, c)
}

func (c *consumer) cut(count int) []*lease {
	cut := c.log[:count]
	if c.log = c.log[count:]; len(c.log) == 0 {
		c.log = nil
	}
	return cut
}

// AckRange confirms a named consumer's messages from First to Last. Any before First that it
// has not acked go to the group again. A range that names nothing only shows that it is alive.
type AckRange struct {
	Topic, Group, Consumer string
	First, Last            Sequence
}

func (AckRange) kind() recordKind { return kindAckRange }

func (a AckRange) encode(w codec.Writer) codec.Writer {
	return w.Text(a.Topic).Text(a.Group).Text(a.Consumer).Int(int64(a.First)).Int(int64(a.Last))
}

func decodeAckRange(r *codec.Reader) AckRange {
	return AckRange{Topic: r.Text(), Group: r.Text(), Consumer: r.Text(), First: Sequence(r.Int()), Last: Sequence(r.Int())}
}

func (s *Store) applyAckRange(a AckRange, in applying) {
	b := s.seeBook(a.Topic, a.Group, in.stamp)
	if b == nil {
		return
	}
	// A refusal would be sent again for ever, and a consumer that is not known holds nothing.
	c, err := s.seeConsumer(b, a.Consumer, in.stamp)
	if err != nil {
		return
	}
	if i := b.laneOf(c.filter); i >= 0 {
		b.lanes[i].seenAt = max(b.lanes[i].seenAt, in.stamp)
	}
	last := min(a.Last, c.pulled)
	if a.First < 0 || a.First > last || last <= c.acked() {
		return
	}
	if skipped := a.First - c.acked() - 1; skipped > 0 {
		s.takeBack(b, c, int(skipped))
		in.effects.free(b)
	}
	s.ack(b, c.cut(int(last-c.acked())), in)
}

// Evict takes back all that a silent consumer holds, unless it has been given more meanwhile.
type Evict struct {
	Topic, Group, Consumer string
	pulled                 Sequence
}

func (Evict) kind() recordKind { return kindEvict }

func (e Evict) encode(w codec.Writer) codec.Writer {
	return w.Text(e.Topic).Text(e.Group).Text(e.Consumer).Int(int64(e.pulled))
}

func decodeEvict(r *codec.Reader) Evict {
	return Evict{Topic: r.Text(), Group: r.Text(), Consumer: r.Text(), pulled: Sequence(r.Int())}
}

func (s *Store) applyEvict(e Evict, in applying) {
	if b, c := s.consumer(e.Topic, e.Group, e.Consumer); c != nil && c.pulled == e.pulled {
		s.takeBack(b, c, len(c.log))
		in.effects.free(b)
	}
}

func (s *Store) consumer(topic, group, name string) (*book, *consumer) {
	if b := s.book(topic, group); b != nil {
		return b, b.consumers[name]
	}
	return nil, nil
}

// Hear notes that a consumer is alive, and returns when the log last said so, or 0.
func (s *Store) Hear(topic, group, name string, nowMillis int64) (seenAt int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, c := s.consumer(topic, group, name)
	if c == nil {
		return 0
	}
	c.heardAt.Store(nowMillis)
	return c.seenAt
}

// Silent lists the consumers that hold messages and have not been heard since a time.
func (s *Store) Silent(sinceMillis int64) (silent []Evict) {
	s.mu.RLock()
	for b := range s.books {
		for _, c := range b.consumers {
			if len(c.log) > 0 && c.heardAt.Load() < sinceMillis {
				silent = append(silent, Evict{Topic: b.sub.Topic, Group: b.sub.Group, Consumer: c.name, pulled: c.pulled})
			}
		}
	}
	s.mu.RUnlock()
	slices.SortFunc(silent, func(a, b Evict) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Consumer, b.Consumer))
	})
	return silent
}

// Consumer describes a named consumer.
type Consumer struct {
	Name string
	// HeardAt is in Unix milliseconds.
	HeardAt int64
	Unacked int
}

// Consumers lists a group's named consumers of a topic, by name.
func (s *Store) Consumers(topic, group string) (consumers []Consumer) {
	s.mu.RLock()
	if b := s.book(topic, group); b != nil {
		for _, c := range b.consumers {
			consumers = append(consumers, Consumer{Name: c.name, HeardAt: max(c.heardAt.Load(), c.seenAt), Unacked: len(c.log)})
		}
	}
	s.mu.RUnlock()
	slices.SortFunc(consumers, func(a, b Consumer) int { return cmp.Compare(a.Name, b.Name) })
	return consumers
}

// departed returns the consumers and lanes of a book that have not been seen since a time.
// The last lane stays, since only it knows what has been acked beyond the cursor.
func (b *book) departed(sinceMillis int64) (consumers []*consumer, lanes []*lane) {
	for _, c := range b.consumers {
		if c.seenAt < sinceMillis && len(c.log) == 0 {
			consumers = append(consumers, c)
		}
	}
	for _, l := range b.lanes {
		if l.seenAt < sinceMillis {
			lanes = append(lanes, l)
		}
	}
	if len(lanes) == len(b.lanes) {
		lanes = nil
	}
	return consumers, lanes
}

func (s *Store) anyDeparted(sinceMillis int64) bool {
	for b := range s.books {
		if consumers, lanes := b.departed(sinceMillis); len(consumers)+len(lanes) > 0 {
			return true
		}
	}
	return false
}

func (s *Store) forgetDeparted(sinceMillis int64) {
	for b := range s.books {
		consumers, lanes := b.departed(sinceMillis)
		for _, c := range consumers {
			delete(b.consumers, c.name)
			s.consumerCount--
			s.unsaved.delete(b.consumerKey(c.name))
		}
		if len(lanes) == 0 {
			continue
		}
		b.setLanes(slices.DeleteFunc(slices.Clone(b.lanes), func(l *lane) bool { return slices.Contains(lanes, l) }))
		for queue := range b.queues {
			s.advance(b, queue)
		}
		s.unsaved.subscriptions[b.sub] = struct{}{}
	}
}
