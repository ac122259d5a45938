package rocketmq

import (
	"sync"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// openPops are a connection's pops that have no answer yet. Whoever takes one out answers it.
type openPops struct {
	mu  sync.Mutex
	set map[*popReceiver]struct{}
}

func (o *openPops) add(r *popReceiver) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.set == nil {
		o.set = map[*popReceiver]struct{}{}
	}
	o.set[r] = struct{}{}
}

func (o *openPops) has(r *popReceiver) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, open := o.set[r]
	return open
}

func (o *openPops) take(r *popReceiver) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, open := o.set[r]
	delete(o.set, r)
	return open
}

func (o *openPops) takeAll() map[*popReceiver]struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	all := o.set
	o.set = nil
	return all
}

// endPops lets a consumer stop at once. If it just closed the connection, an answer on its way would be lost.
func (s *Server) endPops(p *peer, request *remoting.Command) error {
	if err := callerOf(p, request).Messaging(); err != nil {
		return err
	}
	for r := range p.State.pops.takeAll() {
		p.Fail(r.ticket, remoting.Errorf(wire.PollingTimeout, "the consumer has ended its pops"))
	}
	p.Reply(request.Ticket(), nil)
	return nil
}

// giveBack frees what was granted to a pop just as that ended. If it cannot, the leases run out.
func (r *popReceiver) giveBack(delivery *store.Delivery) {
	if delivery == nil || len(delivery.Messages) == 0 {
		return
	}
	b := r.State.server.broker
	for i := range delivery.Messages {
		_ = b.Extend(store.Extend{Topic: r.topic, Group: r.group, Place: delivery.Messages[i].Place(), LeasedAt: delivery.LeasedAt}, nil, 0)
	}
	b.Flush()
}
