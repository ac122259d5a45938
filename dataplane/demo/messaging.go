package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/dataplane/client"
)

const (
	ordersTopic    = "orders"
	emailsTopic    = "emails"
	remindersTopic = "review-reminders"
	// The shop opens with a backlog of orders, numbered from firstOrder.
	backlog, firstOrder = 120, 1001
	// The mail of one order in so many bounces.
	bouncing = 25
)

type order struct {
	Number   int    `json:"number"`
	Item     string `json:"item"`
	Quantity int    `json:"quantity"`
	Total    int    `json:"total"`
}

func newOrder(random *rand.Rand, item string) order {
	quantity := 1 + random.IntN(3)
	return order{Item: item, Quantity: quantity, Total: quantity * (20 + random.IntN(180))}
}

// runMessaging numbers and sends orders, and runs their consumers.
func runMessaging(ctx context.Context, cfg client.Config, orders <-chan order) error {
	running, ctx := errgroup.WithContext(ctx)
	done := func(context.Context, *client.Delivery) error { return nil }
	// Packing is slower than orders come, so its group lags.
	pack := func(context.Context, *client.Delivery) error {
		pause(ctx, 3*time.Second)
		return nil
	}
	consume := func(handler client.Handler, opts client.ConsumerOptions) {
		running.Go(func() error {
			opts.FromStart = true
			consumer, err := client.NewConsumer(ctx, cfg, opts)
			if err != nil {
				return err
			}
			defer consumer.Close()
			return consumer.Run(ctx, handler)
		})
	}
	consume(done, client.ConsumerOptions{Topic: ordersTopic, Group: billing})
	consume(done, client.ConsumerOptions{Topic: remindersTopic, Group: mailer})
	consume(pack, client.ConsumerOptions{Topic: ordersTopic, Group: warehouse, Concurrency: 1})
	consume(newMailer(), client.ConsumerOptions{Topic: emailsTopic, Group: mailer, MaxAttempts: 2, Backoff: func(int) time.Duration { return 200 * time.Millisecond }})

	running.Go(func() error {
		producer := client.NewProducer(cfg, client.ProducerOptions{Group: checkout})
		defer producer.Close()
		random := rand.New(rand.NewPCG(3, 4)) //nolint:gosec // The shop has no secrets.
		for number := firstOrder; ; number++ {
			o := newOrder(random, goods[number%len(goods)])
			if number >= firstOrder+backlog {
				select {
				case o = <-orders:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			o.Number = number
			if err := o.send(ctx, producer); err != nil {
				return err
			}
		}
	})
	return running.Wait()
}

func (o *order) send(ctx context.Context, producer *client.Producer) error {
	body, err := json.Marshal(o)
	for _, m := range []client.Message{
		{Topic: ordersTopic, Tag: "paid"},
		{Topic: emailsTopic, Tag: "receipt", Properties: map[string]string{"to": fmt.Sprintf("customer-%d@example.com", o.Number)}},
		{Topic: remindersTopic, Delay: time.Duration(10+o.Number%50) * time.Minute},
	} {
		m.Body, m.Keys = body, []string{fmt.Sprintf("order-%d", o.Number)}
		err = errors.Join(err, producer.SendAsync(ctx, m, nil))
	}
	return err
}

// newMailer fails some messages until they are dead letters, and takes those that are sent again.
func newMailer() client.Handler {
	var bounced sync.Map
	return func(_ context.Context, d *client.Delivery) error {
		var o order
		body, err := d.Body()
		if err = errors.Join(err, json.Unmarshal(body, &o)); err != nil || o.Number%bouncing != 0 {
			return err
		}
		if _, before := bounced.LoadOrStore(d.ID(), true); before && d.Failures == 0 {
			return nil
		}
		return errors.New("the mailbox is full")
	}
}
