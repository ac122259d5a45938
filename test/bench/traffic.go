package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"

	"github.com/millrace/millrace/test/internal/process"
)

// client returns a millrace command for the server, on the load's core. It is killed when ctx ends.
func (in *instance) client(ctx context.Context, wrapper []string, args ...string) *exec.Cmd {
	line := process.Command(append(pinned(in.loadCPU), wrapper...), append([]string{in.millrace.Binary, "--server", in.host}, args...)...).Args
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Stderr = os.Stderr
	return cmd
}

// outcome is the part of `millrace bench -o json` that rows read.
type outcome struct {
	Confirmed, Received struct {
		Messages           int64
		Seconds, PerSecond float64
		Latency            struct{ P50Ms, P99Ms float64 }
	}
}

// traffic is a `millrace bench` that is running.
type traffic struct {
	*exec.Cmd
	output bytes.Buffer
}

func (in *instance) startTraffic(ctx context.Context, wrapper []string, args ...string) (*traffic, error) {
	t := &traffic{Cmd: in.client(ctx, wrapper, append([]string{"bench", "-o", "json"}, args...)...)}
	t.Stdout = &t.output
	return t, t.Start()
}

func (t *traffic) finish() (o outcome, err error) {
	if err := t.Wait(); err != nil {
		return o, fmt.Errorf("%s: %w", t.Cmd, err)
	}
	return o, json.Unmarshal(t.output.Bytes(), &o)
}

func (in *instance) runTraffic(ctx context.Context, args ...string) (outcome, error) {
	t, err := in.startTraffic(ctx, nil, args...)
	if err != nil {
		return outcome{}, err
	}
	return t.finish()
}

// fill sends count messages to a topic.
func (in *instance) fill(ctx context.Context, topic string, count, bodyBytes int64, more ...string) (outcome, error) {
	return in.runTraffic(ctx, append([]string{"--only", "send", "--topic", topic, "--count", fmt.Sprint(count), "--size", fmt.Sprint(bodyBytes)}, more...)...)
}

// replay is the arguments with which a new group consumes count messages from the start of a topic.
func replay(topic, group string, count int64, consumers int) []string {
	return []string{"--only", "consume", "--topic", topic, "--group", group, "--count", fmt.Sprint(count), "--consumers", fmt.Sprint(consumers)}
}
