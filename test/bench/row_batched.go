package main

import (
	"context"
	"net"

	"github.com/millrace/millrace/test/bench/load"
)

const batchSize = 128

var batchedSends = sends{bodyBytes: 1024, inFlight: 32}

var batchedSendsRow = row{
	name: "batched", title: "Batched sends, 1 KiB, 32 batches of 128 in flight",
	contenders: []contender{
		{peer: millrace, run: batchedSends.over(overRemotingBatches)},
		{peer: rocketMQ, run: batchedSends.over(overRemotingBatches)},
		{peer: rocketMQFsync, run: batchedSends.over(overRemotingBatches), once: true},
		{peer: kafka, run: batchedSends.over(overKafka(batchSize))},
		{peer: kafkaFsync, run: batchedSends.over(overKafka(batchSize)), once: true},
	},
	targets: []target{
		{Figure: rate, Against: kafka.name, AtLeast: 2},
		{Figure: rate, Against: rocketMQ.name, AtLeast: 3},
		{Figure: peakMemory, AtMost: 256},
	},
}

func overRemotingBatches(t *turn) sink { return batchSink{&remotingSink{turn: t}} }

type batchSink struct{ *remotingSink }

func (b batchSink) connect(ctx context.Context) (net.Conn, load.Wire, error) {
	conn, _, err := b.remotingSink.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	wire, err := load.NewRocketMQBatches(b.topic, b.route, batchSize)
	if err != nil {
		conn.Close()
	}
	return conn, wire, err
}
