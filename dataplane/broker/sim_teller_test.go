package broker

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
)

// teller plays a transactional producer and two ordered consumers. Its messages go to the quiet
// queue, in which the ledger notices one that is published twice.
type teller struct {
	*ledger
	// verdicts are the local transactions' outcomes, and prepared the positions of confirmed sends, by id.
	verdicts map[int]store.Verdict
	prepared map[int]store.Position
	lockers  [2]locker
}

type locker struct {
	trustsUntil time.Time
	releases    int
}

func newTeller(l *ledger) *teller {
	return &teller{ledger: l, verdicts: map[int]store.Verdict{}, prepared: map[int]store.Position{}}
}

func (t *teller) act() {
	n := t.leader()
	if n == nil {
		return
	}
	switch kind := t.random.IntN(40); {
	case kind == 0:
		t.prepare(n)
	case kind < 3 && len(t.prepared) > 0:
		// Any of the last few, and so some twice.
		ids := slices.Sorted(maps.Keys(t.prepared))
		id := ids[len(ids)-1-t.random.IntN(min(len(ids), 3))]
		t.decide(n, id, t.prepared[id])
	case kind == 3:
		t.checkBack(n)
	case kind < 8:
		t.lock(n, t.random.IntN(len(t.lockers)), kind == 7)
	}
}

func (t *teller) prepare(n *simNode) {
	id := len(t.sent)
	t.sent = append(t.sent, sent{size: 1 + t.random.IntN(256)})
	t.verdicts[id] = []store.Verdict{store.Committed, store.RolledBack}[t.random.IntN(2)]
	send := &store.Send{
		Topic: []byte(simQueues[2].Topic), Create: store.TopicSpec{Queues: 2},
		Messages: []store.Message{{ID: strconv.AppendInt(nil, int64(id), 10), Body: t.body(id)}},
	}
	_ = n.broker().Prepare(send, strconv.Itoa(id), time.Second, &reply{n, func(outcome *store.Outcome) { t.prepared[id] = outcome.Position }}, 0)
}

func (t *teller) decide(n *simNode, id int, position store.Position) {
	_ = n.broker().Decide(position, t.verdicts[id], &reply{n, func(*store.Outcome) { t.events["transaction decided"]++ }}, 0)
}

// checkBack answers for every transaction that is undecided, whether or not its send was confirmed.
func (t *teller) checkBack(n *simNode) (undecided int) {
	due := n.broker().store.DueTransactions(math.MaxInt64, math.MaxInt)
	slices.SortFunc(due, func(a, b store.Transaction) int { return int(a.Position - b.Position) })
	for _, open := range due {
		id, _ := strconv.Atoi(open.Producers)
		t.decide(n, id, open.Position)
	}
	return len(due)
}

// lock has a client trust a lock for as long as RocketMQ's do, or until it sends a release.
func (t *teller) lock(n *simNode, client int, release bool) {
	own, other := &t.lockers[client], &t.lockers[1-client]
	if release {
		*own = locker{releases: own.releases + 1}
	}
	askedAt, releases := t.clock.Now(), own.releases
	lock := store.Lock{Member: store.Member{Group: "ordered", Client: strconv.Itoa(client)}, Queues: simQueues[:1], Release: release}
	_ = n.broker().Lock(lock, func(held []store.QueueName, _ error) {
		if len(held) == 0 || n.disk.cut() || own.releases != releases {
			return
		}
		if t.clock.Now().Before(other.trustsUntil) {
			t.failf("%s has given client %d a queue that the other holds", n.name, client)
		}
		t.events["queue locked"]++
		own.trustsUntil = askedAt.Add(store.LockMillis / 2 * time.Millisecond)
	})
}

// finish decides what is left, and has the ledger look for each committed message whose send was confirmed.
func (t *teller) finish() {
	// A deposed leader may not know of every transaction, so a barrier comes first.
	done := len(t.verdicts) == 0
	for ; !done; t.wait(simTimeout) {
		t.until("a leader is elected", func() bool { return t.leader() != nil })
		n := t.leader()
		b := n.broker()
		t.checkBack(n)
		_ = b.intake.add(store.Barrier{}, waiter{confirmer: &reply{n, func(*store.Outcome) { done = b.store.Undecided() == 0 }}}, maxPendingBytes)
		if t.clock.Since(t.began) > 3*simPatience {
			t.failf("transactions stay undecided:\n%s", t.describe())
		}
	}
	for id := range t.prepared {
		if t.verdicts[id] == store.Committed {
			t.confirmed[id] = place{}
		}
	}
}

func (t *teller) audit() {
	for _, id := range slices.Sorted(maps.Keys(t.verdicts)) {
		if _, published := t.seen[id]; published && t.verdicts[id] == store.RolledBack {
			t.failf("message %d was rolled back, and is published", id)
		}
	}
}
