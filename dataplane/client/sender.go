package client

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	// A broker group is avoided while a batch has waited for it for over slowAfter, and for avoidFor after a failure.
	slowAfter = time.Second
	avoidFor  = 3 * time.Second
	// congestionPoll is how often a one-way batch looks for room in its connection.
	congestionPoll = time.Millisecond
)

// startSender sends the batches of a lane until none is left.
func (p *Producer) startSender(key laneKey, l *lane) {
	p.senders.Go(func() {
		for b := p.next(key, l); b != nil; b = p.next(key, l) {
			if b.doom != nil {
				b.fail(b.doom)
				p.settle(b)
				continue
			}
			err := p.send(key, b)
			p.doom(l, err)
			p.settle(b)
			if b.ordered { // What came before the sender could be told would leave a gap.
				p.doom(l, err)
			}
		}
	})
}

// next retires the batch in flight, and takes another.
func (p *Producer) next(key laneKey, l *lane) *batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b := l.inFlight; b != nil {
		if b.settled != nil {
			close(b.settled)
		}
		b.recycle()
	}
	if len(l.waiting) == 0 {
		delete(p.lanes, key)
		return nil
	}
	l.inFlight = l.waiting[0]
	l.waiting = slices.Delete(l.waiting, 0, 1)
	return l.inFlight
}

// doom passes a failure on to the batches that wait.
func (p *Producer) doom(l *lane, err error) {
	if err == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range l.waiting {
		b.doom = err
	}
}

// send gives each message of b its outcome. It returns an error that later batches would meet too.
func (p *Producer) send(key laneKey, b *batch) error {
	ctx := context.Background() // A batch outlives the calls that filled it.
	transmit := [...]func(context.Context, *peer, *Queue, remoting.Fields, *batch) error{
		confirmed: p.sendTogether, delayed: p.sendApart, oneWay: p.sendUnanswered,
	}[key.how]
	next, bornAt, failed := key.Queue, p.cluster.Clock.Now(), false
	err := p.cluster.retry(ctx, func() error {
		if failed || !b.ordered && p.avoids(next.Broker) {
			next = p.detour(ctx, next, b)
		}
		q := next
		slow := p.cluster.Clock.AfterFunc(slowAfter, func() { p.avoid(q.Broker, +1) })
		err := p.cluster.withBroker(ctx, q, true, func(to *peer) error {
			return transmit(ctx, to, &q, sendFields(q, p.opts.Group, bornAt), b)
		})
		if !slow.Stop() {
			p.avoid(q.Broker, -1)
		}
		if failed = mayPass(err); failed {
			p.avoid(q.Broker, +1)
			p.cluster.Clock.AfterFunc(avoidFor, func() { p.avoid(q.Broker, -1) })
		}
		return err
	})
	for i := range b.messages {
		if m := &b.messages[i]; m.queue == nil {
			m.err = err
		}
	}
	return err
}

func (p *Producer) sendTogether(ctx context.Context, to *peer, q *Queue, fields remoting.Fields, b *batch) error {
	reply, err := p.cluster.callPeer(ctx, to, b.request(fields), 0)
	if err != nil {
		return err
	}
	answer := reply.Fields.Reader()
	first := answer.Int64("queueOffset")
	if answer.Err() != nil {
		return answer.Err()
	}
	for i := range b.messages {
		b.messages[i].queue, b.messages[i].offset = q, first+int64(i)
	}
	return nil
}

// sendApart has a call under way for each message that lacks an outcome. One that is illegal fails alone.
func (p *Producer) sendApart(ctx context.Context, to *peer, q *Queue, fields remoting.Fields, b *batch) (failure error) {
	var unsent []*pending
	var requests []*remoting.Command
	for i := range b.messages {
		if m := &b.messages[i]; m.queue == nil {
			unsent, requests = append(unsent, m), append(requests, b.requestFor(m, fields))
		}
	}
	for i, err := range p.cluster.callAll(ctx, to, requests) {
		if m := unsent[i]; err == nil || isResult(err, wire.MessageIllegal) {
			m.queue, m.offset, m.err = q, NoOffset, err
		} else {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

// sendUnanswered waits for room in the connection, which is all that can push back on one-way sends.
func (p *Producer) sendUnanswered(ctx context.Context, to *peer, q *Queue, fields remoting.Fields, b *batch) error {
	request := compact(b.request(fields))
	for began := p.cluster.Clock.Now(); to.Congested() && isOpen(to); p.cluster.sleep(ctx, congestionPoll) {
		if p.cluster.Clock.Since(began) > p.cluster.Timeout {
			return p.cluster.verdict(to, request, began, nil, remoting.ErrTimeout)
		}
	}
	if err := to.CallOneWay(request); err != nil {
		return err
	}
	for i := range b.messages {
		b.messages[i].queue, b.messages[i].offset = q, NoOffset
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unheard[to] = q.Topic
	return nil
}

func (p *Producer) avoid(broker string, change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.avoided[broker] += change; p.avoided[broker] == 0 {
		delete(p.avoided, broker)
	}
}

func (p *Producer) avoids(broker string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.avoided[broker] > 0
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
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.choose(others, "", rand.Uint64())
}

func (p *Producer) settle(b *batch) {
	p.room.Release(b.weight)
	for i := range b.messages {
		switch m := &b.messages[i]; {
		case m.err != nil:
			p.report(m.done, Receipt{}, m.err)
		case m.done != nil:
			id := newMessageID(p.idPrefix, m.number)
			m.done(Receipt{ID: string(id[:]), Queue: *m.queue, Offset: m.offset}, nil)
		}
	}
}
