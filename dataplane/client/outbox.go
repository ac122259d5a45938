package client

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// maxChanges bounds the calls that an outbox has under way.
const maxChanges = 1024

// outbox is what a consumer has to tell one broker group. One courier takes it there, in
// order, and whatever gathers meanwhile goes next, with all its acks in one request.
type outbox struct {
	shift  *shift
	broker string

	mu      sync.Mutex
	acks    []*lease
	changes []change
	// unsettled counts the changes that the server has yet to answer, and settled is made by a poller that waits for them.
	unsettled int
	settled   chan struct{}
	away      bool // the courier runs
}

// change sets when a message is delivered again: to renew its lease, to back off, or at zero to give it back untried.
type change struct {
	lease   *lease
	after   time.Duration
	renewal bool
}

// errand is one request, for a change or else for acks.
type errand struct {
	request *remoting.Command
	change  *change
}

func (o *outbox) ack(l *lease) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.acks = append(o.acks, l)
	o.dispatch()
}

func (o *outbox) change(l *lease, after time.Duration) { o.post(change{lease: l, after: after}) }

func (o *outbox) renew(l *lease) { o.post(change{lease: l, after: o.shift.opts.Lease, renewal: true}) }

func (o *outbox) post(c change) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changes = append(o.changes, c)
	o.unsettled++
	o.dispatch()
}

// awaitChanges holds a poller back, so that failures cannot pile up, and what is given back comes before newer messages.
func (o *outbox) awaitChanges(ctx context.Context) {
	o.mu.Lock()
	if o.unsettled > 0 && o.settled == nil {
		o.settled = make(chan struct{})
	}
	settled := o.settled
	o.mu.Unlock()
	if settled != nil {
		select {
		case <-settled:
		case <-ctx.Done():
		}
	}
}

// dispatch needs o.mu.
func (o *outbox) dispatch() {
	if o.away {
		return
	}
	o.away = true
	o.shift.couriers.Go(func() {
		for acks, changes := o.next(0); len(acks)+len(changes) > 0; acks, changes = o.next(len(changes)) {
			o.deliver(acks, changes)
		}
	})
}

// next notes how many changes are done with, and gives the courier its next load or retires it.
func (o *outbox) next(done int) (acks []*lease, changes []change) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unsettled -= done; o.unsettled == 0 && o.settled != nil {
		close(o.settled)
		o.settled = nil
	}
	acks, changes = o.acks, o.changes
	o.acks, o.changes = nil, nil
	if len(changes) > maxChanges {
		changes, o.changes = changes[:maxChanges], changes[maxChanges:]
	}
	o.away = len(acks)+len(changes) > 0
	return acks, changes
}

func (o *outbox) deliver(acks []*lease, changes []change) {
	s := o.shift
	var errands []errand
	for some := range slices.Chunk(acks, maxAcks) {
		errands = append(errands, errand{request: ackRequest(s.opts.Group, some)})
	}
	for i := range changes {
		errands = append(errands, errand{s.changeRequest(changes[i]), &changes[i]})
	}
	// Until its lease is over, a message can still be saved from a second delivery.
	err := s.cluster.retryFor(s.reporting, max(s.cluster.RetryFor, s.opts.Lease), func() error {
		return s.cluster.withBroker(s.reporting, s.via(o.broker), false, func(p *peer) (err error) {
			errands, err = o.attempt(p, errands)
			return err
		})
	})
	// A change that is lost costs only time. A lost ack repeats work.
	if len(errands) > 0 && errands[0].change == nil {
		err = fmt.Errorf("%d handled messages may be delivered again, since their acks did not reach broker group %s: %w", len(acks), o.broker, err)
		if s.intake.Err() != nil {
			s.fail(err)
		} else {
			s.notice(err)
		}
	}
}

// attempt returns the errands that are worth another, from the first such on, so that they keep their order.
func (o *outbox) attempt(p *peer, errands []errand) ([]errand, error) {
	s := o.shift
	requests := make([]*remoting.Command, len(errands))
	for i, e := range errands {
		requests[i] = e.request
	}
	for i, err := range s.cluster.callAll(s.reporting, p, requests) {
		c := errands[i].change
		switch {
		case err == nil:
		case mayPass(err) || s.reporting.Err() != nil:
			return slices.Clip(errands[i:]), err
		case !isResult(err, wire.NoMessage, wire.TopicNotExist):
			s.fail(err)
		case c != nil && c.renewal && s.tray.revoke(c.lease):
			s.notice(fmt.Errorf("message %s: %w", c.lease.ID(), ErrLeaseLost))
		}
	}
	return nil, nil
}
