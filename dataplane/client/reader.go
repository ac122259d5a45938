package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	pullWait     = 15 * time.Second
	pullMessages = 4096
	pullBytes    = 1 << 20
	// topicPoll is how often a reader looks for its topic, and for new queues.
	topicPoll = 200 * time.Millisecond
	// anonymousGroup fills a field that every pull must have.
	anonymousGroup = "millrace-reader"
)

// ReaderOptions say what to read. Only Topic is required.
type ReaderOptions struct {
	Topic string
	// Group makes the reader resume where the group last committed. A reader does not
	// join the group to share out its queues: it reads them all. Without a group the server
	// keeps nothing for the reader.
	Group string
	// Offsets gives the first offset to read in some of the queues. It overrides the group's.
	Offsets map[Queue]int64
	// In a queue that has no offset either way, reading begins at the end, unless FromStart chooses
	// the oldest stored message, or Since the first one stored at or after a time.
	FromStart bool
	Since     time.Time
	Filter    Filter
	// Notice, if set, is told of trouble that the reader rides out: a topic that is
	// not there yet, a lost connection, messages that expired unread. Calls do not overlap.
	Notice func(error)
}

// Reader reads all the queues of a topic, each in order.
type Reader struct {
	cluster *cluster
	opts    ReaderOptions
	*notifier

	batches chan []Delivery
	// life ends at Close, or at the first failure that cannot pass.
	life    context.Context
	end     context.CancelCauseFunc
	pullers sync.WaitGroup
	// following and starts belong to NewReader, and then to watch. starts has the queues that
	// could not be reached at first and must not be read from their beginning.
	following map[Queue]context.CancelFunc
	starts    map[Queue]edge
	// committing keeps a renewal from undoing a Commit.
	committing sync.Mutex
}

// NewReader fixes where reading starts, so that no message sent after it returns is
// missed. A topic that does not exist yet is awaited, and read from its start.
// From then on the reader outlasts restarts of the server. ctx bounds only this call.
func NewReader(ctx context.Context, cfg Config, opts ReaderOptions) (*Reader, error) {
	offsets := make(map[Queue]int64, len(opts.Offsets))
	for q, offset := range opts.Offsets {
		q.Topic = names.Canonical(q.Topic)
		offsets[q] = offset
	}
	opts.Group, opts.Offsets = names.Canonical(opts.Group), offsets
	r := &Reader{
		cluster:   newCluster(cfg),
		opts:      opts,
		batches:   make(chan []Delivery),
		following: make(map[Queue]context.CancelFunc),
		starts:    make(map[Queue]edge),
		notifier:  newNotifier(opts.Notice),
	}
	r.life, r.end = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := r.followNewQueues(ctx, opts.FromStart); isResult(err, wire.TopicNotExist) {
		r.notice(fmt.Errorf("topic %q does not exist yet; waiting for it", opts.Topic))
	} else if err != nil {
		r.Close()
		return nil, err
	}
	r.pullers.Go(r.watch)
	return r, nil
}

