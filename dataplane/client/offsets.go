package client

import (
	"context"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const heartbeatInterval = 30 * time.Second

// Commit records that the group has handled d and all before it in its queue.
// Without a group it does nothing.
func (r *Reader) Commit(ctx context.Context, d *Delivery) error {
	if r.opts.Group == "" {
		return nil
	}
	return r.cluster.retry(ctx, func() error { return r.commit(ctx, d.Queue, d.Offset+1) })
}

func (r *Reader) commit(ctx context.Context, q Queue, next int64) error {
	_, err := r.cluster.callBroker(ctx, q, &remoting.Command{Code: wire.UpdateConsumerOffset, Fields: append(q.fields(),
		remoting.String("consumerGroup", r.opts.Group), remoting.Int("commitOffset", next))}, 0)
	return err
}

func (r *Reader) startOffset(ctx context.Context, q Queue, fromStart bool) (int64, error) {
	edge := wire.GetMaxOffset
	if fromStart {
		edge = wire.GetMinOffset
	}
	if r.opts.Group == "" {
		return r.queryOffset(ctx, q, edge)
	}
	offset, err := r.queryOffset(ctx, q, wire.QueryConsumerOffset,
		remoting.String("consumerGroup", r.opts.Group), remoting.String("setZeroIfNotFound", "false"))
	if !isResult(err, wire.QueryNotFound) {
		return offset, err
	}
	if offset, err = r.queryOffset(ctx, q, edge); err != nil {
		return 0, err
	}
	if err := r.keepMembership(ctx, q); err != nil {
		return 0, err
	}
	// Were the start not committed, the next reader would skip what arrives in between.
	return offset, r.commit(ctx, q, offset)
}

func (r *Reader) queryOffset(ctx context.Context, q Queue, code remoting.Code, more ...remoting.Field) (int64, error) {
	reply, err := r.cluster.callBroker(ctx, q, &remoting.Command{Code: code, Fields: append(q.fields(), more...)}, 0)
	if err != nil {
		return 0, err
	}
	fields := reply.Fields.Reader()
	return fields.Int64("offset"), fields.Err()
}

// beat is the last heartbeat to a broker. Membership ends with its connection.
type beat struct {
	peer *peer
	at   time.Time
}

// keepMembership sends q's broker a heartbeat when one is due, which makes the
// group a live one whose unread messages are kept.
func (r *Reader) keepMembership(ctx context.Context, q Queue) error {
	if r.opts.Group == "" {
		return nil
	}
	r.mu.Lock()
	last := r.beats[q.Broker]
	r.mu.Unlock()
	if isOpen(last.peer) && r.cluster.Clock.Since(last.at) < heartbeatInterval {
		return nil
	}

	address, err := r.cluster.brokerAddress(ctx, q, false)
	if err != nil {
		return err
	}
	p, err := r.cluster.connect(ctx, address)
	if err == nil {
		_, err = r.cluster.callBroker(ctx, q, &remoting.Command{Code: wire.HeartBeat, Body: r.heartbeat().Encode()}, 0)
	}
	if err != nil {
		r.cluster.expireRoute(q.Topic)
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.beats[q.Broker] = beat{p, r.cluster.Clock.Now()}
	return nil
}

func (r *Reader) heartbeat() wire.Heartbeat {
	from := "CONSUME_FROM_LAST_OFFSET"
	if r.opts.FromStart {
		from = "CONSUME_FROM_FIRST_OFFSET"
	}
	return wire.Heartbeat{ClientID: r.clientID, Consumers: []wire.ConsumerData{{
		Group: r.opts.Group, ConsumeType: "CONSUME_ACTIVELY", MessageModel: "CLUSTERING", ConsumeFromWhere: from,
		Subscriptions: []wire.Subscription{{Topic: r.opts.Topic, Expression: "*", ExpressionType: wire.ExpressionTag}},
	}}}
}
