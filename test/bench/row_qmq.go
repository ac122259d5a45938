package main

import (
	"context"
	"net"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/server"
)

const (
	leasedRate figure = "Leased and acked a second"
	ownQMQ     string = "millrace-qmq"
)

var qmqRow = row{
	name: "qmq", title: "QMQ's protocol beside RocketMQ's, 1 KiB: single sends, then lease and ack",
	contenders: []contender{{name: ownQMQ, peer: millrace, run: sendAndPullQMQ}, {peer: millrace, run: sendAndPop}},
	targets: []target{
		{Figure: rate, Of: ownQMQ, Against: millrace.name, AtLeast: 0.8},
		{Figure: leasedRate, Of: ownQMQ, Against: millrace.name, AtLeast: 0.8},
	},
}

func sendAndPop(ctx context.Context, t *turn) (sample, error) {
	b := &backlog{over: overRemoting}
	s, err := b.fill(ctx, t, t.duration)
	if err != nil {
		return sample{}, err
	}
	leased, err := b.pop(ctx, t, t.limit, "pop", &load.Pops{Consumers: leasingConsumers})
	s.Figures[leasedRate] = leased.Figures[rate]
	return s, err
}

func sendAndPullQMQ(ctx context.Context, t *turn) (sample, error) {
	group := load.Group{Name: t.topic + "-qmq", Topic: t.topic, Batch: clientBatch}
	if err := subscribeQMQ(ctx, t, group); err != nil {
		return sample{}, err
	}
	b := &backlog{over: overQMQ}
	s, err := b.fill(ctx, t, t.duration)
	if err == nil {
		group, err = b.group(t, "qmq", clientBatch)
	}
	if err != nil {
		return sample{}, err
	}
	leased, received, err := b.drain(ctx, t, t.limit, server.QMQPort, "", &load.QMQPulls{Group: group, Consumers: leasingConsumers})
	if err != nil {
		return sample{}, err
	}
	s.Figures[leasedRate] = leased.Figures[rate]
	return s, awaitConsumed(ctx, t, group, received)
}

// subscribeQMQ precedes the sends, since a QMQ group begins at the end.
func subscribeQMQ(ctx context.Context, t *turn, group load.Group) error {
	conn, err := net.Dial("tcp", t.host+server.QMQPort)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, _, err = new(load.Drain).Run(ctx, conn, &load.QMQPulls{Group: group, Consumers: 1})
	return err
}