// Next waits for messages, and returns some that follow each other in one queue.
func (r *Reader) Next(ctx context.Context) ([]Delivery, error) {
	select {
	case batch := <-r.batches:
		return batch, nil
	case <-r.life.Done():
		return nil, context.Cause(r.life)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close disconnects. It commits nothing.
func (r *Reader) Close() {
	r.end(ErrClosed)
	r.pullers.Wait()
	r.cluster.close()
}

func (r *Reader) watch() {
	renewed := r.cluster.Clock.Now()
	for r.cluster.sleep(r.life, topicPoll) {
		if err := r.followNewQueues(r.life, true); err != nil && !mayPass(err) && !isResult(err, wire.TopicNotExist) {
			r.end(err)
		}
		if r.opts.Group != "" && r.cluster.Clock.Since(renewed) >= renewalInterval {
			r.renewGroup()
			renewed = r.cluster.Clock.Now()
		}
	}
}

// followNewQueues fails for a broker group that is down only if that leaves nothing to read.
func (r *Reader) followNewQueues(ctx context.Context, fromStart bool) (outage error) {
	now := r.cluster.Clock.Now()
	route, err := r.cluster.route(ctx, names.Canonical(r.opts.Topic), false)
	if err != nil {
		return err
	}
	r.dropAllBut(route.readable)
	down := map[string]bool{}
	for _, q := range route.readable {
		if r.following[q] != nil {
			continue
		}
		start, late := r.starts[q]
		if !r.opts.Since.IsZero() {
			start = edgeAt(r.opts.Since)
		} else if !fromStart {
			start, r.starts[q] = edge{code: wire.GetMaxOffset}, edgeAt(now)
		} else if !late {
			start = edge{code: wire.GetMinOffset}
		}
		if down[q.Broker] {
			continue
		}
		switch offset, err := r.startOffset(ctx, q, start); {
		case err == nil:
			delete(r.starts, q)
			r.startFollowing(q, offset)
		// A group may be a moment behind the route in hearing of a topic.
		case route.clustered && (mayPass(err) || isResult(err, wire.TopicNotExist, wire.InvalidParameter)):
			if down[q.Broker] = true; mayPass(err) {
				outage = err
				r.noteHealth(q, err)
			}
		default:
			return err
		}
	}
	if len(r.following) > 0 {
		return nil
	}
	return outage
}

func (r *Reader) startFollowing(q Queue, offset int64) {
	ctx, stop := context.WithCancel(r.life)
	r.following[q] = stop
	r.pullers.Go(func() { r.follow(ctx, q, offset) })
}

// dropAllBut forgets the queues of a group that has left. One that took its name would start at offset 0.
func (r *Reader) dropAllBut(queues []Queue) {
	for q, stop := range r.following {
		if _, listed := slices.BinarySearchFunc(queues, q, compareQueues); !listed {
			stop()
			delete(r.following, q)
		}
	}
}

// follow pulls q until ctx ends, one batch ahead of the caller.
func (r *Reader) follow(ctx context.Context, q Queue, offset int64) {
	defer r.noteHealth(q, nil)
	delay := minRetryDelay
	for ctx.Err() == nil {
		batch, next, err := r.pull(ctx, q, offset)
		gone := isResult(err, wire.TopicNotExist)
		switch {
		case err == nil:
			r.noteHealth(q, nil)
			offset, delay = next, minRetryDelay
		case ctx.Err() != nil:
		case mayPass(err) || gone:
			if gone {
				offset = 0 // A topic of that name would be a new one.
			}
			r.noteHealth(q, err)
			r.cluster.sleep(ctx, delay)
			delay = min(2*delay, maxRetryDelay)
		default:
			r.end(err)
		}
		if len(batch) > 0 {
			select {
			case r.batches <- batch:
			case <-r.life.Done():
			}
		}
	}
}

func (r *Reader) pull(ctx context.Context, q Queue, offset int64) (batch []Delivery, next int64, err error) {
	language, expression := r.opts.Filter.onWire()
	reply, err := r.cluster.callBroker(ctx, q, &remoting.Command{Code: wire.PullMessage, Fields: append(q.fields(),
		remoting.String("consumerGroup", cmp.Or(r.opts.Group, anonymousGroup)),
		remoting.Int("queueOffset", offset),
		remoting.Int("maxMsgNums", pullMessages),
		remoting.Int("maxMsgBytes", pullBytes),
		remoting.Int("sysFlag", wire.PullMayWait|wire.PullSubscription),
		remoting.Int("commitOffset", 0),
		remoting.Int("suspendTimeoutMillis", pullWait.Milliseconds()),
		remoting.String("subscription", expression),
		remoting.String("expressionType", language),
		remoting.Int("subVersion", 0),
	)}, pullWait)
	if err != nil && (reply == nil || !foundNothing(err) && !isResult(err, wire.PullOffsetMoved)) {
		return nil, 0, err
	}
	fields := reply.Fields.Reader()
	if next = fields.Int64("nextBeginOffset"); fields.Err() != nil {
		return nil, 0, fields.Err()
	}
	if reply.Result() == wire.PullOffsetMoved {
		r.notice(fmt.Errorf("queue %d no longer has offset %d; going on from %d", q.ID, offset, next))
	}
	batch, err = deliveries(q, r.opts.Topic, reply.Body)
	return batch, next, err
}
