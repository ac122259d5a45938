package client

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
)

// Hooks are where tracing and metrics attach. Each may be nil, and is called from many goroutines at once.
type Hooks struct {
	// Send sees each message in its sender's context, before it is queued. m is a copy, whose Properties
	// it may add to. The function that it returns, if any, is called once with the outcome.
	Send func(ctx context.Context, m *Message) func(Receipt, error)
	// Handle runs in place of a Consumer's handler, and must call next. A panic comes back as a *PanicError.
	Handle func(ctx context.Context, d *Delivery, next Handler) error
	// Request sees each request that has been answered or has failed, retries included. It must not block.
	Request func(Request)
}

// Request is one exchange with a server.
type Request struct {
	Server netip.AddrPort
	// Code is the request's code in RocketMQ's protocol.
	Code remoting.Code
	// Took includes the time for which a poll has waited for messages.
	Took time.Duration
	Err  error
}

// notifier tells a Notice option of trouble, one call at a time.
type notifier struct {
	tell func(error)

	mu      sync.Mutex
	trouble map[Queue]bool // where the last poll failed
}

func newNotifier(tell func(error)) *notifier {
	return &notifier{tell: tell, trouble: make(map[Queue]bool)}
}

// noteHealth gives one notice for an outage, however many queues and retries it hits.
func (n *notifier) noteHealth(q Queue, err error) {
	n.mu.Lock()
	first := err != nil && len(n.trouble) == 0
	if err != nil {
		n.trouble[q] = true
	} else {
		delete(n.trouble, q)
	}
	n.mu.Unlock()
	if first {
		n.notice(fmt.Errorf("%w; trying again", err))
	}
}

func (n *notifier) notice(err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.tell != nil {
		n.tell(err)
	}
}
