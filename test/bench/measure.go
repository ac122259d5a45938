package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/test/bench/load"
)

const (
	// nativeWarmUp lets a server without a JIT open its files and grow its buffers.
	nativeWarmUp = time.Second
	// indexTimeout is for servers that index messages some time after confirming them.
	indexTimeout = time.Minute
)

// A workload is what the load does.
type workload struct {
	bodyBytes, inFlight int
}

func (w workload) String() string {
	return fmt.Sprintf("Single sends of %s, %d in flight", humanize.IBytes(uint64(w.bodyBytes)), w.inFlight)
}

// A measurement is one run of one peer.
type measurement struct {
	load.Result
	serverCPU, loadCPU time.Duration
	peakRSSBytes       uint64
}

// A series is a peer's runs of one workload.
type series struct {
	peer string
	runs []measurement
}

type bench struct {
	options
	scratch, host string
	starters      map[string]starter
}

func (b *bench) install() error {
	b.starters = map[string]starter{}
	for _, p := range b.peers {
		fmt.Fprintln(os.Stderr, "preparing", p.name)
		start, err := p.install(filepath.Join(b.scratch, p.name))
		if err != nil {
			return fmt.Errorf("prepare %s: %w", p.name, err)
		}
		b.starters[p.name] = start
	}
	return nil
}

// compare takes the peers in turn, so that a slow spell of the machine meets all.
func (b *bench) compare(ctx context.Context, work workload) ([]series, error) {
	results := make([]series, len(b.peers))
	for round := 1; round <= b.rounds; round++ {
		for i, p := range b.peers {
			m, err := b.measure(ctx, p, work)
			if err != nil {
				return nil, fmt.Errorf("%s, round %d: %w", p.name, round, err)
			}
			fmt.Fprintf(os.Stderr, "round %d: %s: %s msg/s, %s in %.1f s, all stored\n", round, p.name,
				whole(m.rate()), humanize.Bytes(uint64(m.Confirmed)*uint64(work.bodyBytes)), m.Elapsed.Seconds())
			results[i] = series{p.name, append(results[i].runs, m)}
		}
	}
	return results, nil
}

// measure starts a fresh server, warms it up, times it, checks it and removes it.
func (b *bench) measure(ctx context.Context, p peer, work workload) (measurement, error) {
	dir, err := os.MkdirTemp(b.scratch, "run-")
	if err != nil {
		return measurement{}, err
	}
	defer os.RemoveAll(dir)
	syscall.Sync() // What the last server left unwritten must not slow this one.
	server, err := b.starters[p.name](ctx, site{host: b.host, dir: dir, wrapper: pinned(b.serverCPU)})
	if err != nil {
		return measurement{}, err
	}
	defer server.kill()
	conn, wire, err := server.connect(ctx)
	if err != nil {
		return measurement{}, err
	}
	defer conn.Close()

	generator := load.New(conn, wire, work.bodyBytes, work.inFlight)
	warmUp := load.Limit{Sends: load.MaxSends / 2, Duration: nativeWarmUp}
	if p.jvm {
		warmUp.Duration = b.warmUp
	}
	warm, err := generator.Run(ctx, warmUp)
	if err != nil {
		return measurement{}, fmt.Errorf("warm up: %w", err)
	}
	limit := load.Limit{Sends: int64(b.volumeBytes)/int64(work.bodyBytes) + 1, Duration: b.duration}
	m, err := timeRun(ctx, server, generator, limit)
	if err != nil {
		return measurement{}, err
	}
	if m.Confirmed == 0 {
		return measurement{}, fmt.Errorf("no send was confirmed; %d were refused: %s", m.Refused, m.FirstRefusal)
	}
	return m, verify(server, generator, warm.Confirmed+m.Confirmed)
}

func timeRun(ctx context.Context, server instance, generator *load.Generator, limit load.Limit) (measurement, error) {
	both := func() (ofServer, ofLoad usage, err error) {
		ofServer, serverErr := usageOf(server.pid())
		ofLoad, loadErr := usageOf(os.Getpid())
		return ofServer, ofLoad, errors.Join(serverErr, loadErr)
	}
	serverBefore, loadBefore, err := both()
	if err != nil {
		return measurement{}, err
	}
	result, err := generator.Run(ctx, limit)
	if err != nil {
		return measurement{}, err
	}
	serverAfter, loadAfter, err := both()
	return measurement{
		Result:       result,
		serverCPU:    serverAfter.cpu - serverBefore.cpu,
		loadCPU:      loadAfter.cpu - loadBefore.cpu,
		peakRSSBytes: serverAfter.peakRSSBytes,
	}, err
}

// verify checks that the server holds exactly the sends that it confirmed.
func verify(server instance, generator *load.Generator, confirmed int64) error {
	count, sample, err := server.stored()
	for deadline := time.Now().Add(indexTimeout); err == nil && count < confirmed && time.Now().Before(deadline); {
		time.Sleep(time.Second)
		count, sample, err = server.stored()
	}
	if err != nil {
		return fmt.Errorf("read back: %w", err)
	}
	if count != confirmed {
		return fmt.Errorf("%d sends were confirmed, but %d are stored", confirmed, count)
	}
	for _, body := range sample {
		if !generator.Sent(body) {
			return fmt.Errorf("a stored body of %d bytes was never sent: %.32x", len(body), body)
		}
	}
	return nil
}
