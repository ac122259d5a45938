package client

import (
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	maxBatchBytes    = 1 << 20
	maxBatchMessages = 4096
	// maxDelayedBatch is lower, since each such message is a call of its own.
	maxDelayedBatch = 512
)

// manner is how messages travel.
type manner uint8

const (
	confirmed manner = iota
	delayed
	oneWay
)

// batch is messages for one queue that go out together.
type batch struct {
	items    []byte
	messages []pending
	// weight is the batch's share of the producer's buffer.
	weight int64
	// ordered is set if any message has an order key.
	ordered bool
	// doom is the failure of a batch ahead of this one.
	doom error
	// settled is made by a Flush that waits for the batch.
	settled chan struct{}
}

type pending struct {
	number uint64
	done   func(Receipt, error)
	// start is where the message begins in items.
	start int
	// The sender fills in the outcome.
	queue  *Queue
	offset int64
	err    error
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) recycle() {
	clear(b.messages)
	*b = batch{items: b.items[:0], messages: b.messages[:0]}
	batches.Put(b)
}

func (b *batch) fits(item *wire.BatchItem, how manner) bool {
	limit := maxBatchMessages
	if how == delayed {
		limit = maxDelayedBatch
	}
	return b.doom == nil && len(b.messages) < limit && len(b.items)+item.Size() <= maxBatchBytes
}

func (b *batch) add(item *wire.BatchItem, weight int64, m pending) {
	m.start = len(b.items)
	b.items = wire.AppendBatchItem(b.items, item)
	b.messages = append(b.messages, m)
	b.weight += weight
}

func (b *batch) fail(err error) {
	for i := range b.messages {
		b.messages[i].err = err
	}
}

// sendFields are what all requests for a batch have in common.
func sendFields(q Queue, group string, bornAt time.Time) remoting.Fields {
	return remoting.Fields{
		remoting.String("a", group),
		remoting.String("b", q.Topic),
		remoting.String("c", wire.AutoCreateTopic),
		remoting.Int("d", newTopicQueues),
		remoting.Int("e", q.ID),
		remoting.Int("f", 0), // sysFlag
		remoting.Int("g", bornAt.UnixMilli()),
		remoting.Int("h", 0), // the application's flag
		remoting.String("n", q.Broker),
	}
}

// request sends the whole batch.
func (b *batch) request(fields remoting.Fields) *remoting.Command {
	if len(b.messages) == 1 {
		return b.requestFor(&b.messages[0], fields)
	}
	return &remoting.Command{Code: wire.SendBatchMessage, Body: b.items, Fields: append(fields, remoting.String("m", "true"))}
}

// requestFor sends one message. Only this form can carry a delay, or a body of the full size.
func (b *batch) requestFor(m *pending, fields remoting.Fields) *remoting.Command {
	var item wire.BatchItem
	_, _ = item.Decode(b.items[m.start:]) // add wrote it.
	fields = append(fields[:len(fields):len(fields)], remoting.Field{Key: []byte("i"), Value: item.Properties})
	return &remoting.Command{Code: wire.SendMessageV2, Body: item.Body, Fields: fields}
}
