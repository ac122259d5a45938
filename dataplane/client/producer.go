package client

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// ProducerOptions may all be left zero.
type ProducerOptions struct {
	// Group names the producer to the server. The default is "millrace".
	Group string
	// MaxBufferedBytes bounds the messages that are not yet confirmed. At the
	// limit, sends wait. The default is 16 MiB.
	MaxBufferedBytes int64
}

// Producer sends messages to any topic, and creates one that does not exist. It is
// safe for concurrent use.
//
// Each queue has one batch in flight, so that a retry cannot reorder it. What
// arrives meanwhile goes out as the next batch, and nothing waits for a timer.
type Producer struct {
	cluster  *cluster
	opts     ProducerOptions
	room     *semaphore.Weighted
	idPrefix uint64
	count    atomic.Uint64
	senders  sync.WaitGroup

	mu sync.Mutex
	// lanes has an entry for each sender that runs.
	lanes map[laneKey]*lane
	// avoided counts the reasons to keep away from each broker group.
	avoided map[string]int
	// unheard are the connections that have carried one-way sends since the last Flush, with a topic of theirs.
	unheard    map[*peer]string
	unreported error
	closed     bool
}

type laneKey struct {
	Queue
	how manner
}

// lane is the batches of one sender.
type lane struct {
	inFlight *batch
	waiting  []*batch
}

// NewProducer returns a producer, which connects on first use.
func NewProducer(cfg Config, opts ProducerOptions) *Producer {
	opts.Group = cmp.Or(opts.Group, "millrace")
	if opts.MaxBufferedBytes <= 0 {
		opts.MaxBufferedBytes = 16 << 20
	}
	return &Producer{
		cluster:  newCluster(cfg),
		opts:     opts,
		room:     semaphore.NewWeighted(opts.MaxBufferedBytes),
		idPrefix: rand.Uint64(),
		lanes:    make(map[laneKey]*lane),
		avoided:  make(map[string]int),
		unheard:  make(map[*peer]string),
	}
}

// Send returns once m is stored. If ctx ends first, m may still be.
func (p *Producer) Send(ctx context.Context, m Message) (Receipt, error) {
	var receipt Receipt
	outcome := make(chan error, 1)
	err := p.SendAsync(ctx, m, func(r Receipt, err error) {
		receipt = r
		outcome <- err
	})
	if err != nil {
		return Receipt{}, err
	}
	select {
	case err := <-outcome:
		return receipt, err
	case <-ctx.Done():
		return Receipt{}, ctx.Err()
	}
}

// SendAsync queues m, and waits only for a route and for room. Unless it returns an
// error, done is later called once, in the order of m's queue. It holds that queue up, so
// it must not wait for the producer. If done is nil, Flush or Close reports a failure.
//
// When a send fails for good, so do those queued behind it.
func (p *Producer) SendAsync(ctx context.Context, m Message, done func(Receipt, error)) error {
	return p.submit(ctx, &m, confirmed, done)
}

// SendOneWay is SendAsync for a message that may be lost: the server does not answer,
// so nobody learns of a refusal, and nothing that has been written is tried again.
func (p *Producer) SendOneWay(ctx context.Context, m Message) error {
	return p.submit(ctx, &m, oneWay, nil)
}

func (p *Producer) submit(ctx context.Context, m *Message, how manner, done func(Receipt, error)) error {
	hook := p.cluster.Hooks.Send
	if hook == nil {
		return p.enqueue(ctx, m, how, done)
	}
	own := *m
	own.Properties = make(map[string]string, len(m.Properties))
	maps.Copy(own.Properties, m.Properties)
	ended := hook(ctx, &own)
	if ended == nil {
		return p.enqueue(ctx, &own, how, done)
	}
	err := p.enqueue(ctx, &own, how, func(r Receipt, err error) {
		ended(r, err)
		p.report(done, r, err)
	})
	if err != nil {
		ended(Receipt{}, err)
	}
	return err
}

