package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

const quickChecks = "broker: {maxDisk: 64MiB, transactionCheck: {after: 1s, interval: 3s}}\nmonitor: {enabled: false}\n"

// A bank is the database behind a producer's local transactions, and the audit of what was published.
type bank struct {
	mu       sync.Mutex
	payments map[string]*payment
	// paid counts confirmed sends, by client.
	paid map[string]int
}

type payment struct {
	// outcome is Unknown until the local transaction has run, or its send has failed.
	outcome rmq.Decision
	// silent is set if the producer tells the outcome only when it is asked.
	silent, asked bool
	// places are the queues and offsets at which it has been seen.
	places map[string]bool
}

func (b *bank) update(key string, change func(*payment)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.payments[key] == nil {
		b.payments[key] = &payment{outcome: rmq.Unknown, places: map[string]bool{}}
	}
	change(b.payments[key])
}

// decide goes by the message's flag through the four kinds of transaction.
func (b *bank) decide(m rmq.Message, asked bool) (decision rmq.Decision) {
	b.update(m.Keys[0], func(p *payment) {
		if p.asked = p.asked || asked; !asked {
			p.outcome, p.silent = []rmq.Decision{rmq.Commit, rmq.Rollback}[m.Flag%2], m.Flag%4 >= 2
		}
		if decision = p.outcome; p.silent && !asked {
			decision = rmq.Unknown
		}
	})
	return decision
}

func (b *bank) pay(ctx context.Context, producer rmq.Sender, topic, client string, payer int) {
	for n := int32(0); ctx.Err() == nil; n++ {
		key := fmt.Sprint(client, "-", payer, "-", n)
		if _, err := producer.Send(rmq.Sync, rmq.Message{Topic: topic, Keys: []string{key}, Flag: n, Body: []byte(key)}); err != nil {
			b.update(key, func(p *payment) { p.outcome = rmq.Rollback })
		} else {
			b.update(key, func(*payment) { b.paid[client]++ })
		}
		time.Sleep(30 * time.Millisecond)
	}
}

func (b *bank) count() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.payments)
}

// awaitMore waits for each client, since the leader learns from its sends whom to ask.
func (b *bank) awaitMore(t *testing.T, clients []client) {
	b.mu.Lock()
	clear(b.paid)
	b.mu.Unlock()
	eventually(t, func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, c := range clients {
			if b.paid[c.name] < 40 {
				return fmt.Errorf("%s has had %d more transactions confirmed", c.name, b.paid[c.name])
			}
		}
		return nil
	})
}

func (b *bank) audit() (faults error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, p := range b.payments {
		want := 0
		if p.outcome == rmq.Commit {
			want = 1
		}
		if len(p.places) != want {
			faults = errors.Join(faults, fmt.Errorf("%s ended as %s, and is published at %v", key, p.outcome, slices.Sorted(maps.Keys(p.places))))
		}
		if p.silent && !p.asked {
			faults = errors.Join(faults, fmt.Errorf("%s was left undecided, and has not been checked", key))
		}
	}
	return faults
}

func TestTransactionsAcrossFailover(t *testing.T) {
	t.Parallel()
	const topic, payersPerClient = "payments", 3
	clients, g := allClients(t), startGroup(t, quickChecks)
	b := &bank{payments: map[string]*payment{}, paid: map[string]int{}}
	paying, stop := context.WithCancel(t.Context())
	var payers sync.WaitGroup
	defer payers.Wait()
	defer stop()
	for _, c := range clients {
		producer, err := c.TransactionProducer(rmq.ProducerOptions{NameServer: g.nameServer(), Group: "payers-" + c.name, OwnTimeout: true}, b.decide)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, producer.Close()) })
		for i := range payersPerClient {
			payers.Go(func() { b.pay(paying, producer, topic, c.name, i) })
		}
	}
	for range 2 {
		b.awaitMore(t, clients)
		heal := kill.inject(g, g.pick(leader, 0))
		b.awaitMore(t, clients)
		heal()
	}
	stop()
	payers.Wait()

	// Once nothing is undecided, the topic is final.
	last := g.awaitWhole()
	eventually(t, func() error {
		undecided, err := last.API().Metric("millrace_broker_undecided_transactions", nil)
		if undecided > 0 {
			err = fmt.Errorf("%v transactions are undecided", undecided)
		}
		return err
	})
	auditor, err := goClient.Consumer(rmq.ConsumerOptions{NameServer: g.nameServer(), Group: "auditors", Topic: topic}, func(d rmq.Delivery) bool {
		b.update(d.Message.Keys[0], func(p *payment) { p.places[fmt.Sprint(d.Receipt.Queue, "/", d.Receipt.Offset)] = true })
		return true
	})
	require.NoError(t, err)
	defer func() { assert.NoError(t, auditor.Close()) }()
	g.awaitConsumed("auditors", topic)
	require.NoError(t, b.audit())
	t.Logf("%d transactions", b.count())
}
