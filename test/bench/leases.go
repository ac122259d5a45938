package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// measureLeases gives the rate at which one group leases and acks a backlog.
func measureLeases(ctx context.Context, r *rig) error {
	volume, bodyBytes := r.size("backlog", 2e9, "bytes of bodies to consume"), r.size("size", 1024, "bytes in a body")
	consumers, rounds := r.flags.Int("consumers", 4, "members of the group"), r.flags.Int("rounds", 3, "groups that consume it, one after another")
	if err := r.start(ctx); err != nil {
		return err
	}
	count := max(*volume / *bodyBytes, 1)
	filled, err := r.fill(ctx, topic, count, *bodyBytes)
	if err != nil {
		return err
	}
	fmt.Printf("Sent %d messages of %s in batches, %.0f a second\n", count, humanize.IBytes(*bodyBytes), filled.Confirmed.PerSecond)
	var rates []float64
	for round := range max(*rounds, 1) {
		before, errBefore := usageOf(r.PID())
		o, err := r.runTraffic(ctx, replay(topic, round, count, *consumers)...)
		after, errAfter := usageOf(r.PID())
		if err := errors.Join(err, errBefore, errAfter); err != nil {
			return err
		}
		rates = append(rates, o.Received.PerSecond)
		fmt.Printf("Round %d: %d consumers leased and acked %.0f a second, with %s of the server's CPU for each\n",
			round+1, *consumers, o.Received.PerSecond, (after.cpu-before.cpu)/time.Duration(count))
	}
	fmt.Printf("Median: %.0f a second\n", middle(rates))
	return nil
}

// maxSlowdown is how much a replay may raise another group's p99.
const maxSlowdown = 2

// measureIsolation times one group's messages from send to receipt, alone and then while another group replays a backlog.
func measureIsolation(ctx context.Context, r *rig) error {
	volume, bodyBytes := r.size("backlog", 5e9, "bytes of bodies to replay"), r.size("size", 1024, "bytes in a body")
	consumers, rounds := r.flags.Int("consumers", 64, "members of the group that replays"), r.flags.Int("rounds", 3, "pairs of runs")
	rate, quietFor := r.flags.Int("rate", 1000, "timed messages a second"), r.flags.Duration("quiet", 10*time.Second, "length of a quiet run")
	if err := r.start(ctx); err != nil {
		return err
	}
	count := max(*volume / *bodyBytes, 1)
	if _, err := r.fill(ctx, topic, count, *bodyBytes); err != nil {
		return err
	}
	probe := func(length time.Duration) []string {
		return []string{"--topic", "live", "--group", "live", "--size", fmt.Sprint(*bodyBytes), "--rate", fmt.Sprint(*rate), "--duration", length.String()}
	}
	var quietP99, busyP99 []float64
	for round := range max(*rounds, 1) {
		quiet, err := r.runTraffic(ctx, probe(*quietFor)...)
		if err != nil {
			return err
		}
		busy, replayed, err := r.during(ctx, probe(24*time.Hour), replay(topic, round, count, *consumers))
		if err != nil {
			return err
		}
		q, b := quiet.Received.Latency, busy.Received.Latency
		quietP99, busyP99 = append(quietP99, q.P99Ms), append(busyP99, b.P99Ms)
		fmt.Printf("Round %d: quiet p50 %.2f ms, p99 %.2f ms; p50 %.2f ms, p99 %.2f ms over %d messages while %d consumers replayed %s at %.0f a second\n",
			round+1, q.P50Ms, q.P99Ms, b.P50Ms, b.P99Ms, busy.Received.Messages, *consumers, humanize.Bytes(count**bodyBytes), replayed.Received.PerSecond)
	}
	slowdown := middle(busyP99) / middle(quietP99)
	fmt.Printf("Median p99: %.2f ms quiet, %.2f ms during the replay: %.2f times\n", middle(quietP99), middle(busyP99), slowdown)
	if slowdown > maxSlowdown {
		return fmt.Errorf("the replay raises the other group's p99 by more than %d times", maxSlowdown)
	}
	return nil
}

// during runs probe for as long as load takes. The load gives way on the core that the two share,
// so that what delays the probe is the server.
func (r *rig) during(ctx context.Context, probe, load []string) (probed, loaded outcome, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	probing, err := r.startTraffic(ctx, nil, probe...)
	if err != nil {
		return probed, loaded, err
	}
	loading, err := r.startTraffic(ctx, []string{"chrt", "--idle", "0"}, load...)
	if err == nil {
		loaded, err = loading.finish()
	}
	err = errors.Join(err, probing.Process.Signal(os.Interrupt))
	probed, probeErr := probing.finish()
	if err = errors.Join(err, probeErr); err == nil && probed.Received.Messages == 0 {
		err = errors.New("the replay was over before a message had been timed: raise -backlog")
	}
	return probed, loaded, err
}

func middle(values []float64) float64 { return figures(slices.Sorted(slices.Values(values))).median() }
