// Command bench measures Millrace beside its peers, with the server on one core
// and the load on another. It fails if Millrace misses its targets.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/loopback"
)

const maxBodyBytes = 1 << 20

type options struct {
	peers              []peer
	sizes              []int
	inFlight, rounds   int
	duration, warmUp   time.Duration
	volumeBytes        uint64
	dir                string
	serverCPU, loadCPU int
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := dispatch(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func dispatch(ctx context.Context) error {
	if len(os.Args) > 1 && scenarios[os.Args[1]] != nil {
		return runScenario(ctx, os.Args[1], os.Args[2:])
	}
	o, err := parseFlags()
	if err != nil {
		return err
	}
	return run(ctx, o)
}

func parseFlags() (options, error) {
	var o options
	names := flag.String("peers", "millrace,jetstream,rocketmq", "servers to measure, separated by commas")
	sizes := flag.String("size", "1KiB", "body sizes, separated by commas")
	volume := flag.String("volume", "2GB", "a run ends once it has sent this much, or at -duration")
	flag.IntVar(&o.inFlight, "in-flight", 1024, "sends that may await their reply")
	flag.IntVar(&o.rounds, "rounds", 5, "runs of each peer, interleaved")
	flag.DurationVar(&o.duration, "duration", 20*time.Second, "a run ends after this long, or at -volume")
	flag.DurationVar(&o.warmUp, "jvm-warm-up", 45*time.Second, "unmeasured load before each run of a Java server")
	flag.StringVar(&o.dir, "dir", os.TempDir(), "directory on the disk to measure")
	flag.IntVar(&o.serverCPU, "server-cpu", 0, "core for the server")
	flag.IntVar(&o.loadCPU, "load-cpu", 1, "core for the load")
	flag.Parse()

	for name := range strings.SplitSeq(*names, ",") {
		i := slices.IndexFunc(peers, func(p peer) bool { return p.name == name })
		if i < 0 {
			return o, fmt.Errorf("-peers: %q is not one of %s, millrace-qmq or millrace-unindexed", name, flag.Lookup("peers").DefValue)
		}
		o.peers = append(o.peers, peers[i])
	}
	for text := range strings.SplitSeq(*sizes, ",") {
		size, err := humanize.ParseBytes(text)
		if err != nil || size < load.MinBodyBytes || size > maxBodyBytes {
			return o, fmt.Errorf("-size: %q is not a size from %d B to %s", text, load.MinBodyBytes, humanize.IBytes(maxBodyBytes))
		}
		o.sizes = append(o.sizes, int(size))
	}
	var err error
	switch o.volumeBytes, err = humanize.ParseBytes(*volume); {
	case err != nil:
		return o, fmt.Errorf("-volume: %w", err)
	case flag.NArg() > 0:
		return o, fmt.Errorf("%q is none of the scenarios %v", flag.Arg(0), slices.Sorted(maps.Keys(scenarios)))
	case o.inFlight < 1 || o.inFlight > load.MaxInFlight:
		return o, fmt.Errorf("-in-flight must be from 1 to %d", load.MaxInFlight)
	case o.rounds < 1:
		return o, errors.New("-rounds must be at least 1")
	case o.serverCPU == o.loadCPU:
		return o, errors.New("-server-cpu and -load-cpu must differ")
	}
	return o, nil
}

func run(ctx context.Context, o options) error {
	if err := checkMachine(o.dir); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(o.dir, "millrace-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	host, release, err := loopback.Claim()
	if err != nil {
		return err
	}
	defer release()

	b := bench{options: o, scratch: dir, host: host}
	if err := b.install(); err != nil {
		return err
	}
	if err := pinSelf(o.loadCPU); err != nil {
		return err
	}
	var misses error
	for _, size := range o.sizes {
		work := workload{bodyBytes: size, inFlight: o.inFlight}
		results, err := b.compare(ctx, work)
		if err != nil {
			return err
		}
		if err := report(os.Stdout, work, results); err != nil {
			return err
		}
		misses = errors.Join(misses, judge(os.Stdout, work, results))
	}
	return misses
}
