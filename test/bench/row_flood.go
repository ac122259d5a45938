package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/millrace/millrace/test/internal/process"
)

const (
	sentRate    figure = "Trees sent a second"
	countedRate figure = "Trees counted a second"
)

var floodRow = row{
	name: "cat-flood", title: "Send to receipt, while CAT clients send all that the same server will take",
	contenders: []contender{{peer: millrace, run: measureFlood, once: true, cold: true}},
	targets:    []target{{Figure: slowdown, AtMost: 2}},
}

func measureFlood(ctx context.Context, t *turn) (sample, error) {
	length := t.duration / 2
	quiet, err := t.runTraffic(ctx, probe(length/2)...)
	if err != nil {
		return sample{}, err
	}
	work := &trees{site: usualSite}
	if err := work.connect(ctx, t.instance); err != nil {
		return sample{}, err
	}
	probing, err := t.startTraffic(ctx, nil, probe(length)...)
	if err != nil {
		return sample{}, err
	}
	flooded := make(chan error)
	go func() { flooded <- work.flood(length) }()
	busy, err := probing.finish()
	err = errors.Join(err, <-flooded)
	behind, statusErr := work.behind()
	alone, beside := quiet.Received.Latency, busy.Received.Latency
	return sample{Figures: map[figure]float64{
		p50: beside.P50Ms, p99: beside.P99Ms, quietP99: alone.P99Ms, slowdown: beside.P99Ms / alone.P99Ms,
		sentRate: float64(work.sender.Frames) / length.Seconds(), countedRate: float64(work.sender.Frames-behind) / length.Seconds(),
	}}, errors.Join(err, statusErr)
}

// flood gives way on the load's core, so that what delays the probe is the server. Its thread ends with the goroutine.
func (w *trees) flood(length time.Duration) error {
	runtime.LockOSThread()
	link, err := os.Readlink("/proc/thread-self")
	if err != nil {
		return err
	}
	err = process.Run(exec.Command("chrt", "--idle", "--pid", "0", filepath.Base(link)))
	for end := time.Now().Add(length); err == nil && time.Now().Before(end); {
		err = w.sender.Send(1 << 20)
	}
	return err
}
