package client

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// DeadLetterOptions say whose dead letters are meant. Only Group is required.
type DeadLetterOptions struct {
	Group string
	// Subject chooses those of QMQ's clients, which keep them by subject.
	Subject string
	// Topic, if set, leaves out those that were first sent to another.
	Topic string
}

// DeadLetters are the messages that a group has given up on, in all broker groups. It is safe for concurrent use.
type DeadLetters struct {
	cluster *cluster
	opts    DeadLetterOptions
}

// NewDeadLetters connects on first use.
func NewDeadLetters(cfg Config, opts DeadLetterOptions) *DeadLetters {
	opts.Group, opts.Topic = names.Canonical(opts.Group), names.Canonical(opts.Topic)
	return &DeadLetters{cluster: newCluster(cfg), opts: opts}
}

// All yields the dead letters of each broker group in turn, oldest first, without those that die meanwhile.
// For a broker group that fails it yields an error, and goes on to the next.
func (l *DeadLetters) All(ctx context.Context) iter.Seq2[*Delivery, error] {
	return func(yield func(*Delivery, error) bool) {
		r, err := l.cluster.route(ctx, everywhere(l.opts.Group), false)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, broker := range r.brokers() {
			if !l.allAt(ctx, broker, yield) {
				return
			}
		}
	}
}

// AtMost bounds how many All would yield now. It leaves out the broker groups that fail.
func (l *DeadLetters) AtMost(ctx context.Context) (letters int64) {
	r, err := l.cluster.route(ctx, everywhere(l.opts.Group), false)
	if err != nil {
		return 0
	}
	for _, broker := range r.brokers() {
		if page, next, err := l.page(ctx, broker, 0); err == nil && len(page) > 0 {
			letters += next - page[0].Offset
		}
	}
	return letters
}

// allAt reports whether the caller wants more.
func (l *DeadLetters) allAt(ctx context.Context, broker string, yield func(*Delivery, error) bool) bool {
	for from, end := int64(0), int64(math.MaxInt64); ; {
		page, next, err := l.page(ctx, broker, from)
		if err != nil {
			return yield(nil, err)
		}
		end = min(end, next)
		for i := range page {
			d := &page[i]
			if d.Offset >= end {
				return true
			}
			from = d.Offset + 1
			if (l.opts.Topic == "" || l.opts.Topic == names.Canonical(d.Topic)) && !yield(d, nil) {
				return false
			}
		}
		if len(page) == 0 || from >= end {
			return true
		}
	}
}

// page also returns the offset that the next message to die will get.
func (l *DeadLetters) page(ctx context.Context, broker string, from int64) (page []Delivery, next int64, err error) {
	reply, err := l.call(ctx, broker, wire.ListDeadLetters, nil, remoting.Int("offset", from), remoting.Int("maxMsgNums", pullMessages))
	if err != nil {
		return nil, 0, err
	}
	fields := reply.Fields.Reader()
	next = fields.Int64("maxOffset")
	page, err = deliveries(Queue{Topic: fields.String("topic"), Broker: broker}, l.opts.Subject, reply.Body)
	return page, next, cmp.Or(fields.Err(), err)
}

// Resend gives dead letters back to their group, and to no other, with their failures forgotten. Each goes once,
// however often it is named. It returns how many went, which can be too few if an answer was lost.
func (l *DeadLetters) Resend(ctx context.Context, places ...Place) (moved int, failure error) {
	offsets := map[string][]int64{}
	for _, p := range places {
		offsets[p.Queue.Broker] = append(offsets[p.Queue.Broker], p.Offset)
	}
	for _, broker := range slices.Sorted(maps.Keys(offsets)) {
		for some := range slices.Chunk(offsets[broker], wire.MaxResent) {
			reply, err := l.call(ctx, broker, wire.ResendDeadLetters, wire.EncodeOffsets(some))
			if err != nil {
				failure = cmp.Or(failure, err)
				break
			}
			fields := reply.Fields.Reader()
			moved += int(fields.Int32("moved"))
			failure = cmp.Or(failure, fields.Err())
		}
	}
	return moved, failure
}

func (l *DeadLetters) call(ctx context.Context, broker string, code remoting.Code, body []byte, fields ...remoting.Field) (reply *remoting.Command, err error) {
	request := &remoting.Command{Code: code, Body: body, Fields: append(fields,
		remoting.String("consumerGroup", l.opts.Group), remoting.String("subject", names.Canonical(l.opts.Subject)))}
	err = l.cluster.retry(ctx, func() error {
		reply, err = l.cluster.callBroker(ctx, Queue{Topic: everywhere(l.opts.Group), Broker: broker}, request, 0)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("broker group %s: %w", broker, err)
	}
	return reply, nil
}

// Close disconnects.
func (l *DeadLetters) Close() { l.cluster.close() }
