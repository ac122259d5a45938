package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/cmd/millrace/bench"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func newBench() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure how fast a server takes and delivers messages",
		Long: `Send messages and consume them by lease, and print the rates and latencies.

The messages are real: they take disk space until the server's retention time is over.`,
		Example: "  millrace bench\n  millrace bench --rate 1000 --duration 1m\n  millrace bench --only send --count 1000000 --size 128B",
		Args:    arguments(0, 0),
	}
	server, output, flags := brokerFlag(cmd), formatFlag(cmd), cmd.Flags()
	plan := bench.Plan{Notice: func(err error) { warn(cmd, "%v", err) }}
	flags.StringVar(&plan.Topic, "topic", "millrace-bench", "the topic to use")
	flags.StringVar(&plan.Group, "group", "millrace-bench", "the consumer group to use")
	flags.DurationVar(&plan.Duration, "duration", 5*time.Second, "how long to run; with --count, the default is no limit")
	flags.Int64Var(&plan.Count, "count", 0, "stop after this many messages")
	flags.IntVar(&plan.Rate, "rate", 0, "messages to send each second; the default is as many as are taken")
	flags.IntVar(&plan.Consumers, "consumers", 1, "members of the group, each with its own connection")
	flags.DurationVar(&plan.Delay, "delay", 0, "deliver each message this much later")
	flags.DurationVar(&plan.Spread, "delay-spread", 0, "add a random delay of up to this much")
	size := flags.String("size", "1KiB", "the size of each body")
	only := flags.String("only", "", "do one half: `send|consume`")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if flags.Changed("count") && !flags.Changed("duration") {
			plan.Duration = math.MaxInt64
		}
		bodyBytes, err := humanize.ParseBytes(*size)
		switch {
		case err != nil || bodyBytes < bench.MinBodyBytes || bodyBytes > wire.MaxBodyBytes:
			return usageError(cmd, fmt.Errorf("--size %q is not a size from %d B to 4 MiB", *size, bench.MinBodyBytes))
		case *only != "" && *only != "send" && *only != "consume":
			return usageError(cmd, errors.New("--only takes send or consume"))
		case plan.Duration <= 0 || plan.Consumers < 1 || flags.Changed("count") && plan.Count < 1:
			return usageError(cmd, errors.New("--duration, --count and --consumers must be positive"))
		case plan.Rate < 0 || plan.Delay < 0 || plan.Spread < 0:
			return usageError(cmd, errors.New("--rate, --delay and --delay-spread cannot be negative"))
		}
		plan.BodyBytes, plan.Send, plan.Consume = int(bodyBytes), *only != "consume", *only != "send"
		cfg, err := server.clientConfig()
		if err != nil {
			return err
		}
		result, err := bench.Run(cmd.Context(), cfg, plan)
		if err != nil {
			return server.explain(err)
		}
		if r := result.Received; r != nil && r.Repeats > 0 {
			warn(cmd, "%d deliveries were repeats, and are not counted", r.Repeats)
		}
		return show(cmd.OutOrStdout(), *output, result, benchTable)
	}
	return cmd
}

func benchTable(r bench.Result) [][]string {
	table := [][]string{{"", "MESSAGES", "PER SECOND", "BYTES PER SECOND", "P50", "P99", "MAX"}}
	add := func(name string, f *bench.Figures) {
		if f == nil {
			return
		}
		row := []string{name, humanize.Comma(f.Messages), humanize.Comma(int64(f.PerSecond)), humanize.IBytes(uint64(f.BytesPerSecond)), "-", "-", "-"}
		if l := f.Latency; l != nil {
			for i, millis := range []float64{l.P50Ms, l.P99Ms, l.MaxMs} {
				row[4+i] = strconv.FormatFloat(millis, 'f', 2, 64) + " ms"
			}
		}
		table = append(table, row)
	}
	add("Confirmed", r.Confirmed)
	add("Received", r.Received)
	return table
}
