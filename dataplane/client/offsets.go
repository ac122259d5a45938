package client

import (
	"context"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const renewalInterval = time.Minute

// Commit records that the group has handled d and all before it in its queue.
// Without a group it does nothing.
func (r *Reader) Commit(ctx context.Context, d *Delivery) error {
	if r.opts.Group == "" {
		return nil
	}
	r.committing.Lock()
	defer r.committing.Unlock()
	return r.cluster.retry(ctx, func() error { return r.commit(ctx, d.Queue, d.Offset+1) })
}

func (r *Reader) commit(ctx context.Context, q Queue, next int64) error {
	_, err := r.cluster.callBroker(ctx, q, &remoting.Command{Code: wire.UpdateConsumerOffset, Fields: append(q.fields(),
		remoting.String("consumerGroup", r.opts.Group), remoting.Int("commitOffset", next))}, 0)
	return err
}

// edge is the request for the offset at which to start, where the group has none.
type edge struct {
	code   remoting.Code
	fields remoting.Fields
}

func edgeAt(t time.Time) edge {
	return edge{code: wire.SearchOffsetByTimestamp, fields: remoting.Fields{remoting.Int("timestamp", t.UnixMilli())}}
}

func (r *Reader) startOffset(ctx context.Context, q Queue, start edge) (int64, error) {
	if offset, given := r.opts.Offsets[q]; given {
		return offset, nil
	}
	if r.opts.Group == "" {
		return r.queryOffset(ctx, q, start.code, start.fields...)
	}
	offset, err := r.groupOffset(ctx, q)
	if !isResult(err, wire.QueryNotFound) {
		return offset, err
	}
	if offset, err = r.queryOffset(ctx, q, start.code, start.fields...); err != nil {
		return 0, err
	}
	// Were the start not committed, the next reader would skip what arrives in between.
	return offset, r.commit(ctx, q, offset)
}

func (r *Reader) groupOffset(ctx context.Context, q Queue) (int64, error) {
	return r.queryOffset(ctx, q, wire.QueryConsumerOffset,
		remoting.String("consumerGroup", r.opts.Group), remoting.String("setZeroIfNotFound", "false"))
}

func (r *Reader) queryOffset(ctx context.Context, q Queue, code remoting.Code, more ...remoting.Field) (int64, error) {
	reply, err := r.cluster.callBroker(ctx, q, &remoting.Command{Code: code, Fields: append(q.fields(), more...)}, 0)
	if err != nil {
		return 0, err
	}
	fields := reply.Fields.Reader()
	return fields.Int64("offset"), fields.Err()
}

// renewGroup commits again what the server already has. A group that the server
// does not hear from loses its offsets, and the reader of a quiet topic has nothing
// else to say. A heartbeat would do too, but it would make the reader a member,
// which takes queues from the group's other consumers and replaces their filter.
func (r *Reader) renewGroup() {
	r.committing.Lock()
	defer r.committing.Unlock()
	down := map[string]bool{}
	for q := range r.following {
		if !down[q.Broker] {
			// The pulls report an outage, and the next renewal is soon enough.
			offset, err := r.groupOffset(r.life, q)
			down[q.Broker] = err != nil || r.commit(r.life, q, offset) != nil
		}
	}
}
