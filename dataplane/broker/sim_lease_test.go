package broker

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
)

const (
	leasedTopic  = "leased"
	leasingGroup = "workers"
	// simSilence is the broker's ConsumerTimeout, and simTimeout how long a client waits for an answer.
	simSilence = 2 * time.Second
	simTimeout = 400 * time.Millisecond

	deliveredAgain = "a message is delivered again after its ack"
)

var simTags = []string{"a", "b"}

// crew plays one group that consumes by lease. Its members have filters that together take every message.
type crew struct {
	*ledger
	members []*simConsumer
	// handled has the messages that a consumer has finished, and ackedAt when an ack made in time was confirmed.
	handled map[int]bool
	ackedAt map[int]int64
	// hidden has each message's latest timed lease, if its consumer has left that alone.
	hidden map[int]hold
	ids    []int
	// calm stops the members from failing.
	calm bool
}

// simConsumer behaves like QMQ's Java client if it has a name, and like a POP consumer if not.
type simConsumer struct {
	*crew
	name   string
	filter store.Filter
	known  bool
	// numbered is the message behind each number that it was ever given.
	numbered map[store.Sequence]int
	// evictedAt is when a leader last gave up on it.
	evictedAt int64

	// What the process remembers. pull is the only one whose answer it still takes.
	last                           store.Sequence
	holds                          []hold
	pull                           *simPull
	nextPull, nextAck, silentUntil time.Time
}

type hold struct {
	id              int
	place           store.Place
	sequence        store.Sequence
	leasedAt, until int64
}

func newCrew(l *ledger) *crew {
	c := &crew{ledger: l, handled: map[int]bool{}, ackedAt: map[int]int64{}, hidden: map[int]hold{}}
	filters := [][]store.Filter{
		{{}, {}, {}},
		{store.AnyTag("a"), store.AnyTag("b"), store.AnyTag("b")},
		{store.AnyTag("a"), store.AnyTag("b", "c"), store.AnyTag("a", "b")},
	}[l.random.IntN(3)]
	for i, filter := range filters {
		m := &simConsumer{crew: c, filter: filter, last: -1, numbered: map[store.Sequence]int{}}
		if l.random.IntN(2) == 0 {
			m.name = fmt.Sprintf("c%d", i)
		}
		c.members = append(c.members, m)
	}
	return c
}

func (c *crew) now() int64 { return c.clock.Now().UnixMilli() }

func (c *crew) act() {
	n := c.leader()
	if n == nil {
		return
	}
	// A message is owed only to the filters that the group has by then.
	if !c.calm && c.random.IntN(4) == 0 && !slices.ContainsFunc(c.members, func(m *simConsumer) bool { return !m.known }) {
		count, dueAt := 1+c.random.IntN(3), int64(0)
		if c.random.IntN(8) == 0 {
			dueAt = c.now() + 1 + c.random.Int64N(3000)
		}
		for i := range count {
			c.ids = append(c.ids, len(c.sent)+i)
		}
		c.send(n, store.QueueName{Topic: leasedTopic, Queue: c.random.IntN(2)}, count, dueAt)
	}
	for _, m := range c.members {
		m.act(n)
	}
}

func (m *simConsumer) act(n *simNode) {
	now := m.clock.Now()
	switch fate := m.random.IntN(300); {
	case now.Before(m.silentUntil):
		return
	case fate == 0 && !m.calm:
		m.note("consumer restarted", m.name)
		m.last, m.holds, m.pull = -1, nil, nil
	case fate == 1 && !m.calm:
		m.silentUntil = now.Add(2 * simSilence)
	case fate < 80 && !now.Before(m.nextPull):
		m.nextPull, m.pull = now.Add(simTimeout), &simPull{simConsumer: m, from: n, holdMillis: 200 + m.random.Int64N(1500)}
		want := store.Want{
			Topic: leasedTopic, Group: leasingGroup, Filter: m.filter, Start: store.StartEarliest, Consumer: m.name, Last: m.last,
			MaxMessages: 1 + m.random.IntN(8), MaxBytes: 4096, HoldMillis: m.pull.holdMillis,
		}
		_ = n.broker().Lease(Lease{Want: want, Receiver: m.pull})
	case fate < 160 && len(m.holds) > 0 && m.name == "":
		m.finishAny(n)
	case fate < 160 && len(m.holds) > 0 && !now.Before(m.nextAck):
		m.finishFirst(n)
	}
}

func (m *simConsumer) finishAny(n *simNode) {
	i := m.random.IntN(len(m.holds))
	h := m.holds[i]
	m.holds = slices.Delete(m.holds, i, i+1)
	switch fate := m.random.IntN(10); {
	case fate == 0 && !m.calm:
	case fate == 1 && !m.calm:
		delete(m.hidden, h.id)
		_ = n.broker().Extend(store.Extend{Topic: leasedTopic, Group: leasingGroup, Place: h.place, LeasedAt: h.leasedAt, HoldMillis: m.random.Int64N(3) * 300}, nil, 0)
	default:
		m.handled[h.id] = true
		_ = n.broker().Ack(store.Acks{{Topic: leasedTopic, Group: leasingGroup, Places: []store.Place{h.place}}}, &reply{n, func(*store.Outcome) {
			if m.now() < h.until {
				m.acked(h.id)
			}
		}}, 0)
	}
}

