package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/server"
)

const confirmP99 figure = "p99 to the confirmation, ms"

var latencyRow = row{
	name: "latency", title: "Send to receipt, 1 KiB, 20,000 a second",
	contenders: []contender{
		{peer: millrace, run: measureLatency},
		{peer: rocketMQ, run: measureLatency},
		{peer: rocketMQFsync, run: measureLatency},
	},
	targets: []target{
		{Figure: p99, Against: rocketMQFsync.name, AtMost: 0.5},
		{Figure: p99, Against: rocketMQ.name, AtMost: 1},
	},
}

// measureLatency times each message from when its send was due until a waiting consumer has it.
func measureLatency(ctx context.Context, t *turn) (sample, error) {
	const bodyBytes, perSecond, pullSize = 1024, 20_000, 32
	topic := &remotingSink{turn: t}
	producer, wire, err := topic.connect(ctx)
	if err != nil {
		return sample{}, err
	}
	defer producer.Close()
	generator := load.New(producer, wire, bodyBytes, load.MaxInFlight)
	limit := load.Limit{Sends: t.messages(bodyBytes), Duration: t.duration, Rate: perSecond}
	consumer, err := follow(ctx, t.host, generator, load.Group{Name: t.topic, Topic: t.topic, Route: topic.route, Batch: pullSize})
	if err != nil {
		return sample{}, err
	}
	var result load.Result
	s, err := t.timed(func() (_ int64, err error) {
		result, err = generator.Run(ctx, limit)
		return result.Confirmed, err
	})
	if err := errors.Join(err, consumer.stopAt(result.Confirmed)); err != nil {
		return sample{}, err
	}
	s.setLatency(result.Latency)
	s.Figures[confirmP99] = s.Figures[p99]
	s.setLatency(consumer.latency)
	s.Note = refusals(result)
	return s, nil
}

// A follower consumes a generator's messages as they come.
type follower struct {
	received atomic.Int64
	stop     context.CancelFunc
	// latency and err may be read once ended is closed.
	ended   chan struct{}
	latency *ddsketch.DDSketch
	err     error
}

func follow(ctx context.Context, host string, generator *load.Generator, group load.Group) (*follower, error) {
	const accuracy, settle = 0.01, 200 * time.Millisecond
	latency, err := ddsketch.NewDefaultDDSketch(accuracy)
	if err != nil {
		return nil, err
	}
	conn, err := net.Dial("tcp", host+server.BrokerPort)
	if err != nil {
		return nil, err
	}
	f := &follower{ended: make(chan struct{}), latency: latency}
	ctx, f.stop = context.WithCancel(ctx)
	drain := load.Drain{Number: func(body []byte) (int64, bool) {
		message, sent := generator.Number(body)
		if sent {
			_ = latency.Add(float64(generator.Age(message))) // It takes any duration.
			f.received.Add(1)
		}
		return message, sent
	}}
	go func() {
		defer close(f.ended)
		defer conn.Close()
		if _, _, err := drain.Run(ctx, conn, &load.LongPolls{Pulls: load.Pulls{Group: group}}); ctx.Err() == nil {
			f.err = err
		}
	}()
	time.Sleep(settle) // The first pulls create the group.
	return f, nil
}

// stopAt waits for count messages. A drain ends by itself when none comes for long.
func (f *follower) stopAt(count int64) error {
	defer f.stop()
	for f.received.Load() < count {
		select {
		case <-f.ended:
			return errors.Join(fmt.Errorf("%d of %d confirmed messages arrived", f.received.Load(), count), f.err)
		case <-time.After(10 * time.Millisecond):
		}
	}
	f.stop()
	<-f.ended
	return f.err
}
