package main

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/server"
)

const (
	// leasingConsumers, with a clientBatch each, hold about the 1,000 messages that JetStream allows unacked.
	leasingConsumers = 32

	singleAcksRate figure = "With an ack for each, a second"
)

var leasesRow = row{
	name: "leases", title: "Lease and ack, 1 KiB, about 1,000 at a time",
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
		singly, err := b.pop(ctx, t, limit{duration: t.duration / 8, volumeBytes: t.volumeBytes / 4}, true)
		if err != nil {
			return sample{}, err
		}
		s, err := b.pop(ctx, t, t.limit, false)
		if err == nil {
			s.Figures[singleAcksRate] = singly.Figures[rate]
		}
		return s, err
	}}
}

func (b *backlog) pop(ctx context.Context, t *turn, l limit, ackSingly bool) (sample, error) {
	group, err := b.group(t, fmt.Sprint(ackSingly), clientBatch)
	if err != nil {
		return sample{}, err
	}
	s, received, err := b.drain(ctx, t, l, server.BrokerPort, "", &load.Pops{Group: group, Consumers: leasingConsumers, AckSingly: ackSingly})
	if err != nil {
		return sample{}, err
	}
	return s, awaitConsumed(ctx, t, group, received)
}

func fetcher(p *peer) contender {
	b := &backlog{over: overJetStream}
	return contender{peer: p, prepare: b.prepare, run: func(ctx context.Context, t *turn) (s sample, err error) {
		err = t.manageStreams(func(streams nats.JetStreamManager) error {
			consumer, err := streams.AddConsumer(b.topic, &nats.ConsumerConfig{Durable: t.topic, AckPolicy: nats.AckExplicitPolicy})
			if err != nil {
				return err
			}
			var received int64
			source := load.Fetches{Stream: b.topic, Consumer: t.topic, Window: int64(consumer.Config.MaxAckPending)}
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
