package client

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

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
// Each queue has one request in flight, so that a retry cannot reorder it. What
// arrives meanwhile goes out as the next batch.
type Producer struct {
	cluster *cluster
	opts    ProducerOptions
	room    *semaphore.Weighted
	// An ID is the random prefix and the message's number.
	idPrefix uint64
	count    atomic.Uint64
	senders  sync.WaitGroup

	mu sync.Mutex
	// waiting has an entry, possibly empty, for each queue whose sender runs.
	waiting    map[Queue][]*batch
	unreported error
	closed     bool
}

// NewProducer returns a producer, which connects on first use.
func NewProducer(cfg Config, opts ProducerOptions) *Producer {
	opts.Group = cmp.Or(opts.Group, "millrace")
	opts.MaxBufferedBytes = cmp.Or(opts.MaxBufferedBytes, 16<<20)
	return &Producer{
		cluster:  newCluster(cfg),
		opts:     opts,
		room:     semaphore.NewWeighted(opts.MaxBufferedBytes),
		idPrefix: rand.Uint64(),
		waiting:  make(map[Queue][]*batch),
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
// error, done is later called once, in the order of m's queue, which it holds up
// until it returns. If done is nil, Close reports a failure.
//
// When a send fails for good, so do those queued behind it.
func (p *Producer) SendAsync(ctx context.Context, m Message, done func(Receipt, error)) error {
	number := p.count.Add(1)
	id := fmt.Sprintf("%016X%016X", p.idPrefix, number)
	properties, err := m.properties(id)
	if err != nil {
		return err
	}
	q, err := p.chooseQueue(ctx, &m, p.idPrefix+number)
	if err != nil {
		return err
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
	batches, running := p.waiting[q]
	if len(batches) == 0 || m.delayed() || !batches[len(batches)-1].fits(&item) {
		batches = append(batches, &batch{single: m.delayed()})
		p.waiting[q] = batches
	}
	last := batches[len(batches)-1]
	last.add(&item, weight, pending{id, done})
	last.ordered = last.ordered || m.OrderKey != ""
	if !running {
		p.senders.Go(func() { p.drain(q) })
	}
	return nil
}

func (p *Producer) chooseQueue(ctx context.Context, m *Message, turn uint64) (Queue, error) {
	r, err := p.cluster.route(ctx, m.Topic, true)
	if err != nil {
		return Queue{}, err
	}
	if len(r.writable) == 0 {
		return Queue{}, fmt.Errorf("topic %q has no queue that takes sends", m.Topic)
	}
	if m.OrderKey != "" {
		turn = uint64(crc32.ChecksumIEEE([]byte(m.OrderKey)))
	}
	return r.writable[turn%uint64(len(r.writable))], nil
}

// drain sends the batches of q until none is left.
func (p *Producer) drain(q Queue) {
	for b := p.next(q); b != nil; b = p.next(q) {
		to, offset, err := p.send(q, b)
		p.settle(to, b, offset, err)
		if err != nil {
			for _, behind := range p.takeAll(q) {
				p.settle(q, behind, 0, err)
			}
		}
	}
}

func (p *Producer) next(q Queue) *batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	batches := p.waiting[q]
	if len(batches) == 0 {
		delete(p.waiting, q)
		return nil
	}
	b := batches[0]
	batches[0], p.waiting[q] = nil, batches[1:]
	return b
}

func (p *Producer) takeAll(q Queue) []*batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	batches := p.waiting[q]
	p.waiting[q] = nil
	return batches
}

// send returns the queue that took the batch, and the offset of its first message.
func (p *Producer) send(q Queue, b *batch) (_ Queue, offset int64, err error) {
	ctx := context.Background() // A batch outlives the calls that filled it.
	bornAt, failed := p.cluster.Clock.Now(), false
	err = p.cluster.retry(ctx, func() error {
		if failed {
			q = p.detour(ctx, q, b)
		}
		reply, err := p.cluster.callBroker(ctx, q, b.request(q, p.opts.Group, bornAt), 0)
		if failed = err != nil; failed {
			return err
		}
		fields := reply.Fields.Reader()
		offset = fields.Int64("queueOffset")
		return fields.Err()
	})
	return q, offset, err
}

// detour returns the queue for a batch's next attempt: one on another broker group, if there is
// one. An ordered batch keeps its queue for as long as the route offers that.
func (p *Producer) detour(ctx context.Context, q Queue, b *batch) Queue {
	r, err := p.cluster.route(ctx, q.Topic, true)
	if err != nil || b.ordered && slices.Contains(r.writable, q) {
		return q
	}
	others := slices.DeleteFunc(slices.Clone(r.writable), func(other Queue) bool { return other.Broker == q.Broker })
	if len(others) == 0 {
		return q
	}
	if b.ordered {
		return others[int(q.ID)%len(others)] // as do the batches behind it
	}
	return others[rand.IntN(len(others))]
}

func (p *Producer) settle(q Queue, b *batch, offset int64, err error) {
	p.room.Release(b.weight)
	for i, m := range b.messages {
		switch {
		case m.done != nil && err == nil:
			m.done(Receipt{ID: m.id, Queue: q, Offset: offset + int64(i)}, nil)
		case m.done != nil:
			m.done(Receipt{}, err)
		case err != nil:
			p.mu.Lock()
			p.unreported = cmp.Or(p.unreported, err)
			p.mu.Unlock()
		}
	}
}

// Close waits until every queued message is confirmed or has failed, and disconnects.
// It returns the first failure that had no done function to tell.
func (p *Producer) Close() error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.senders.Wait()
	p.cluster.close()
	return p.unreported
}
