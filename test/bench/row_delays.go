package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/test/internal/process"
)

const (
	// patience is how long old segments may take to go.
	patience = 10 * time.Minute
	// retention is the least that a server takes.
	retention = time.Minute
	// churnMessages of 1 KiB fill several segments, and every buffer that ordinary traffic fills.
	churnMessages = 300_000
	// stuckMessages of 1 KiB are more than a pipe holds.
	stuckMessages = 1000
)

const (
	addedMemory   figure = "Added memory, MiB"
	turnoverAfter figure = "Old segments gone after, s"
)

var delaysRow = row{
	name: "delays", title: "10 million pending messages of 128 B, and a stuck consumer, at a retention of 1 minute",
	contenders: []contender{{peer: millraceWith(millraceName, "--retention", retention.String()), run: measureDelays, once: true, cold: true}},
	targets:    []target{{Figure: addedMemory, AtMost: 100}},
}

// measureDelays checks what pending delayed messages add to the server's memory, and that neither they
// nor a stuck consumer keep old segments.
func measureDelays(ctx context.Context, t *turn) (sample, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stuck, err := t.stickConsumer(ctx)
	if err != nil {
		return sample{}, err
	}
	if _, err := t.fill(ctx, "churn", churnMessages, 1024); err != nil {
		return sample{}, err
	}
	before, err := usageOf(t.millrace.PID())
	if err != nil {
		return sample{}, err
	}
	sent, err := t.fill(ctx, "later", t.scaled(10_000_000), 128, "--delay", "24h", "--delay-spread", "696h")
	if err != nil {
		return sample{}, err
	}
	took, err := t.awaitTurnover(ctx)
	if err != nil {
		return sample{}, err
	}
	after, err := usageOf(t.millrace.PID())
	if err != nil {
		return sample{}, err
	}
	added := max(mebibytes(after.peakRSSBytes)-mebibytes(before.peakRSSBytes), mebibytes(after.rssBytes)-mebibytes(before.rssBytes), 0)
	return sample{Figures: map[figure]float64{
		rate: sent.Confirmed.PerSecond, peakMemory: mebibytes(after.peakRSSBytes), addedMemory: added, turnoverAfter: took.Seconds(),
	}}, stuck.resume()
}

// awaitTurnover returns once every segment that is in the log now has been deleted.
func (in *instance) awaitTurnover(ctx context.Context) (time.Duration, error) {
	old, err := in.writtenSegments()
	if err != nil {
		return 0, err
	}
	if _, err := in.fill(ctx, "churn", churnMessages, 1024); err != nil {
		return 0, err
	}
	began, total := time.Now(), len(old)
	for ; len(old) > 0 && ctx.Err() == nil; time.Sleep(time.Second) {
		if time.Since(began) > patience {
			return 0, fmt.Errorf("%d of %d old segments are still there after %s", len(old), total, patience)
		}
		old = slices.DeleteFunc(old, func(path string) bool {
			_, err := os.Stat(path)
			return errors.Is(err, os.ErrNotExist)
		})
	}
	return time.Since(began), ctx.Err()
}

func (in *instance) writtenSegments() ([]string, error) {
	paths, err := filepath.Glob(filepath.Join(in.millrace.DataDir, "broker", "state", "log", "*.wal"))
	if err == nil && len(paths) < 2 {
		err = fmt.Errorf("found %d segments, though several have been written", len(paths))
	}
	return paths, err
}

// stuckConsumer is a `millrace tail --group` whose output nobody reads. It holds
// one message on lease, and the rest of its topic waits.
type stuckConsumer struct {
	*exec.Cmd
	output *bufio.Reader
	unseen map[string]bool
}

func (in *instance) stickConsumer(ctx context.Context) (*stuckConsumer, error) {
	c := &stuckConsumer{unseen: map[string]bool{}}
	var lines strings.Builder
	for i := range stuckMessages {
		line := fmt.Sprintf("%01024d\n", i)
		c.unseen[line] = true
		lines.WriteString(line)
	}
	send := in.client(ctx, nil, "send", "stuck")
	send.Stdin, send.Stderr = strings.NewReader(lines.String()), nil
	if err := process.Run(send); err != nil {
		return nil, err
	}
	c.Cmd = in.client(ctx, nil, "tail", "stuck", "--group", "stuck", "--from-beginning", "--count", fmt.Sprint(stuckMessages))
	pipe, err := c.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := c.Start(); err != nil {
		return nil, err
	}
	c.output = bufio.NewReader(pipe)
	_, err = c.output.Peek(1)
	return c, err
}

func (c *stuckConsumer) resume() error {
	defer time.AfterFunc(time.Minute, func() { _ = c.Process.Kill() }).Stop()
	output, err := io.ReadAll(c.output)
	for line := range strings.Lines(string(output)) {
		delete(c.unseen, line)
	}
	if err = errors.Join(err, c.Wait()); len(c.unseen) > 0 {
		err = errors.Join(fmt.Errorf("the stuck consumer never got %d of its %d messages", len(c.unseen), stuckMessages), err)
	}
	return err
}
