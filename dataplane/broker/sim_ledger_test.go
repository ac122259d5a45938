package broker

import (
	"bytes"
	"context"
	"strconv"

	"github.com/millrace/millrace/dataplane/broker/store"
)

const (
	lostMessage = "a confirmed message is lost"
	simGroup    = "readers"
)

// A group consumes the busy topic, so its segments can go. Nobody consumes the quiet one,
// so its few messages are moved out of them.
var simQueues = []store.QueueName{{Topic: "busy", Queue: 0}, {Topic: "busy", Queue: 1}, {Topic: "quiet", Queue: 0}}

// place is where a message is.
type place struct {
	queue    store.QueueName
	offset   store.Offset
	position store.Position
}

type slot struct {
	queue  store.QueueName
	offset store.Offset
}

// sent is a message that a client has offered. Its id is its index in ledger.sent.
type sent struct {
	size  int
	dueAt int64
}

// ledger plays the clients, and holds what they were told against what every replica has.
type ledger struct {
	*world
	sent []sent
	// confirmed has the zero place for a delayed message.
	confirmed map[int]place
	// seen and slots are all that was ever read from any replica, by id and the other way round.
	seen  map[int]place
	slots map[slot]int
	// proposed and committed are the group's offsets: the furthest asked for, and confirmed.
	proposed, committed map[store.QueueName]store.Offset
	// readTo is how far each opening of a replica has been read.
	readTo map[*Broker]map[store.QueueName]store.Offset
	page   store.Page
}

func newLedger(w *world) *ledger {
	return &ledger{
		world: w, confirmed: map[int]place{}, seen: map[int]place{}, slots: map[slot]int{},
		proposed: map[store.QueueName]store.Offset{}, committed: map[store.QueueName]store.Offset{},
		readTo: map[*Broker]map[store.QueueName]store.Offset{},
	}
}

func (l *ledger) body(id int) []byte { return bytes.Repeat([]byte{byte(id)}, l.sent[id].size) }

// reply is a client waiting on one node. It hears nothing from a machine without power.
type reply struct {
	from      *simNode
	confirmed func(*store.Outcome)
}

func (r *reply) Flush() {}

func (r *reply) Confirm(_ uint64, outcome *store.Outcome) {
	if outcome.Refusal == nil && !r.from.disk.cut() {
		r.confirmed(outcome)
	}
}

// act is one step of the clients, who ignore refusals and never send a message twice.
func (l *ledger) act() {
	n := l.leader()
	if n == nil {
		return
	}
	b, queue := n.broker(), simQueues[l.random.IntN(2)]
	switch kind := l.random.IntN(20); {
	case kind < 10:
		l.send(n, queue, 1+l.random.IntN(3), 0)
	case kind == 10:
		l.send(n, queue, 1, b.nowMillis()+1+l.random.Int64N(3000))
	case kind == 11:
		l.send(n, simQueues[2], 1, 0)
	case kind < 14:
		offset := max(l.proposed[queue], l.readTo[b][queue])
		l.proposed[queue] = offset
		_ = b.Commit(store.Commit{Group: simGroup, Queue: queue, Offset: offset}, &reply{n, func(*store.Outcome) {
			l.committed[queue] = max(l.committed[queue], offset)
		}}, 0)
	case kind == 14:
		before := l.committed[queue]
		_ = b.intake.add(store.Barrier{}, waiter{confirmer: &reply{n, func(*store.Outcome) { l.checkOffset(n, b, queue, before) }}}, maxPendingBytes)
	}
}

func (l *ledger) send(n *simNode, queue store.QueueName, count int, dueAt int64) {
	send := store.Send{Topic: []byte(queue.Topic), Queue: queue.Queue, Create: store.TopicSpec{Queues: 2}, DueAt: dueAt}
	first := len(l.sent)
	for id := first; id < first+count; id++ {
		l.sent = append(l.sent, sent{size: 1 + l.random.IntN(1<<(4+l.random.IntN(9))), dueAt: dueAt})
		send.Messages = append(send.Messages, store.Message{ID: strconv.AppendInt(nil, int64(id), 10), Tags: store.Tags{}.Append([]byte(simTags[id%2])), Body: l.body(id)})
	}
	_ = n.broker().Send(&send, &reply{n, func(outcome *store.Outcome) {
		for i := range count {
			l.confirmed[first+i] = place{}
			if dueAt == 0 {
				l.confirmed[first+i] = place{queue, outcome.Offset + store.Offset(i), outcome.Position + store.Position(i)}
				l.observe(n, first+i, l.confirmed[first+i])
			}
		}
	}}, 0)
}

