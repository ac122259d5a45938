package main

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/server"
)

const (
	// leasedAtOnce keeps each server busy, even one that waits for its disk.
	leasedAtOnce     = 4096
	leasingConsumers = leasedAtOnce / clientBatch

	singleAcksRate figure = "With an ack for each, a second"
	largePopsRate  figure = "With 1,024 in a pop, a second"
)

var leasesRow = row{
	name: "leases", title: "Lease and ack, 1 KiB, 4,096 at a time",
	contenders: []contender{popper(millrace), popper(rocketMQ), fetcher(jetStream)},
	targets: []target{
		{Figure: rate, Against: rocketMQ.name, AtLeast: 5},
		{Figure: rate, Against: jetStream.name, AtLeast: 2},
		{Figure: peakMemory, AtMost: 256},
	},
}

func popper(p *peer) contender {
	b := &backlog{over: overRemoting}
	return contender{peer: p, prepare: b.prepare, run: func(ctx context.Context, t *turn) (sample, error) {
		singly, err := b.pop(ctx, t, limit{duration: t.duration / 8, volumeBytes: t.volumeBytes / 4}, "singly", &load.Pops{Consumers: leasingConsumers, AckSingly: true})
		if err != nil {
			return sample{}, err
		}
		s, err := b.pop(ctx, t, t.limit, "batched", &load.Pops{Consumers: leasingConsumers})
		if err != nil {
			return sample{}, err
		}
		if s.Figures[singleAcksRate] = singly.Figures[rate]; p == millrace { // RocketMQ refuses more than 32
			var large sample
			large, err = b.pop(ctx, t, t.limit, "large", &load.Pops{Consumers: 4})
			s.Figures[largePopsRate] = large.Figures[rate]
		}
		return s, err
	}}
}

func (b *backlog) pop(ctx context.Context, t *turn, l limit, part string, pops *load.Pops) (_ sample, err error) {
	if pops.Group, err = b.group(t, part, leasedAtOnce/pops.Consumers); err != nil {
		return sample{}, err
	}
	s, received, err := b.drain(ctx, t, l, server.BrokerPort, "", pops)
	if err != nil {
		return sample{}, err
	}
	return s, awaitConsumed(ctx, t, pops.Group, received)
}

func fetcher(p *peer) contender {
	b := &backlog{over: overJetStream}
	return contender{peer: p, prepare: b.prepare, run: func(ctx context.Context, t *turn) (s sample, err error) {
		err = t.manageStreams(func(streams nats.JetStreamManager) error {
			consumer, err := streams.AddConsumer(b.topic, &nats.ConsumerConfig{Durable: t.topic, AckPolicy: nats.AckExplicitPolicy, MaxAckPending: leasedAtOnce})
			if err != nil {
				return err
			}
			var received int64
			source := load.Fetches{Stream: b.topic, Consumer: t.topic, Window: leasedAtOnce}
			if s, received, err = b.drain(ctx, t, t.limit, natsPort, load.JetStreamHello, source); err != nil {
				return err
			}
			s.Figures[singleAcksRate] = s.Figures[rate]
			return t.await(ctx, func() error {
				if consumer, err = streams.ConsumerInfo(b.topic, t.topic); err == nil && int64(consumer.AckFloor.Stream) != received {
					err = fmt.Errorf("%d messages were acked, and the consumer has passed %d", received, consumer.AckFloor.Stream)
				}
				return err
			})
		})
		return s, err
	}}
}
