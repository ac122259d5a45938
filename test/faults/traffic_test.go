package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/test/internal/rmq"
)

const (
	maxInFlight = 256
	// Bodies stay under the size at which clients compress them, so they can be found on a disk.
	minBodyBytes, maxBodyBytes = 64, 2048
)

// sendInterval is how often a producer begins a send. It does not wait for earlier ones, since a
// call that was under way when its connection broke may run to its timeout.
func sendInterval() time.Duration {
	if *timed {
		return 20 * time.Millisecond
	}
	return 100 * time.Millisecond // Many scenarios share the machine.
}

// traffic is the producers and consumers of one topic. Only its test's goroutine may use it.
type traffic struct {
	*ledger
	t *testing.T
	// nameServer is given to each new client.
	nameServer string
	producers  []string
	live       []*inbox
	readers    int

	sending context.Context
	cancel  context.CancelFunc
	senders sync.WaitGroup
}

func newTraffic(g *group, topic string) *traffic {
	tr := &traffic{ledger: newLedger(topic), t: g.t, nameServer: g.nameServer()}
	tr.sending, tr.cancel = context.WithCancel(g.t.Context())
	g.t.Cleanup(func() { assert.NoError(g.t, tr.firstFault()) })
	return tr
}

// startTraffic has each of the clients send, and consume in a group of its own.
func startTraffic(g *group, options rmq.ProducerOptions, clients ...client) *traffic {
	g.t.Helper()
	tr := newTraffic(g, "orders")
	tr.produce(options, clients...)
	for _, c := range clients {
		tr.live = append(tr.live, tr.consume(c, "live-"+c.name, rmq.FromFirst))
	}
	tr.awaitLive()
	return tr
}

func (tr *traffic) newProducer(c client, options rmq.ProducerOptions) rmq.Producer {
	tr.t.Helper()
	options.NameServer = tr.nameServer
	producer, err := c.Producer(options)
	require.NoError(tr.t, err)
	tr.t.Cleanup(func() {
		tr.stop()
		assert.NoError(tr.t, producer.Close())
	})
	return producer
}

// produce starts one more producer of each client, and waits for its first confirmation.
func (tr *traffic) produce(options rmq.ProducerOptions, clients ...client) {
	tr.t.Helper()
	for _, c := range clients {
		name, producer := fmt.Sprint(c.name, "/", len(tr.producers)), tr.newProducer(c, options)
		tr.producers = append(tr.producers, name)
		eventually(tr.t, func() error { return tr.send(name, producer, minBodyBytes) })
		tr.senders.Go(func() {
			var calls errgroup.Group
			calls.SetLimit(maxInFlight)
			for tick := time.Tick(sendInterval()); tr.sending.Err() == nil; <-tick {
				calls.TryGo(func() error { return tr.send(name, producer, minBodyBytes+rand.IntN(maxBodyBytes-minBodyBytes)) })
			}
			_ = calls.Wait() // The ledger has each outcome.
		})
	}
}

// stop ends the sending, and waits for the calls under way.
func (tr *traffic) stop() {
	tr.cancel()
	tr.senders.Wait()
}

func (tr *traffic) consume(c client, group string, from rmq.Start) *inbox {
	tr.t.Helper()
	in := &inbox{group: group, arrivals: map[string][]arrival{}}
	options := rmq.ConsumerOptions{NameServer: tr.nameServer, Group: group, Topic: tr.topic, From: from}
	consumer, err := c.Consumer(options, func(d rmq.Delivery) bool {
		in.add(tr.deliver(d), d)
		return true
	})
	require.NoError(tr.t, err)
	in.close = sync.OnceFunc(func() { assert.NoError(tr.t, consumer.Close()) })
	tr.t.Cleanup(in.close)
	return in
}

// reread starts a fresh group at the beginning.
func (tr *traffic) reread() *inbox {
	tr.t.Helper()
	tr.readers++
	return tr.consume(goClient, fmt.Sprint("fresh-", tr.topic, "-", tr.readers), rmq.FromFirst)
}

// await waits until each inbox has each of the sends.
func (tr *traffic) await(sends []send, inboxes ...*inbox) {
	tr.t.Helper()
	require.NotEmpty(tr.t, sends)
	for _, in := range inboxes {
		eventually(tr.t, func() error {
			require.NoError(tr.t, tr.firstFault())
			return in.has(sends)
		})
	}
}

// awaitLive waits until the live groups have all that has been confirmed so far.
func (tr *traffic) awaitLive() {
	tr.t.Helper()
	tr.await(tr.where(send.confirmed), tr.live...)
}

// awaitEach waits until every producer has had a send confirmed that began from now on, and that keep accepts.
func (tr *traffic) awaitEach(keep func(send) bool) {
	tr.t.Helper()
	now := time.Now()
	eventually(tr.t, func() error {
		sends := tr.where(func(s send) bool { return s.confirmed() && s.began.After(now) && keep(s) })
		for _, name := range tr.producers {
			if !slices.ContainsFunc(sends, func(s send) bool { return s.producer == name }) {
				return fmt.Errorf("producer %s has had no such send confirmed; the latest failure is %w", name, tr.latestFailure())
			}
		}
		return nil
	})
}

// awaitFlowing waits until every producer's new sends are confirmed.
func (tr *traffic) awaitFlowing() {
	tr.t.Helper()
	tr.awaitEach(func(send) bool { return true })
}

func (tr *traffic) failedSince(since time.Time) []send {
	return tr.where(func(s send) bool { return s.err != nil && s.began.After(since) })
}

func (tr *traffic) latestFailure() error {
	if failed := tr.failedSince(time.Time{}); len(failed) > 0 {
		return failed[len(failed)-1].err
	}
	return nil
}

// finish stops the sending, and checks that the live groups and a fresh one, which it
// returns, have every confirmed message. A live group alone might have had one that was then lost.
func (tr *traffic) finish() *inbox {
	tr.t.Helper()
	tr.awaitFlowing()
	tr.stop()
	fresh, confirmed := tr.reread(), tr.where(send.confirmed)
	tr.await(confirmed, fresh)
	tr.awaitLive()
	tr.t.Logf("%d sends were confirmed and found again; %d failed", len(confirmed), len(tr.failedSince(time.Time{})))
	return fresh
}
