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

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/test/internal/process"
)

const (
	maxAddedBytes = 100 << 20
	// retention is the least that a server takes.
	retention = time.Minute
	// churnMessages of 1 KiB fill several segments, and every buffer that ordinary traffic fills.
	churnMessages = 300_000
	// stuckMessages of 1 KiB are more than a pipe holds.
	stuckMessages = 1000
)

// measureDelays checks what pending delayed messages add to the server's memory, and that neither they
// nor a stuck consumer keep old segments.
func measureDelays(ctx context.Context, r *rig) error {
	count, bodyBytes := r.flags.Uint64("count", 10_000_000, "delayed messages, due between 1 and 30 days ahead"), r.size("size", 128, "bytes in a body")
	patience := r.flags.Duration("patience", 10*time.Minute, "how long the segments may take to go")
	if err := r.start(ctx, "--retention", retention.String()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stuck, err := r.stickConsumer(ctx)
	if err != nil {
		return err
	}
	if _, err := r.fill(ctx, "churn", churnMessages, 1024); err != nil {
		return err
	}
	before, err := usageOf(r.PID())
	if err != nil {
		return err
	}
	sent, err := r.fill(ctx, "later", *count, *bodyBytes, "--delay", "24h", "--delay-spread", "696h")
	if err != nil {
		return err
	}
	fmt.Printf("Sent %d delayed messages of %s, %.0f a second\n", sent.Confirmed.Messages, humanize.IBytes(*bodyBytes), sent.Confirmed.PerSecond)
	if err := r.awaitTurnover(ctx, *patience); err != nil {
		return err
	}
	after, err := usageOf(r.PID())
	if err != nil {
		return err
	}
	added := max(after.peakRSSBytes, before.peakRSSBytes) - before.peakRSSBytes
	fmt.Printf("Memory after ordinary traffic: %s, at most %s. With the delayed messages: %s, at most %s. Added to the peak: %s\n",
		humanize.IBytes(before.rssBytes), humanize.IBytes(before.peakRSSBytes), humanize.IBytes(after.rssBytes), humanize.IBytes(after.peakRSSBytes), humanize.IBytes(added))

	if err := stuck.resume(); err != nil {
		return err
	}
	fmt.Printf("The stuck consumer recovered, and got all its %d messages\n", stuckMessages)
	if added >= maxAddedBytes || after.rssBytes >= before.rssBytes+maxAddedBytes {
		return fmt.Errorf("the delayed messages add %s or more", humanize.IBytes(maxAddedBytes))
	}
	return nil
}

// awaitTurnover returns once every segment that is in the log now has been deleted.
func (r *rig) awaitTurnover(ctx context.Context, patience time.Duration) error {
	old, err := r.writtenSegments()
	if err != nil {
		return err
	}
	if _, err := r.fill(ctx, "churn", churnMessages, 1024); err != nil {
		return err
	}
	began, total := time.Now(), len(old)
	for ; len(old) > 0 && ctx.Err() == nil; time.Sleep(time.Second) {
		if time.Since(began) > patience {
			return fmt.Errorf("%d of %d old segments are still there after %s", len(old), total, patience)
		}
		old = slices.DeleteFunc(old, func(path string) bool {
			_, err := os.Stat(path)
			return errors.Is(err, os.ErrNotExist)
		})
	}
	if ctx.Err() == nil {
		fmt.Printf("All %d old segments were deleted within %s, at a retention of %s\n", total, time.Since(began).Round(time.Second), retention)
	}
	return ctx.Err()
}

func (r *rig) writtenSegments() ([]string, error) {
	paths, err := filepath.Glob(filepath.Join(r.DataDir, "broker", "state", "log", "*.wal"))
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

func (r *rig) stickConsumer(ctx context.Context) (*stuckConsumer, error) {
	c := &stuckConsumer{unseen: map[string]bool{}}
	var lines strings.Builder
	for i := range stuckMessages {
		line := fmt.Sprintf("%01024d\n", i)
		c.unseen[line] = true
		lines.WriteString(line)
	}
	send := r.client(ctx, nil, "send", "stuck")
	send.Stdin, send.Stderr = strings.NewReader(lines.String()), nil
	if err := process.Run(send); err != nil {
		return nil, err
	}
	c.Cmd = r.client(ctx, nil, "tail", "stuck", "--group", "stuck", "--from-beginning", "--count", fmt.Sprint(stuckMessages))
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
