package client

import (
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	maxBatchBytes    = 1 << 20
	maxBatchMessages = 4096
)

// batch is messages for one queue that go out in one request.
type batch struct {
	items    []byte
	messages []pending
	// weight is the batch's share of the producer's buffer.
	weight int64
	single bool
	// ordered is set if any message has an order key.
	ordered bool
}

type pending struct {
	id   string
	done func(Receipt, error)
}

func (b *batch) fits(item *wire.BatchItem) bool {
	return !b.single && len(b.messages) < maxBatchMessages && len(b.items)+item.Size() <= maxBatchBytes
}

func (b *batch) add(item *wire.BatchItem, weight int64, m pending) {
	b.items = wire.AppendBatchItem(b.items, item)
	b.messages = append(b.messages, m)
	b.weight += weight
}

// request is a plain send if the batch has one message: only that form can carry
// a delay, or a body of the full size.
func (b *batch) request(q Queue, group string, now time.Time) *remoting.Command {
	request := &remoting.Command{Fields: remoting.Fields{
		remoting.String("a", group),
		remoting.String("b", q.Topic),
		remoting.String("c", wire.AutoCreateTopic),
		remoting.Int("d", newTopicQueues),
		remoting.Int("e", q.ID),
		remoting.Int("f", 0), // sysFlag
		remoting.Int("g", now.UnixMilli()),
		remoting.Int("h", 0), // the application's flag
		remoting.String("n", q.Broker),
	}}
	if len(b.messages) > 1 {
		request.Code, request.Body = wire.SendBatchMessage, b.items
		request.Fields = append(request.Fields, remoting.String("m", "true"))
		return request
	}
	var item wire.BatchItem
	_, _ = item.Decode(b.items) // add wrote it.
	request.Code, request.Body = wire.SendMessageV2, item.Body
	request.Fields = append(request.Fields, remoting.String("i", string(item.Properties)))
	return request
}
