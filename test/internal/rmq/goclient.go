package rmq

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

// GoOffsetDirVariable names the directory for broadcast consumers' offsets. The
// client reads it as the process starts, and falls back to the home directory.
const GoOffsetDirVariable = "rocketmq.client.localOffsetStoreDir"

// LogGoTo sends the Go client's log to a file instead of standard error. Call it
// before the first use of Go.
func LogGoTo(path string) error { return rlog.SetOutputPath(path) }

// Go is the official Go client.
type Go struct{}

// Producer implements Client.
func (Go) Producer(options ProducerOptions) (Producer, error) {
	if options.VIP {
		return nil, fmt.Errorf("VIP channel in the Go client: %w", errors.ErrUnsupported)
	}
	p, err := rocketmq.NewProducer(options.goSettings()...)
	if err != nil {
		return nil, err
	}
	return goProducer{p}, p.Start()
}

func (options ProducerOptions) goSettings() []producer.Option {
	settings := []producer.Option{
		producer.WithNsResolver(primitive.NewPassthroughResolver([]string{options.NameServer})),
		producer.WithGroupName(cmp.Or(options.Group, "producers")),
		producer.WithNamespace(options.Namespace),
		producer.WithQueueSelector(flagSelector{producer.NewRoundRobinQueueSelector()}),
		producer.WithInstanceName(rand.Text()),
		producer.WithCredentials(options.Security.credentials()),
	}
	if options.Security.TLS {
		settings = append(settings, producer.WithTls(true))
	}
	if !options.OwnTimeout {
		settings = append(settings, producer.WithSendMsgTimeout(SendTimeout))
	}
	if options.Trace {
		settings = append(settings, producer.WithTrace(traceTo(options.NameServer)))
	}
	return settings
}

func (s Security) credentials() primitive.Credentials {
	return primitive.Credentials{AccessKey: s.Key, SecretKey: s.Secret, SecurityToken: s.Token}
}

type goProducer struct{ producer rocketmq.Producer }

func (p goProducer) Close() error { return p.producer.Shutdown() }

func (p goProducer) Send(mode Mode, messages ...Message) (Receipt, error) {
	batch := make([]*primitive.Message, len(messages))
	for i, message := range messages {
		batch[i] = toGo(message)
	}
	send := p.producer.SendSync
	switch mode {
	case OneWay:
		return Receipt{}, p.producer.SendOneWay(context.Background(), batch...)
	case Async:
		send = p.sendAsync
	case ByFlag:
		batch[0].WithShardingKey(byFlagKey)
	case Reply:
		var err error
		if batch[0], err = replyTo(batch[0]); err != nil {
			return Receipt{}, err
		}
	}
	result, err := send(context.Background(), batch...)
	if err != nil {
		return Receipt{}, err
	}
	return receiptOf(result)
}

func receiptOf(result *primitive.SendResult) (Receipt, error) {
	if result.Status != primitive.SendOK {
		return Receipt{}, fmt.Errorf("send was not confirmed: %s", result)
	}
	return Receipt{
		ID: result.MsgID, OffsetID: result.OffsetMsgID,
		Broker: result.MessageQueue.BrokerName, Queue: result.MessageQueue.QueueId, Offset: result.QueueOffset,
	}, nil
}

func (p goProducer) sendAsync(ctx context.Context, batch ...*primitive.Message) (*primitive.SendResult, error) {
	type outcome struct {
		result *primitive.SendResult
		err    error
	}
	done := make(chan outcome, 1)
	err := p.producer.SendAsync(ctx, func(_ context.Context, result *primitive.SendResult, err error) {
		done <- outcome{result, err}
	}, batch...)
	if err != nil {
		return nil, err
	}
	sent := <-done
	return sent.result, sent.err
}

var goStarts = map[Start]consumer.ConsumeFromWhere{
	FromFirst:     consumer.ConsumeFromFirstOffset,
	FromLast:      consumer.ConsumeFromLastOffset,
	FromTimestamp: consumer.ConsumeFromTimestamp,
}

