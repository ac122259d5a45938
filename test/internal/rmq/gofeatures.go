package rmq

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

// TransactionProducer implements Client.
func (Go) TransactionProducer(options ProducerOptions, decider Decider) (Sender, error) {
	p, err := rocketmq.NewTransactionProducer(goDecider(decider), options.goSettings()...)
	if err != nil {
		return nil, err
	}
	return goTransactor{p}, p.Start()
}

type goDecider Decider

var goDecisions = map[Decision]primitive.LocalTransactionState{
	Commit: primitive.CommitMessageState, Rollback: primitive.RollbackMessageState, Unknown: primitive.UnkonwnState,
}

func (d goDecider) ExecuteLocalTransaction(message *primitive.Message) primitive.LocalTransactionState {
	return goDecisions[d(contentOf(message), false)]
}

func (d goDecider) CheckLocalTransaction(message *primitive.MessageExt) primitive.LocalTransactionState {
	return goDecisions[d(contentOf(&message.Message), true)]
}

type goTransactor struct{ producer rocketmq.TransactionProducer }

func (p goTransactor) Close() error { return p.producer.Shutdown() }

func (p goTransactor) Send(mode Mode, messages ...Message) (Receipt, error) {
	if mode != Sync || len(messages) != 1 {
		return Receipt{}, fmt.Errorf("a transaction is one synchronous message: %w", errors.ErrUnsupported)
	}
	result, err := p.producer.SendMessageInTransaction(context.Background(), toGo(messages[0]))
	if err != nil {
		return Receipt{}, err
	}
	return receiptOf(result.SendResult)
}

func (p goProducer) Request(message Message) (Message, error) {
	reply, err := p.producer.Request(context.Background(), SendTimeout, toGo(message))
	if err != nil {
		return Message{}, err
	}
	return contentOf(reply), nil
}

func replyTo(request *primitive.Message) (*primitive.Message, error) {
	var received primitive.MessageExt
	received.WithProperties(request.GetProperties())
	reply, err := consumer.CreateReplyMessage(&received, nil)
	if err == nil {
		reply.Body = request.Body // which the call above would not keep
	}
	return reply, err
}

// flagSelector serves ByFlag, since the Go client chooses queues for a whole producer.
type flagSelector struct{ producer.QueueSelector }

const byFlagKey = "by-flag"

func (s flagSelector) Select(message *primitive.Message, queues []*primitive.MessageQueue, lastBroker string) *primitive.MessageQueue {
	if message.GetShardingKey() == byFlagKey {
		return queues[int(message.Flag)%len(queues)]
	}
	return s.QueueSelector.Select(message, queues, lastBroker)
}

func traceTo(nameServer string) *primitive.TraceConfig {
	return &primitive.TraceConfig{Access: primitive.Local, Resolver: primitive.NewPassthroughResolver([]string{nameServer})}
}

// goPoller is the Go client's counterpart of a lite pull consumer.
type goPoller struct {
	consumer rocketmq.PullConsumer
	stop     context.CancelFunc
	polling  sync.WaitGroup
}

func startGoPoller(settings []consumer.Option, topic string, selector consumer.MessageSelector, listener Listener) (Consumer, error) {
	c, err := rocketmq.NewPullConsumer(settings...)
	if err == nil {
		err = c.Subscribe(topic, selector)
	}
	if err == nil {
		err = c.Start()
	}
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &goPoller{consumer: c, stop: stop}
	p.polling.Go(func() {
		for ctx.Err() == nil {
			if batch, err := c.Poll(context.Background(), 100*time.Millisecond); err == nil {
				for _, message := range batch.GetMsgList() {
					listener(fromGo(message))
				}
				c.ACK(context.Background(), batch, consumer.ConsumeSuccess)
			}
		}
	})
	return p, nil
}

func (p *goPoller) Close() error {
	p.stop()
	p.polling.Wait()
	return p.consumer.Shutdown()
}