func (l *ledger) checkOffset(n *simNode, b *Broker, queue store.QueueName, confirmed store.Offset) {
	if s, _ := b.store.Subscription(simGroup, queue); s.Cursor.Offset < confirmed {
		l.failf("a commit is forgotten: %s has the group at %d in %v, and %d was confirmed", n.name, s.Cursor.Offset, queue, confirmed)
	}
}

// observe checks that a message has one place, and a place one message, everywhere and always.
func (l *ledger) observe(n *simNode, id int, at place) {
	if other, taken := l.slots[slot{at.queue, at.offset}]; taken && other != id {
		if _, confirmed := l.confirmed[other]; confirmed {
			l.failf("%s: %s has message %d at %v, where %d was", lostMessage, n.name, id, at, other)
		}
		l.failf("replicas disagree: %s has message %d at %v, where %d was read", n.name, id, at, other)
	}
	if before, ok := l.seen[id]; ok && before != at {
		l.failf("message %d has two places: %v on %s, and %v before", id, at, n.name, before)
	}
	l.seen[id], l.slots[slot{at.queue, at.offset}] = at, id
}

// read reads what is new on a replica, leader or not.
func (l *ledger) read(n *simNode) {
	b := n.broker()
	if l.readTo[b] == nil {
		l.readTo[b] = map[store.QueueName]store.Offset{}
	}
	for _, queue := range simQueues {
		bounds, err := b.Bounds(queue)
		if bounds.Min > l.proposed[queue] {
			l.failf("%s: %s has deleted %v up to %d, and the group has consumed %d", lostMessage, n.name, queue, bounds.Min, l.proposed[queue])
		}
		for from := max(l.readTo[b][queue], bounds.Min); err == nil && from < bounds.Next; from = l.page.Next {
			err = b.store.Read(store.Query{From: queue, Offset: from, MaxMessages: 64, MaxBytes: 1 << 20}, &l.page)
			n.suspect(err)
			for i := range l.page.Messages {
				l.check(n, queue, &l.page.Messages[i])
			}
			l.readTo[b][queue] = l.page.Next
		}
	}
}

func (l *ledger) check(n *simNode, queue store.QueueName, m *store.Stored) {
	id, err := strconv.Atoi(string(m.ID))
	if err != nil || id >= len(l.sent) || !bytes.Equal(m.Body, l.body(id)) {
		l.failf("%s has invented message %q at %v offset %d", n.name, m.ID, queue, m.Offset)
	}
	if m.StoredAt < l.sent[id].dueAt {
		l.failf("message %d was delivered early", id)
	}
	l.observe(n, id, place{queue, m.Offset, m.Position})
}

// finished reports whether every timer has fired, and every replica has applied the same.
func (l *ledger) finished() bool {
	nodes := l.running()
	for _, n := range nodes {
		due, err := n.broker().store.DueTimers(1<<62, 1, new(store.Firing))
		if n.suspect(err); due || n.broker().store.Applied().Point != nodes[0].host.seat.Status().Last {
			return false
		}
	}
	return true
}

// audit reads everything again, from every replica.
func (l *ledger) audit() {
	clear(l.readTo)
	nodes := l.running()
	first, err := nodes[0].host.seat.Digest(context.Background())
	l.must(nodes[0], err)
	for _, n := range nodes {
		n.damaged = false // by now there is no excuse
		l.read(n)
		for id := range l.sent {
			if _, confirmed := l.confirmed[id]; confirmed {
				l.find(n, id)
			}
		}
		for _, queue := range simQueues {
			l.checkOffset(n, n.broker(), queue, l.committed[queue])
		}
		digest, err := n.host.seat.Digest(context.Background())
		if l.must(n, err); digest != first {
			l.failf("the digests differ: %v on %s, and %v on %s", digest, n.name, first, nodes[0].name)
		}
	}
	l.events["messages confirmed"] = len(l.confirmed)
}

// find checks that a confirmed message has been consumed, or is still there under its position.
func (l *ledger) find(n *simNode, id int) {
	at, seen := l.seen[id]
	bounds, _ := n.broker().Bounds(at.queue)
	if !seen || at.offset >= bounds.Next {
		l.failf("%s: %s lacks message %d, at %v", lostMessage, n.name, id, at)
	}
	if at.offset >= bounds.Min && id%8 == 0 {
		_, m, err := n.broker().Lookup(at.position)
		if l.must(n, err); string(m.ID) != strconv.Itoa(id) {
			l.failf("%s has message %s under the position of %d", n.name, m.ID, id)
		}
	}
}
