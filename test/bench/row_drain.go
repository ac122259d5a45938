package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/server"
)

const (
	coldRate  figure = "Cold, a second"
	largeRate figure = "Asking for 1,024, a second"
)

var drainRow = row{
	name: "drain", title: "Draining a backlog by offset, 1 KiB, 32 in a pull",
	contenders: []contender{drainer(millrace), drainer(rocketMQ)},
	targets: []target{
		{Figure: rate, Against: rocketMQ.name, AtLeast: 3},
		{Figure: coldRate, Against: rocketMQ.name, AtLeast: 3},
		{Figure: peakMemory, AtMost: 256},
	},
}

func drainer(p *peer) contender {
	b := &backlog{over: overRemoting}
	return contender{peer: p, prepare: b.prepare, run: func(ctx context.Context, t *turn) (sample, error) {
		if t.warmUp {
			warm, _, err := b.pull(ctx, t, "warm", clientBatch)
			return warm, err
		}
		cold, err := b.pullCold(ctx, t) // which brings the backlog into memory for the others
		if err != nil {
			return sample{}, err
		}
		large, _, largeErr := b.pull(ctx, t, "large", 1024)
		warm, _, err := b.pull(ctx, t, "warm", clientBatch)
		if err = errors.Join(largeErr, err); err == nil {
			warm.Figures[coldRate], warm.Figures[largeRate] = cold.Figures[rate], large.Figures[rate]
		}
		return warm, err
	}}
}

func (b *backlog) pull(ctx context.Context, t *turn, part string, batch int) (sample, int64, error) {
	group, err := b.group(t, part, batch)
	if err != nil {
		return sample{}, 0, err
	}
	return b.drain(ctx, t, t.limit, server.BrokerPort, "", &load.Pulls{Group: group})
}

// pullCold fails unless the messages really came from the disk.
func (b *backlog) pullCold(ctx context.Context, t *turn) (sample, error) {
	pid := t.servers[0].PID()
	if err := evict(t.dir, pid); err != nil {
		return sample{}, fmt.Errorf("empty the page cache: %w", err)
	}
	before, beforeErr := diskBytesRead(pid)
	s, received, err := b.pull(ctx, t, "cold", clientBatch)
	after, afterErr := diskBytesRead(pid)
	// A server may hold its newest messages in memory of its own.
	const ownCacheBytes = 32 << 20
	if err = errors.Join(beforeErr, err, afterErr); err == nil && after-before+ownCacheBytes < received*backlogBodyBytes {
		err = fmt.Errorf("the backlog was not cold: %d messages took only %d bytes from the disk", received, after-before)
	}
	return s, err
}
