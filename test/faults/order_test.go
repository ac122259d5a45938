package faults

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/internal/server"
)

// A turnstile watches the ordered consumers of one group.
type turnstile struct {
	t *testing.T

	mu sync.Mutex
	// inside is the consumer that is handling a message of a queue, and next the first offset that nobody has handled.
	inside map[int]string
	next   map[int]int64
}

func (ts *turnstile) listener(consumer string) rmq.Listener {
	return func(d rmq.Delivery) bool {
		queue := d.Receipt.Queue
		ts.mu.Lock()
		assert.Empty(ts.t, ts.inside[queue], "%s has got queue %d as well", consumer, queue)
		assert.LessOrEqual(ts.t, d.Receipt.Offset, ts.next[queue], "%s has skipped part of queue %d", consumer, queue)
		ts.inside[queue] = consumer
		ts.mu.Unlock()
		time.Sleep(50 * time.Millisecond)
		ts.mu.Lock()
		defer ts.mu.Unlock()
		ts.inside[queue], ts.next[queue] = "", max(ts.next[queue], d.Receipt.Offset+1)
		return true
	}
}

func (ts *turnstile) begun() int {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return len(ts.next)
}

// passed returns an error until each of the sends has been handled.
func (ts *turnstile) passed(sends []send) error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, s := range sends {
		if next := ts.next[s.receipt.Queue]; next <= s.receipt.Offset {
			return fmt.Errorf("queue %d is handled up to %d, and has offset %d", s.receipt.Queue, next, s.receipt.Offset)
		}
	}
	return nil
}

// ask uses a new connection to the group's address.
func (g *group) ask(question func(*remoting.Conn) error) error {
	conn, err := remoting.Dial(g.host + server.BrokerPort)
	if err != nil {
		return err
	}
	defer conn.Close()
	return question(conn)
}

// awaitConsumed waits until a consumer group has committed the end of every queue of a topic.
func (g *group) awaitConsumed(consumers, topic string) {
	g.t.Helper()
	eventually(g.t, func() error {
		route, err := remoting.LookUp(g.nameServer(), topic)
		return errors.Join(err, g.ask(func(conn *remoting.Conn) error {
			for queue := range route.Queues {
				end, endErr := conn.MaxOffset(topic, queue)
				if offset, err := conn.CommittedOffset(consumers, topic, queue); err != nil || endErr != nil || offset != end {
					return errors.Join(fmt.Errorf("%s is at %d of %d in queue %d", consumers, offset, end, queue), err, endErr)
				}
			}
			return nil
		}))
	})
}

func TestAnOrderedQueueHasOneConsumerAcrossFailover(t *testing.T) {
	t.Parallel()
	const topic = "steps"
	clients, g := allClients(t), startGroup(t, smallDisk)
	tr := newTraffic(g, topic)
	tr.produce(rmq.ProducerOptions{OwnTimeout: true}, goClient)
	route, err := remoting.LookUp(g.nameServer(), topic)
	require.NoError(t, err)

	turnstiles, firsts := map[string]*turnstile{}, map[string]func(){}
	consume := func(c client, name string) (closeOnce func()) {
		consumer, err := c.Consumer(rmq.ConsumerOptions{NameServer: g.nameServer(), Group: c.name, Topic: topic, Ordered: true}, turnstiles[c.name].listener(name))
		require.NoError(t, err)
		closeOnce = sync.OnceFunc(func() { assert.NoError(t, consumer.Close()) })
		t.Cleanup(closeOnce)
		return closeOnce
	}
	for _, c := range clients {
		turnstiles[c.name] = &turnstile{t: t, inside: map[int]string{}, next: map[int]int64{}}
		firsts[c.name] = consume(c, "the first")
	}
	for group, ts := range turnstiles {
		eventually(t, func() error {
			if begun := ts.begun(); begun < route.Queues {
				return fmt.Errorf("%s has begun %d queues", group, begun)
			}
			return nil
		})
	}

	// A rival asks each new leader for the locks as soon as it answers, before their holders have renewed them.
	for range 2 {
		heal := kill.inject(g, g.pick(leader, 0))
		for _, c := range clients {
			eventually(t, func() error {
				return g.ask(func(conn *remoting.Conn) error {
					held, err := conn.Lock(c.name, "rival", topic, route)
					require.Zero(t, held, "queues of %s that a rival has locked", c.name)
					return err
				})
			})
		}
		heal()
	}

	// The Go client does not say that it leaves, so after a failover its successor would wait for 35 s.
	javas := clients[1:]
	for _, c := range javas {
		if c.name == java4.name { // which may keep a queue that it gives up locked for 20 s
			firsts[c.name]()
		}
		consume(c, "the second")
	}
	time.Sleep(2 * time.Second)
	firsts[java5.name]()
	tr.awaitFlowing()
	tr.stop()
	for _, c := range javas {
		eventually(t, func() error { return turnstiles[c.name].passed(tr.where(send.confirmed)) })
	}
}
