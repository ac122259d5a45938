package main

import (
	"context"
	"errors"
	"os"
	"time"
)

const (
	quietP99   figure = "p99 alone, ms"
	slowdown   figure = "p99 over that alone"
	replayRate figure = "Replayed a second"
)

var isolationRow = row{
	name: "isolation", title: "One group's send to receipt, while 64 consumers of another replay a backlog",
	contenders: []contender{{peer: millrace, run: measureIsolation, once: true, cold: true}},
	targets:    []target{{Figure: slowdown, AtMost: 2}},
}

func measureIsolation(ctx context.Context, t *turn) (sample, error) {
	const bodyBytes, consumers = 1024, 64
	count := t.scaled(5e9) / bodyBytes
	if _, err := t.fill(ctx, t.topic, count, bodyBytes); err != nil {
		return sample{}, err
	}
	quiet, err := t.runTraffic(ctx, probe(t.duration)...)
	if err != nil {
		return sample{}, err
	}
	busy, replayed, err := t.during(ctx, probe(24*time.Hour), replay(t.topic, "replay", count, consumers))
	alone, beside := quiet.Received.Latency, busy.Received.Latency
	return sample{Figures: map[figure]float64{
		p50: beside.P50Ms, p99: beside.P99Ms, quietP99: alone.P99Ms, slowdown: beside.P99Ms / alone.P99Ms, replayRate: replayed.Received.PerSecond,
	}}, err
}

// probe is the arguments with which a group times 1,000 messages a second from send to receipt.
func probe(length time.Duration) []string {
	return []string{"--topic", "live", "--group", "live", "--size", "1024", "--rate", "1000", "--duration", length.String()}
}

// during runs probe for as long as load takes. The load gives way on the core that the two share,
// so that what delays the probe is the server.
func (in *instance) during(ctx context.Context, probe, load []string) (probed, loaded outcome, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	probing, err := in.startTraffic(ctx, nil, probe...)
	if err != nil {
		return probed, loaded, err
	}
	loading, err := in.startTraffic(ctx, []string{"chrt", "--idle", "0"}, load...)
	if err == nil {
		loaded, err = loading.finish()
	}
	err = errors.Join(err, probing.Process.Signal(os.Interrupt))
	probed, probeErr := probing.finish()
	if err = errors.Join(err, probeErr); err == nil && probed.Received.Messages == 0 {
		err = errors.New("the replay was over before a message had been timed: raise -volume")
	}
	return probed, loaded, err
}