// Consumer implements Client.
func (Go) Consumer(options ConsumerOptions, listener Listener) (Consumer, error) {
	settings := []consumer.Option{
		consumer.WithNsResolver(primitive.NewPassthroughResolver([]string{options.NameServer})),
		consumer.WithGroupName(options.Group),
		consumer.WithInstance(rand.Text()),
		consumer.WithNamespace(options.Namespace),
		consumer.WithConsumerOrder(options.Ordered),
		consumer.WithRebalanceLockInterval(5 * time.Second), // a queue waits for the first renewal, which is 20 s by default
		consumer.WithCredentials(options.Security.credentials()),
		consumer.WithConsumeFromWhere(goStarts[cmp.Or(options.From, FromFirst)]),
	}
	if options.Security.TLS {
		settings = append(settings, consumer.WithTls(true))
	}
	if options.Broadcast {
		settings = append(settings, consumer.WithConsumerModel(consumer.BroadCasting))
	}
	if options.From == FromTimestamp {
		settings = append(settings, consumer.WithConsumeTimestamp(options.Timestamp.UTC().Format("20060102150405")))
	}
	if options.MaxRetries > 0 {
		settings = append(settings, consumer.WithMaxReconsumeTimes(int32(options.MaxRetries)))
	}
	if options.Trace {
		settings = append(settings, consumer.WithTrace(traceTo(options.NameServer)))
	}
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: cmp.Or(options.Tags, "*")}
	if options.SQL != "" {
		selector = consumer.MessageSelector{Type: consumer.SQL92, Expression: options.SQL}
	}
	if options.LitePull {
		return startGoPoller(settings, options.Topic, selector, listener)
	}
	c, err := rocketmq.NewPushConsumer(settings...)
	if err != nil {
		return nil, err
	}
	err = c.Subscribe(options.Topic, selector, func(ctx context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		for _, message := range batch {
			delivery := fromGo(message)
			if options.Namespace != "" { // which Java takes off by itself
				delivery.Message.Topic = strings.TrimPrefix(message.Topic, options.Namespace+"%")
			}
			if consumed := listener(delivery); !consumed && options.Ordered {
				return consumer.SuspendCurrentQueueAMoment, nil
			} else if !consumed {
				call, _ := primitive.GetConcurrentlyCtx(ctx)
				call.DelayLevelWhenNextConsume = options.RetryLevel
				return consumer.ConsumeRetryLater, nil
			}
		}
		return consumer.ConsumeSuccess, nil
	})
	if err != nil {
		return nil, err
	}
	return goConsumer{c}, c.Start()
}

type goConsumer struct{ consumer rocketmq.PushConsumer }

func (c goConsumer) Close() error { return c.consumer.Shutdown() }

func toGo(message Message) *primitive.Message {
	out := primitive.NewMessage(message.Topic, message.Body).WithTag(message.Tag).WithKeys(message.Keys)
	out.Flag = message.Flag
	for key, value := range message.Properties {
		out.WithProperty(key, value)
	}
	return out
}

func contentOf(message *primitive.Message) Message {
	return Message{
		Topic: message.Topic, Tag: message.GetTags(), Keys: strings.Fields(message.GetKeys()),
		Flag: message.Flag, Properties: message.GetProperties(), Body: message.Body,
	}
}

func fromGo(message *primitive.MessageExt) Delivery {
	bornHost, _, _ := strings.Cut(message.BornHost, ":")
	return Delivery{
		Message: contentOf(&message.Message),
		Receipt: Receipt{
			ID: message.MsgId, OffsetID: message.OffsetMsgId,
			Broker: message.Queue.BrokerName, Queue: message.Queue.QueueId, Offset: message.QueueOffset,
		},
		Retries:      int(message.ReconsumeTimes),
		BornMillis:   message.BornTimestamp,
		StoredMillis: message.StoreTimestamp,
		BornHost:     bornHost,
	}
}
