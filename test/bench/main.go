// Command bench measures Millrace beside its peers, with the server on one core
// and the load on another. It fails if Millrace misses a target.
//
//	bench [flags]                        measures, and prints the tables
//	bench report [-chart FILE] FILE...   prints the tables of earlier runs
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

// fullVolumeBytes is the least that a full run writes, unless its time is up first.
const fullVolumeBytes = 2e9

type options struct {
	rows               []row
	rounds             int
	limit              limit
	jvmWarmUp          time.Duration
	dir, out           string
	serverCPU, loadCPU int
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := dispatch(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func dispatch(ctx context.Context, args []string) error {
	if len(args) > 0 && args[0] == "report" {
		return reportFiles(args[1:])
	}
	o, err := parseFlags(args)
	if err != nil {
		return err
	}
	results, err := measure(ctx, o)
	writeMarkdown(os.Stdout, results)
	return errors.Join(err, faults(results))
}

func parseFlags(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	rowNames := flags.String("rows", strings.Join(namesOf(rows), ","), "rows to measure, separated by commas")
	peerNames := flags.String("peers", "", "contenders to measure, separated by commas (default all)")
	volume := flags.String("volume", humanize.Bytes(fullVolumeBytes), "a run ends once it has moved this much, or at -duration")
	flags.DurationVar(&o.limit.duration, "duration", 20*time.Second, "a run ends after this long, or at -volume")
	flags.IntVar(&o.rounds, "rounds", 5, "runs of each contender, interleaved")
	flags.DurationVar(&o.jvmWarmUp, "jvm-warm-up", 40*time.Second, "the most unmeasured load for a JVM that has just started")
	flags.StringVar(&o.out, "out", "", "JSON file that takes the results as they come")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "directory on the disk to measure")
	flags.IntVar(&o.serverCPU, "server-cpu", 0, "core for the server")
	flags.IntVar(&o.loadCPU, "load-cpu", 1, "core for the load")
	_ = flags.Parse(args) // It exits on an error.

	volumeBytes, err := humanize.ParseBytes(*volume)
	o.limit.volumeBytes = int64(volumeBytes)
	switch {
	case err != nil:
		return o, fmt.Errorf("-volume: %w", err)
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is neither a flag nor the command report", flags.Arg(0))
	case o.rounds < 1 || o.limit.volumeBytes < 1 || o.limit.duration <= 0:
		return o, errors.New("-rounds, -volume and -duration must be above 0")
	case o.serverCPU == o.loadCPU:
		return o, errors.New("-server-cpu and -load-cpu must differ")
	}
	o.rows, err = choose(rows, splitList(*rowNames), splitList(*peerNames))
	return o, err
}

func splitList(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

// choose returns the named rows with only the named contenders, or with all if none is named.
func choose(all []row, rowNames, peerNames []string) ([]row, error) {
	var chosen []row
	var offered []string
	for _, name := range rowNames {
		i := slices.Index(namesOf(all), name)
		if i < 0 {
			return nil, fmt.Errorf("-rows: %q is not one of %v", name, namesOf(all))
		}
		r := all[i]
		r.contenders = slices.DeleteFunc(slices.Clone(r.contenders), func(c contender) bool {
			offered = append(offered, c.label())
			return len(peerNames) > 0 && !slices.Contains(peerNames, c.label())
		})
		if len(r.contenders) > 0 {
			chosen = append(chosen, r)
		}
	}
	slices.Sort(offered)
	for _, name := range peerNames {
		if !slices.Contains(offered, name) {
			return nil, fmt.Errorf("-peers: %q is not one of %v", name, slices.Compact(slices.Clone(offered)))
		}
	}
	return chosen, nil
}
