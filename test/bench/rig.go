package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/test/internal/loopback"
	"github.com/millrace/millrace/test/internal/process"
	"github.com/millrace/millrace/test/internal/server"
)

// scenarios measure Millrace alone, through its own client commands. The first argument chooses one.
var scenarios = map[string]func(context.Context, *rig) error{
	"leases":    measureLeases,
	"isolation": measureIsolation,
	"delays":    measureDelays,
}

// rig is one server on one core, and the clients' on another.
type rig struct {
	server.Server
	flags              *flag.FlagSet
	args               []string
	dir                string
	serverCPU, loadCPU int
	cleanUps           []func()
}

func runScenario(ctx context.Context, name string, args []string) error {
	r := &rig{flags: flag.NewFlagSet(name, flag.ExitOnError), args: args}
	r.flags.StringVar(&r.dir, "dir", os.TempDir(), "directory on the disk to measure")
	r.flags.IntVar(&r.serverCPU, "server-cpu", 0, "core for the server")
	r.flags.IntVar(&r.loadCPU, "load-cpu", 1, "core for the load")
	defer func() {
		for _, cleanUp := range slices.Backward(r.cleanUps) {
			cleanUp()
		}
	}()
	return scenarios[name](ctx, r)
}

// size defines a flag for a number of bytes.
func (r *rig) size(name string, value uint64, usage string) *uint64 {
	r.flags.Func(name, fmt.Sprintf("%s (default %d)", usage, value), func(text string) (err error) {
		if value, err = humanize.ParseBytes(text); err == nil && value == 0 {
			err = fmt.Errorf("%s is no size", text)
		}
		return err
	})
	return &value
}

// start reads the flags that the scenario has defined, and starts a server with no data.
func (r *rig) start(ctx context.Context, serverFlags ...string) error {
	_ = r.flags.Parse(r.args) // It exits on an error.
	if err := checkMachine(r.dir); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(r.dir, "millrace-bench-")
	if err != nil {
		return err
	}
	r.cleanUps = append(r.cleanUps, func() { _ = os.RemoveAll(dir) })
	host, release, err := loopback.Claim()
	if err != nil {
		return err
	}
	r.cleanUps = append(r.cleanUps, release)
	binary, err := server.Binary(dir)
	if err != nil {
		return err
	}
	r.Server = server.Server{
		Binary: binary, Host: host, Wrapper: pinned(r.serverCPU), Flags: serverFlags,
		DataDir: filepath.Join(dir, "data"), LogPath: filepath.Join(dir, "server.log"),
	}
	if err := r.Start(ctx); err != nil {
		return err
	}
	r.cleanUps = append(r.cleanUps, r.Kill)
	return nil
}

// client returns a millrace command for the server, on the load's core. It is killed when ctx ends.
func (r *rig) client(ctx context.Context, wrapper []string, args ...string) *exec.Cmd {
	line := process.Command(append(pinned(r.loadCPU), wrapper...), append([]string{r.Binary, "--server", r.Host}, args...)...).Args
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Stderr = os.Stderr
	return cmd
}

// outcome is the part of `millrace bench -o json` that scenarios read.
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

func (r *rig) startTraffic(ctx context.Context, wrapper []string, args ...string) (*traffic, error) {
	t := &traffic{Cmd: r.client(ctx, wrapper, append([]string{"bench", "-o", "json"}, args...)...)}
	t.Stdout = &t.output
	return t, t.Start()
}

func (t *traffic) finish() (o outcome, err error) {
	if err := t.Wait(); err != nil {
		return o, fmt.Errorf("%s: %w", t.Cmd, err)
	}
	return o, json.Unmarshal(t.output.Bytes(), &o)
}

func (r *rig) runTraffic(ctx context.Context, args ...string) (outcome, error) {
	t, err := r.startTraffic(ctx, nil, args...)
	if err != nil {
		return outcome{}, err
	}
	return t.finish()
}

// fill sends count messages to a topic.
func (r *rig) fill(ctx context.Context, topic string, count, bodyBytes uint64, more ...string) (outcome, error) {
	return r.runTraffic(ctx, append([]string{"--only", "send", "--topic", topic, "--count", fmt.Sprint(count), "--size", fmt.Sprint(bodyBytes)}, more...)...)
}

// replay is the arguments with which a new group consumes count messages from the start of a topic.
func replay(topic string, round int, count uint64, consumers int) []string {
	return []string{"--only", "consume", "--topic", topic, "--group", fmt.Sprint("replay-", round), "--count", fmt.Sprint(count), "--consumers", fmt.Sprint(consumers)}
}