// finishFirst acks a prefix as one range, across any gap in the numbers, and again until that is confirmed.
func (m *simConsumer) finishFirst(n *simNode) {
	done := slices.Clone(m.holds[:1+m.random.IntN(len(m.holds))])
	first, last := done[0].sequence, done[len(done)-1].sequence
	for _, h := range done {
		m.handled[h.id] = true
	}
	if !m.calm && m.random.IntN(30) == 0 {
		m.note("ack lost", m.name)
		m.holds = m.holds[len(done):]
		return
	}
	m.nextAck = m.clock.Now().Add(simTimeout)
	_ = n.broker().AckRange(store.AckRange{Topic: leasedTopic, Group: leasingGroup, Consumer: m.name, First: first, Last: last}, &reply{n, func(*store.Outcome) {
		m.holds, m.nextAck = slices.DeleteFunc(m.holds, func(h hold) bool { return slices.Contains(done, h) }), time.Time{}
		for _, h := range done {
			if m.evictedAt < h.leasedAt {
				m.acked(h.id)
			}
		}
	}}, 0)
}

func (c *crew) acked(id int) {
	if _, known := c.ackedAt[id]; !known {
		c.ackedAt[id] = c.now()
	}
}

type simPull struct {
	*simConsumer
	from       *simNode
	holdMillis int64
}

func (*simPull) Congested() bool { return false }
func (*simPull) Gone() bool      { return false }

func (p *simPull) Receive(d *store.Delivery, err error) {
	if err != nil || p.from.disk.cut() {
		return
	}
	p.known = true
	arrives := p.pull == p && (p.calm || p.random.IntN(15) > 0)
	for i := range d.Messages {
		h := p.verify(d, i)
		if arrives {
			p.holds, p.last = append(p.holds, h), h.sequence
		}
	}
	if arrives {
		p.nextPull = time.Time{}
	}
}

func (p *simPull) verify(d *store.Delivery, i int) hold {
	m := &d.Messages[i]
	p.check(p.from, store.QueueName{Topic: leasedTopic, Queue: m.Queue}, &m.Stored)
	id, _ := strconv.Atoi(string(m.ID))
	h := hold{id: id, place: m.Place(), sequence: d.First + store.Sequence(i), leasedAt: d.LeasedAt, until: d.LeasedAt + p.holdMillis}
	if at, acked := p.ackedAt[id]; acked && d.LeasedAt > at {
		p.failf("%s: %d", deliveredAgain, id)
	}
	if !p.filter.Matches(&m.Message) {
		p.failf("message %d went to a consumer that does not want it", id)
	}
	// A leader that was paused may deliver an earlier lease later.
	latest := p.hidden[id]
	if latest.leasedAt <= d.LeasedAt && d.LeasedAt < latest.until {
		p.failf("message %d went to a second consumer %d ms before its lease ended", id, latest.until-d.LeasedAt)
	}
	if m.Lapsed {
		p.events["lease ran out"]++
	}
	if p.name == "" {
		if latest.leasedAt <= d.LeasedAt {
			p.hidden[id] = h
		}
		return h
	}
	if before, used := p.numbered[h.sequence]; used && before != id {
		p.failf("%s's number %d means message %d, and meant %d", p.name, h.sequence, id, before)
	} else if used {
		p.events["resent"]++
	}
	p.numbered[h.sequence] = id
	return h
}

// callRoll does the broker's chore, and notes whom it gives up on.
func (c *crew) callRoll(r *rollCall) {
	for _, record := range r.evictions() {
		evict, _ := record.(store.Evict)
		c.members[slices.IndexFunc(c.members, func(m *simConsumer) bool { return m.name == evict.Consumer })].evictedAt = c.now()
		_ = r.note(record)
	}
}

// finish lets the members work, without faults, until every confirmed message has been handled and acked.
func (c *crew) finish() {
	c.calm = true
	var missing int
	defer func() { c.events["messages leased"] = len(c.handled) }()
	for began := c.clock.Now(); len(c.ids) > 0; c.step() {
		c.act()
		missing = slices.IndexFunc(c.ids, func(id int) bool { _, confirmed := c.confirmed[id]; return confirmed && !c.handled[id] })
		switch n := c.leader(); {
		case missing < 0 && n != nil && allAcked(n.broker()):
			return
		case c.clock.Since(began) < simPatience:
		case missing >= 0:
			c.failf("%s: no consumer has handled %d\n%s", lostMessage, c.ids[missing], c.describe())
		default:
			c.failf("the group never gets to the end:\n%s", c.describe())
		}
	}
}

func allAcked(b *Broker) bool {
	for i := range 2 {
		queue := store.QueueName{Topic: leasedTopic, Queue: i}
		bounds, _ := b.Bounds(queue)
		if s, _ := b.store.Subscription(leasingGroup, queue); s.Cursor.Offset != bounds.Next || s.Leases.Unacked > 0 {
			return false
		}
	}
	return true
}
