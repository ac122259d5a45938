package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/millrace/millrace/dataplane/client"
	"github.com/millrace/millrace/dataplane/client/clienttest"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	server, stopServer := clienttest.Example() // in place of `millrace run`
	defer stopServer()
	config := client.Config{Server: server}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	consumer, err := client.NewConsumer(ctx, config, client.ConsumerOptions{Topic: "orders", Group: "billing"})
	check(err)
	defer consumer.Close()

	producer := client.NewProducer(config, client.ProducerOptions{})
	defer producer.Close()
	_, err = producer.Send(ctx, client.Message{Topic: "orders", Body: []byte("order 1001")})
	check(err)

	check(consumer.Run(ctx, func(_ context.Context, d *client.Delivery) error {
		defer stop() // A service would run until a signal.
		body, err := d.Body()
		fmt.Printf("%s: %s\n", d.Topic, body)
		return err
	}))
	// Output: orders: order 1001
}

func ExampleProducer_SendAsync() {
	server, stopServer := clienttest.Example()
	defer stopServer()

	producer := client.NewProducer(client.Config{Server: server}, client.ProducerOptions{})
	for _, step := range []string{"placed", "paid", "shipped"} {
		m := client.Message{Topic: "orders", OrderKey: "order 1001", Body: []byte(step)}
		check(producer.SendAsync(context.Background(), m, func(r client.Receipt, err error) {
			fmt.Println(step, r.Offset, err)
		}))
	}
	check(producer.Close())
	// Output:
	// placed 0 <nil>
	// paid 1 <nil>
	// shipped 2 <nil>
}

func ExampleRetryAfter() {
	server, stopServer := clienttest.Example()
	defer stopServer()
	config := client.Config{Server: server}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	producer := client.NewProducer(config, client.ProducerOptions{})
	defer producer.Close()
	_, err := producer.Send(ctx, client.Message{Topic: "reminders", Body: []byte("call back"), Delay: 10 * time.Millisecond})
	check(err)

	consumer, err := client.NewConsumer(ctx, config, client.ConsumerOptions{Topic: "reminders", Group: "sales", FromStart: true})
	check(err)
	defer consumer.Close()
	check(consumer.Run(ctx, func(_ context.Context, d *client.Delivery) error {
		fmt.Println("failures so far:", d.Failures)
		if d.Failures < 2 {
			return client.RetryAfter(10*time.Millisecond, errors.New("the line is busy"))
		}
		stop()
		return nil
	}))
	// Output:
	// failures so far: 0
	// failures so far: 1
	// failures so far: 2
}

func ExampleReader() {
	server, stopServer := clienttest.Example()
	defer stopServer()
	ctx, config := context.Background(), client.Config{Server: server}

	producer := client.NewProducer(config, client.ProducerOptions{})
	defer producer.Close()
	receipt, err := producer.Send(ctx, client.Message{Topic: "orders", Tag: "paid", Body: []byte("order 1001")})
	check(err)

	reader, err := client.NewReader(ctx, config, client.ReaderOptions{Topic: "orders", Offsets: map[client.Queue]int64{receipt.Queue: receipt.Offset}})
	check(err)
	defer reader.Close()
	batch, err := reader.Next(ctx)
	check(err)
	fmt.Println(batch[0].Offset, batch[0].Tag())
	// Output: 0 paid
}

// The hooks carry a trace from the sender's context to the handler's.
func ExampleHooks() {
	server, stopServer := clienttest.Example()
	defer stopServer()
	type traceKey struct{}
	config := client.Config{Server: server, Hooks: client.Hooks{
		Send: func(ctx context.Context, m *client.Message) func(client.Receipt, error) {
			m.Properties["trace"], _ = ctx.Value(traceKey{}).(string)
			return func(_ client.Receipt, err error) { fmt.Println("send ended:", err) }
		},
		Handle: func(ctx context.Context, d *client.Delivery, next client.Handler) error {
			err := next(context.WithValue(ctx, traceKey{}, d.Property("trace")), d)
			fmt.Println("handler ended:", err)
			return err
		},
	}}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	producer := client.NewProducer(config, client.ProducerOptions{})
	defer producer.Close()
	_, err := producer.Send(context.WithValue(ctx, traceKey{}, "4bf92f35"), client.Message{Topic: "orders", Body: []byte("order 1001")})
	check(err)

	consumer, err := client.NewConsumer(ctx, config, client.ConsumerOptions{Topic: "orders", Group: "billing", FromStart: true})
	check(err)
	defer consumer.Close()
	check(consumer.Run(ctx, func(ctx context.Context, _ *client.Delivery) error {
		fmt.Println("in trace", ctx.Value(traceKey{}))
		stop()
		return nil
	}))
	// Output:
	// send ended: <nil>
	// in trace 4bf92f35
	// handler ended: <nil>
}
