package qmq

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/bridge"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	"github.com/millrace/millrace/dataplane/protocol/roster"
	"github.com/millrace/millrace/dataplane/transport"
)

const (
	// maxFilterBytes holds hundreds of tags.
	maxFilterBytes = 16 << 10
	// leastPause is how long a pull that is not served waits at least. A listener asks again at once after any answer.
	leastPause = time.Second
	// maxReplyWork ends a reply whose bodies have inflated. The rest come again with the next pull.
	maxReplyWork = 2 * broker.MaxPullBytes
)

func (c *session) pull(request wire.Header, body []byte) error {
	p, err := wire.DecodePull(body, request.Version)
	if err != nil {
		return err
	}
	wait := time.Duration(min(max(p.TimeoutMillis, 0), broker.MaxPullWait.Milliseconds())) * time.Millisecond
	r := &receiver{session: c, request: request, subject: p.Subject, until: c.server.env.Clock.Now().Add(wait)}
	r.consumer, err = c.admit(p.Consumer)
	if err == nil {
		c.visitor.Note(roster.Use{ID: r.id, Group: store.GroupOf(r.group), Topic: r.base})
	}
	filter, filterErr := filterOf(&p)
	switch err = cmp.Or(err, filterErr); {
	case err != nil:
	case p.Count < 1 || c.offline(r.consumer):
		r.pause(wire.NoMessage)
	default:
		err = c.broker.Lease(broker.Lease{Wait: wait, Receiver: r, Want: store.Want{
			Topic: r.topic(), Group: r.group, Filter: filter, Start: r.start(), Broadcast: p.Broadcast,
			MaxMessages: int(p.Count), MaxBytes: broker.MaxPullBytes, Consumer: r.id, Last: store.Sequence(max(p.Last, -1)),
		}})
	}
	if err != nil {
		r.refuse(err)
	}
	return nil
}

func filterOf(p *wire.Pull) (store.Filter, error) {
	size := 0
	for _, tag := range p.Tags {
		size += len(tag)
	}
	switch {
	case size > maxFilterBytes:
		return store.Filter{}, fmt.Errorf("%w: the filter's tags have %d bytes, and the limit is %d", errName, size, maxFilterBytes)
	case p.Mode == wire.AnyTag:
		return store.AnyTag(p.Tags...), nil
	case p.Mode == wire.AllTags:
		return store.AllTags(p.Tags...), nil
	}
	return store.Filter{}, nil
}

// receiver answers one pull.
type receiver struct {
	*session
	consumer
	request wire.Header
	subject string
	// until is the end of the pull's own wait.
	until time.Time
}

func (r *receiver) Congested() bool { return r.visit.Congested() }
func (r *receiver) Gone() bool      { return r.closed.Load() }

type pullBuffer struct {
	bridge.ToQMQ
	frame []byte
}

var pullBuffers = sync.Pool{New: func() any { return new(pullBuffer) }}

func (r *receiver) Receive(delivery *store.Delivery, err error) {
	if err == nil && len(delivery.Messages) > 0 {
		err = r.allow(r.target, r.group) // the right may have gone while the pull waited
	}
	switch {
	case r.Gone():
		return
	case err != nil:
		r.refuse(err)
		return
	case len(delivery.Messages) == 0:
		r.answer(r.request, wire.NoMessage)
	default:
		r.deliver(delivery)
	}
	r.visit.Flush()
}

func (r *receiver) deliver(delivery *store.Delivery) {
	buf, _ := pullBuffers.Get().(*pullBuffer)
	defer pullBuffers.Put(buf)
	buf.frame = wire.BeginDelivery(r.request.Answer(wire.Success).Begin(buf.frame), int64(delivery.First))
	subject := []byte(r.subject)
	for i, spent := 0, 0; i < len(delivery.Messages) && spent < maxReplyWork; i++ {
		m, work := buf.Convert(&delivery.Messages[i].Stored)
		if m.Subject = subject; r.request.Version < wire.Version8 {
			m.Tags = m.Tags[:0]
		}
		buf.frame, spent = m.Append(buf.frame), spent+work
	}
	r.visit.Queue(wire.End(buf.frame))
}

func (r *receiver) refuse(cause error) {
	if !r.moved(cause) {
		r.server.metrics.refuse(r.session, "pull", cause)
		r.pause(wire.Failure)
	}
}

// pause answers when the pull would have ended.
func (r *receiver) pause(status wire.Code) {
	if err := r.server.beginWait(); err != nil {
		r.visit.Close(transport.ReasonOf(err))
		return
	}
	clock := r.server.env.Clock
	clock.AfterFunc(max(clock.Until(r.until), leastPause), func() {
		if r.server.endWait(); !r.Gone() {
			r.answer(r.request, status)
			r.visit.Flush()
		}
	})
}
