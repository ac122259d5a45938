package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	backlogBytes = 10_000_000_000
	// idleFor lets a new server finish what it does once.
	idleFor = 5 * time.Second
	// Each crash follows more sends than the last, so that they fall all over the time between two checkpoints.
	crashes, crashStepBytes = 5, 50_000_000
)

const (
	idleMemory   figure = "Idle memory, MiB"
	ownMemory    figure = "Idle without the program's file, MiB"
	memoryGrowth figure = "Peak memory at 10 GB over that at 1 GB"
	diskRatio    figure = "Disk over bodies"
	readyAfter   figure = "Ready after SIGKILL, s"
	slowestReady figure = "Slowest of 5, s"
)

var resourcesRow = row{
	name: "resources", title: "Memory, disk and recovery with a backlog of 10 GB in 1 KiB messages",
	contenders: []contender{
		{peer: millrace, run: measureResources, once: true, cold: true},
		{name: "one-at-a-time", peer: millrace, run: measureLoneSends, once: true, cold: true},
	},
	targets: []target{
		{Figure: idleMemory, AtMost: 40},
		{Figure: peakMemory, AtMost: 256},
		{Figure: memoryGrowth, AtMost: 1.25}, // The heap and the caches have yet to reach their limits at 1 GB.
		{Figure: diskRatio, AtMost: 1.25},
		{Figure: diskRatio, Of: "one-at-a-time", AtMost: 1.25},
		{Figure: slowestReady, AtMost: 2},
	},
}

func measureResources(ctx context.Context, t *turn) (sample, error) {
	time.Sleep(idleFor)
	idle, err := usageOf(t.millrace.PID())
	if err != nil {
		return sample{}, err
	}
	volume := t.scaled(backlogBytes)
	tenth, err := t.send(ctx, "tenth", volume/10)
	if err != nil {
		return sample{}, err
	}
	s, err := t.send(ctx, "rest", volume-volume/10)
	if err != nil {
		return sample{}, err
	}
	s.Figures[idleMemory], s.Figures[memoryGrowth] = mebibytes(idle.rssBytes), s.Figures[peakMemory]/tenth.Figures[peakMemory]
	s.Figures[ownMemory] = mebibytes(idle.anonymousBytes)
	messages, err := messagesOn(t.millrace)
	if err != nil {
		return sample{}, err
	}
	allocated, err := sumFiles(t.millrace.DataDir, allocatedBytes)
	if err != nil {
		return sample{}, err
	}
	s.Figures[diskRatio] = float64(allocated) / float64(messages*int64(fullLoad.bodyBytes))
	var seconds [crashes]float64
	for i := range seconds {
		if _, err := t.send(ctx, fmt.Sprint("crash", i), t.scaled(int64(i+1)*crashStepBytes)); err != nil {
			return sample{}, err
		}
		if seconds[i], err = t.crash(ctx); err != nil {
			return sample{}, err
		}
	}
	slices.Sort(seconds[:])
	s.Figures[readyAfter], s.Figures[slowestReady] = seconds[crashes/2], seconds[crashes-1]
	return s, nil
}

// crash kills the server, and returns how long it then takes to be ready with all its messages.
func (in *instance) crash(ctx context.Context) (seconds float64, err error) {
	before, err := messagesOn(in.millrace)
	if err != nil {
		return 0, err
	}
	in.millrace.Kill()
	began := time.Now()
	if err := in.launch(in.millrace); err != nil {
		return 0, err
	}
	if err := in.await(ctx, in.millrace.API().Ready); err != nil {
		return 0, err
	}
	seconds = time.Since(began).Seconds()
	after, err := messagesOn(in.millrace)
	if err == nil && after != before {
		err = fmt.Errorf("it held %d messages, and holds %d after SIGKILL", before, after)
	}
	return seconds, err
}

// measureLoneSends counts the bytes written, since what is preallocated would outweigh so few messages.
func measureLoneSends(ctx context.Context, t *turn) (sample, error) {
	s, err := sends{bodyBytes: fullLoad.bodyBytes, inFlight: 1}.over(overRemoting)(ctx, t)
	if err != nil {
		return sample{}, err
	}
	messages, err := messagesOn(t.millrace)
	if err = errors.Join(err, t.millrace.Stop()); err != nil {
		return sample{}, err
	}
	written, err := sumFiles(t.millrace.DataDir, writtenBytes)
	s.Figures[diskRatio] = float64(written) / float64(messages*int64(fullLoad.bodyBytes))
	return s, err
}

// sumFiles skips the files that a running server deletes meanwhile.
func sumFiles(dir string, size func(path string) (int64, error)) (total int64, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var n int64
			n, err = size(path)
			total += n
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return total, err
}

func allocatedBytes(path string) (int64, error) {
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return stat.Blocks * 512, err
}

func writtenBytes(path string) (int64, error) {
	data, err := os.ReadFile(path)
	return int64(len(bytes.TrimRight(data, "\x00"))), err
}
