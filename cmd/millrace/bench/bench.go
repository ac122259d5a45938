// Package bench is the load behind `millrace bench`: a producer and a group of consumers, as an application would have them.
package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"
	mathrand "math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/dataplane/client"
)

// A body is random but for its start:
//
//	the run's mark, 4 bytes | the message's number u32 | when it is due, in nanoseconds since the run began i64
const (
	markBytes    = 4
	dueAt        = markBytes + 4
	MinBodyBytes = dueAt + 8
)

// patience is how long consumers may go without a message that is due.
const patience = 30 * time.Second

// Plan says what to do. The run ends at Duration, at Count if that is set, or when its context does.
type Plan struct {
	Topic, Group  string
	Send, Consume bool
	BodyBytes     int
	Duration      time.Duration
	Count         int64
	// Rate is in messages a second. Zero is as fast as the server takes them.
	Rate      int
	Consumers int
	// Each message is delayed by Delay, and by a random part of Spread.
	Delay, Spread time.Duration
	Notice        func(error)
}

// Result has the halves that the plan asked for.
type Result struct {
	// Confirmed times a message from its send to its confirmation, and Received from when it was due to its handler.
	Confirmed *Figures `json:"confirmed,omitempty"`
	Received  *Figures `json:"received,omitempty"`
}

type run struct {
	Plan
	config              client.Config
	mark                []byte
	began               time.Time
	confirmed, received *meter
}

// Run fails if a send does, or if a message that it has sent does not come back.
func Run(ctx context.Context, cfg client.Config, plan Plan) (result Result, err error) {
	r := &run{Plan: plan, config: cfg, mark: make([]byte, markBytes), confirmed: newMeter(), received: newMeter()}
	rand.Read(r.mark)
	var consumers []*client.Consumer
	for i := 0; plan.Consume && i < plan.Consumers; i++ {
		c, err := client.NewConsumer(ctx, cfg, client.ConsumerOptions{Topic: plan.Topic, Group: plan.Group, FromStart: !plan.Send, Concurrency: 1, Notice: plan.Notice})
		if err != nil {
			return result, err
		}
		defer c.Close()
		consumers = append(consumers, c)
	}

	r.began = time.Now()
	timed, stop := context.WithTimeout(ctx, plan.Duration)
	defer stop()
	// An interrupt ends the sends, and what they have sent is still awaited.
	consuming, enough := context.WithCancel(context.WithoutCancel(ctx))
	defer enough()
	group, consuming := errgroup.WithContext(consuming)
	defer context.AfterFunc(consuming, stop)()
	for _, c := range consumers {
		group.Go(func() error { return c.Run(consuming, r.handler(enough)) })
	}
	if !plan.Send {
		<-timed.Done()
	} else if err = r.send(timed); err == nil && plan.Consume {
		err = r.awaitAll(consuming)
	}
	enough()
	err = cmp.Or(group.Wait(), err)

	if plan.Send {
		result.Confirmed = r.confirmed.figures()
	}
	if plan.Consume {
		r.received.extend(time.Since(r.began)) // to the last ack
		result.Received = r.received.figures()
	}
	return result, err
}

func (r *run) send(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	failures := make(chan error, 1)
	producer := client.NewProducer(r.config, client.ProducerOptions{})
	m := client.Message{Topic: r.Topic, Body: make([]byte, r.BodyBytes)}
	rand.Read(m.Body)
	copy(m.Body, r.mark)

	var err error
	for n := int64(0); err == nil && n < min(cmp.Or(r.Count, math.MaxUint32), math.MaxUint32); n++ {
		if r.Rate > 0 {
			time.Sleep(time.Duration(float64(n)/float64(r.Rate)*float64(time.Second)) - time.Since(r.began))
		}
		sentAt := time.Since(r.began)
		m.Delay = r.Delay + mathrand.N(r.Spread+1)
		binary.BigEndian.PutUint32(m.Body[markBytes:], uint32(n))
		binary.BigEndian.PutUint64(m.Body[dueAt:], uint64(sentAt+m.Delay))
		err = producer.SendAsync(ctx, m, func(_ client.Receipt, err error) {
			if now := time.Since(r.began); err == nil {
				r.confirmed.time(uint32(n), r.BodyBytes, sentAt, now)
				return
			}
			select {
			case failures <- err:
				stop()
			default:
			}
		})
	}
	if ctx.Err() != nil {
		err = nil
	}
	err = cmp.Or(producer.Close(), err)
	close(failures)
	return cmp.Or(<-failures, err)
}

func (r *run) handler(enough func()) client.Handler {
	return func(_ context.Context, d *client.Delivery) error {
		switch body, _ := d.Body(); { // Its own messages are not compressed.
		case !r.Send:
			if r.received.count(len(body)) == r.Count {
				enough()
			}
		case len(body) >= MinBodyBytes && bytes.HasPrefix(body, r.mark):
			number, due := binary.BigEndian.Uint32(body[markBytes:]), binary.BigEndian.Uint64(body[dueAt:])
			r.received.time(number, len(body), time.Duration(due), time.Since(r.began))
		}
		return nil
	}
}

// awaitAll returns once every message that was confirmed has been received.
func (r *run) awaitAll(ctx context.Context) error {
	want, last, deadline := r.confirmed.total(), int64(0), time.Now().Add(r.Delay+r.Spread+patience)
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		switch got := r.received.total(); {
		case got >= want:
			return nil
		case got > last:
			if last = got; time.Until(deadline) < patience {
				deadline = time.Now().Add(patience)
			}
		case time.Now().After(deadline):
			return fmt.Errorf("only %d of %d messages came back; has group %s another member, or a backlog?", got, want, r.Group)
		}
	}
	return nil
}