func (p *Producer) enqueue(ctx context.Context, m *Message, how manner, done func(Receipt, error)) error {
	number := p.count.Add(1)
	id := newMessageID(p.idPrefix, number)
	properties, err := m.appendProperties(make(wire.Properties, 0, 256), id[:])
	if err != nil {
		return err
	}
	r, err := p.cluster.route(ctx, names.Canonical(m.Topic), true)
	if err != nil {
		return err
	}
	if len(r.writable) == 0 {
		return fmt.Errorf("topic %q has no queue that takes sends", m.Topic)
	}
	if m.delayed() { // even a one-way message, which can no more be part of a batch
		how = delayed
	}
	item := wire.BatchItem{Body: m.Body, Properties: properties}
	// A message larger than the whole buffer goes through alone.
	weight := min(int64(item.Size()), p.opts.MaxBufferedBytes)
	if err := p.room.Acquire(ctx, weight); err != nil {
		return err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	// Checking ctx here lets a done function stop all later sends by cancelling it.
	if err = ctx.Err(); p.closed {
		err = ErrClosed
	}
	if err != nil {
		p.room.Release(weight)
		return err
	}
	b := p.openBatch(laneKey{p.choose(r.writable, m.OrderKey, p.idPrefix+number), how}, &item)
	b.add(&item, weight, pending{number: number, done: done})
	b.ordered = b.ordered || m.OrderKey != ""
	return nil
}

// choose needs p.mu.
func (p *Producer) choose(queues []Queue, orderKey string, turn uint64) Queue {
	if orderKey != "" {
		return queues[crc32.ChecksumIEEE([]byte(orderKey))%uint32(len(queues))]
	}
	q := queues[turn%uint64(len(queues))]
	// Random draws spread an avoided group's share over all the others.
	for draws := 0; p.avoided[q.Broker] > 0 && draws < 16; draws++ {
		q = queues[rand.IntN(len(queues))]
	}
	return q
}

// openBatch returns the batch that item goes into, and sees to it that a sender runs. It needs p.mu.
func (p *Producer) openBatch(key laneKey, item *wire.BatchItem) *batch {
	l := p.lanes[key]
	if l == nil {
		l = new(lane)
		p.lanes[key] = l
		p.startSender(key, l)
	}
	if n := len(l.waiting); n == 0 || !l.waiting[n-1].fits(item, key.how) {
		b, _ := batches.Get().(*batch)
		l.waiting = append(l.waiting, b)
	}
	return l.waiting[len(l.waiting)-1]
}

func (p *Producer) report(done func(Receipt, error), r Receipt, err error) {
	if done != nil {
		done(r, err)
	} else if err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.unreported = cmp.Or(p.unreported, err)
	}
}

// Flush waits until every message that was queued before it is confirmed or has failed, and the server has
// read the one-way ones. It returns the first failure since the last Flush that had no done function to tell.
func (p *Producer) Flush(ctx context.Context) error {
	for _, settled := range p.watchLastBatches() {
		select {
		case <-settled:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	p.mu.Lock()
	unheard, err := p.unheard, p.unreported
	p.unheard, p.unreported = make(map[*peer]string), nil
	p.mu.Unlock()
	// A server reads in order, so any answer will do. Without one, one-way messages are lost as they may be.
	for connection, topic := range unheard {
		_, _ = p.cluster.callPeer(ctx, connection, routeQuery(topic), 0)
	}
	return cmp.Or(err, ctx.Err())
}

func (p *Producer) watchLastBatches() (settled []chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.lanes {
		last := l.inFlight
		if n := len(l.waiting); n > 0 {
			last = l.waiting[n-1]
		}
		if last == nil {
			continue
		}
		if last.settled == nil {
			last.settled = make(chan struct{})
		}
		settled = append(settled, last.settled)
	}
	return settled
}

// Close refuses further sends, flushes and disconnects. It returns what Flush does.
func (p *Producer) Close() error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.senders.Wait()
	defer p.cluster.close()
	return p.Flush(context.Background())
}
