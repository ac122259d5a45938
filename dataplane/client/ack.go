package client

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	// maxAcks is the most that the server takes in one request.
	maxAcks = 65_536
	// maxAckGap is the step in offsets beyond which a new bit set is shorter than the zeros.
	maxAckGap = 512
)

// ackRequest sorts leases, which are all at one broker group.
func ackRequest(group string, leases []*lease) *remoting.Command {
	slices.SortFunc(leases, func(a, b *lease) int {
		if a.Queue.ID != b.Queue.ID {
			return cmp.Compare(a.Queue.ID, b.Queue.ID)
		}
		return cmp.Or(cmp.Compare(a.Queue.Topic, b.Queue.Topic), cmp.Compare(a.Offset, b.Offset))
	})
	batch := wire.BatchAcks{BrokerName: leases[0].Queue.Broker}
	for i, p := range leases {
		if i == 0 || p.Queue != leases[i-1].Queue || p.Offset-leases[i-1].Offset > maxAckGap {
			batch.Acks = append(batch.Acks, wire.BatchAck{Group: group, Topic: p.Queue.Topic, Queue: int(p.Queue.ID), StartOffset: p.Offset})
		}
		batch.Acks[len(batch.Acks)-1].Add(p.Offset)
	}
	body, _ := json.Marshal(batch) // Strings and numbers always encode.
	return &remoting.Command{Code: wire.BatchAckMessage, Body: body}
}

func (c *Consumer) changeRequest(ch change) *remoting.Command {
	l := ch.lease
	receipt := wire.NewPopReceipt(l.Queue.Broker, int(l.Queue.ID), l.Offset, l.token, c.opts.Lease.Milliseconds())
	return &remoting.Command{Code: wire.ChangeInvisibleTime, Fields: append(l.Queue.fields(),
		remoting.String("consumerGroup", c.opts.Group),
		remoting.Int("offset", l.Offset),
		remoting.String("extraInfo", string(receipt)),
		remoting.Int("invisibleTime", ch.after.Milliseconds()),
	)}
}
