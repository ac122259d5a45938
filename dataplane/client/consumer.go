package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/names"
)

// minLease leaves time for a renewal to be committed.
const minLease = time.Second

// ConsumerOptions say what to consume and how. Only Topic and Group are required.
type ConsumerOptions struct {
	Topic string
	// Group names those who share the work: each message goes to one member at a time.
	Group string
	// FromStart begins a new group at the oldest stored message, not at the end.
	FromStart bool
	// Filter may differ between the members of a group.
	Filter Filter
	// Concurrency is the most handlers that run at once. The default is 16.
	Concurrency int
	// Lease is how long the others wait for a message whose consumer has died. It is renewed
	// for as long as a handler runs. The default is 30 s, and the least 1 s.
	Lease time.Duration
	// MaxAttempts is how many deliveries may fail before a message becomes a dead letter.
	// The default is the group's setting on the server, 16 unless that was changed.
	MaxAttempts int
	// Backoff gives the wait after a message's first, second or later failure.
	// The default doubles from 1 s to 1 h, and the server takes up to 24 h.
	Backoff func(failures int) time.Duration
	// StopTimeout is how long a stop waits for handlers before it ends their contexts. The default is 20 s.
	StopTimeout time.Duration
	// Notice, if set, is told of trouble that the consumer rides out: a lost connection, a lost lease,
	// a panic. Calls do not overlap. Without it, panics go to log/slog.
	Notice func(error)
}

func (o *ConsumerOptions) complete() error {
	o.Concurrency, o.Lease, o.StopTimeout = cmp.Or(o.Concurrency, 16), cmp.Or(o.Lease, 30*time.Second), cmp.Or(o.StopTimeout, 20*time.Second)
	if o.Backoff == nil {
		o.Backoff = doubling
	}
	switch {
	case o.Topic == "" || o.Group == "":
		return errors.New("a consumer needs a Topic and a Group")
	case o.Concurrency < 0 || o.MaxAttempts < 0 || o.StopTimeout < 0:
		return errors.New("none of Concurrency, MaxAttempts and StopTimeout can be negative")
	case o.Lease < minLease:
		return fmt.Errorf("a Lease of %s is too short: the least is %s", o.Lease, minLease)
	}
	return nil
}

// Consumer is one member of a group, for one topic. It takes messages on lease from every broker
// group, so members come and go with no rebalance, and there may be more of them than queues.
type Consumer struct {
	cluster *cluster
	opts    ConsumerOptions
	*notifier
	topicAsGiven string
	// retryTopic has the dead letters that were sent again. All of a consumer's requests go by its route.
	retryTopic string

	// life ends at Close.
	life    context.Context
	end     context.CancelFunc
	running atomic.Bool
	// busy is held for the whole of a Run.
	busy sync.Mutex
}

// NewConsumer subscribes the group, so that no message sent after it returns is missed.
// The topic need not exist yet. It takes no message, and ctx bounds only this call.
func NewConsumer(ctx context.Context, cfg Config, opts ConsumerOptions) (*Consumer, error) {
	if err := opts.complete(); err != nil {
		return nil, err
	}
	c := &Consumer{cluster: newCluster(cfg), notifier: newNotifier(opts.Notice), topicAsGiven: opts.Topic}
	opts.Topic, opts.Group = names.Canonical(opts.Topic), names.Canonical(opts.Group)
	c.opts, c.retryTopic = opts, everywhere(opts.Group)
	c.life, c.end = context.WithCancel(context.Background())
	r, err := c.cluster.route(ctx, c.retryTopic, false)
	if err == nil {
		err = c.cluster.retry(ctx, func() error { return c.subscribe(ctx, r.brokers()) })
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// subscribe does without the broker groups that are down, which hear of it from the others.
func (c *Consumer) subscribe(ctx context.Context, brokers []string) (outage error) {
	reached := false
	for _, broker := range brokers {
		_, err := c.cluster.callBroker(ctx, c.via(broker), c.popRequest(Queue{Topic: c.opts.Topic, Broker: broker}, 0, 0), 0)
		switch {
		case err == nil || foundNothing(err) || isPaused(err):
			reached = true
		case mayPass(err):
			outage = err
		default:
			return err
		}
	}
	if reached {
		return nil
	}
	return outage
}

func (c *Consumer) via(broker string) Queue { return Queue{Topic: c.retryTopic, Broker: broker} }

// Run calls handler for each message until ctx ends or Close is called. From then on it starts no handler, gives
// back what it had fetched ahead, and returns once the running handlers have returned and the server has their results.
//
// It outlasts outages, and a pause of its group. It returns an error if the server refuses the consumer, or if the last acks
// cannot be delivered. Handlers get the values of ctx, but not its end.
func (c *Consumer) Run(ctx context.Context, handler Handler) error {
	return c.run(ctx, handler, nil)
}

func (c *Consumer) run(ctx context.Context, handler Handler, batches BatchHandler) error {
	if !c.running.CompareAndSwap(false, true) {
		return errors.New("the consumer is already running")
	}
	defer c.running.Store(false)
	c.busy.Lock()
	defer c.busy.Unlock()
	if c.life.Err() != nil {
		return ErrClosed
	}
	s := newShift(ctx, c, handler)
	s.batches = batches
	return s.run()
}

// Close ends a Run, waits for it and disconnects. A handler must not call it.
func (c *Consumer) Close() {
	c.end()
	c.busy.Lock()
	defer c.busy.Unlock()
	c.cluster.close()
}
