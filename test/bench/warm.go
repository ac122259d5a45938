package main

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/millrace/millrace/test/internal/process"
)

const (
	// briefWarmUp comes before every run. A new server opens its files and grows its buffers,
	// and a thawed one does what fell due meanwhile.
	briefWarmUp = time.Second
	// A JVM is warm once its compilers take less than compilingShare of a core for a warmUpSlice.
	compilingShare = 0.05
	warmUpSlice    = 4 * time.Second
	// rewarmShare is the part of its first warm-up that a JVM may have for each further row.
	rewarmShare = 2
)

// warm does a contender's work for a while, unmeasured.
func (b *bench) warm(ctx context.Context, s *seat, length time.Duration) error {
	t := b.newTurn(s.server, limit{duration: length, volumeBytes: int64(length/briefWarmUp+1)*b.limit.volumeBytes/10 + 1})
	t.warmUp = true
	_, err := s.run(ctx, t)
	return err
}

// warmJVM repeats the work until the JVM has compiled it, or the time is up. Meanwhile the compilers
// have the load's core. Among the server's busy threads they would need minutes.
func (b *bench) warmJVM(ctx context.Context, s *seat) (err error) {
	length := b.jvmWarmUp
	if s.server.warmed {
		if err := s.server.settle(ctx); err != nil {
			return err
		}
		length /= rewarmShare
	}
	s.server.warmed = true
	jit, err := compilersOf(s.server.servers...)
	if err != nil {
		return err
	}
	return jit.borrow(b.loadCPU, b.serverCPU, func() error {
		for end, slice := time.Now().Add(length), min(length, warmUpSlice); time.Now().Before(end); {
			began, before := time.Now(), jit.cpu()
			for time.Since(began) < slice*3/4 { // Work that ends at its volume may be much quicker.
				if err := b.warm(ctx, s, slice-time.Since(began)); err != nil {
					return err
				}
				if err := s.discard(ctx, false); err != nil {
					return err
				}
			}
			if (jit.cpu() - before).Seconds() < compilingShare*time.Since(began).Seconds() {
				break
			}
		}
		return nil
	})
}

// settle lets a JVM finish what the row before has left it to do. RocketMQ matches pops with their acks a minute later.
func (in *instance) settle(ctx context.Context) error {
	const step, longest = time.Second, 30 * time.Second
	for end := time.Now().Add(longest); time.Now().Before(end) && ctx.Err() == nil; {
		before, beforeErr := usageOf(pidsOf(in.servers)...)
		time.Sleep(step)
		after, afterErr := usageOf(pidsOf(in.servers)...)
		if err := errors.Join(beforeErr, afterErr); err != nil || after.cpu-before.cpu < step/2 {
			return err
		}
	}
	return ctx.Err()
}

// compilers are the threads in which JVMs compile.
type compilers []procfs.Proc

func compilersOf(processes ...*process.Process) (compilers, error) {
	var found compilers
	for _, p := range processes {
		threads, err := procfs.AllThreads(p.PID())
		if err != nil {
			return nil, err
		}
		for _, thread := range threads {
			// A thread that has ended meanwhile has no name.
			if name, _ := thread.Comm(); strings.Contains(name, " CompilerThre") {
				found = append(found, thread)
			}
		}
	}
	return found, nil
}

func (c compilers) cpu() (total time.Duration) {
	for _, thread := range c {
		stat, _ := thread.Stat() // It fails only once the JVM is gone, which its work reports.
		total += time.Duration(stat.CPUTime() * float64(time.Second))
	}
	return total
}

// borrow moves the compilers to another core for as long as work takes.
func (c compilers) borrow(otherCPU, ownCPU int, work func() error) error {
	pin := func(cpu int) (err error) {
		for _, thread := range c {
			err = errors.Join(err, process.Run(exec.Command("taskset", "--cpu-list", "--pid", strconv.Itoa(cpu), strconv.Itoa(thread.PID))))
		}
		return err
	}
	if err := pin(otherCPU); err != nil {
		return err
	}
	return errors.Join(work(), pin(ownCPU))
}
