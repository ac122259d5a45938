// Package process runs the programs under test and keeps their output in a file.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

const (
	stopTimeout  = 30 * time.Second
	pollInterval = 50 * time.Millisecond
	tailBytes    = 8 << 10
)

// Process is a started program. Its methods are safe for concurrent use.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	err     error // Set before exited is closed.
}

// Start runs cmd and appends its output to logPath. A standard output that the
// caller has already set is left alone.
func Start(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	cmd.SysProcAttr = dieWithParent()
	p := &Process{cmd: cmd, logPath: logPath, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// To Linux the parent is a thread, which another goroutine could otherwise lock and end.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			p.err = cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Command is exec.Command for a whole command line, run through wrapper (such as
// taskset) when that is not empty.
func Command(wrapper []string, line ...string) *exec.Cmd {
	line = append(wrapper[:len(wrapper):len(wrapper)], line...)
	return exec.Command(line[0], line[1:]...)
}

// Run runs a tool to its end. Its output becomes part of the error.
func Run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, output)
	}
	return nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, and does not wait for its effect.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Running reports whether the program has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Await polls ready until it succeeds. If the program exits or ctx ends first,
// the program is killed and the error holds the end of its output.
func (p *Process) Await(ctx context.Context, ready func() error) error {
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s exited before it was ready: %w\n%s", p.cmd, errors.Join(p.err, err), p.Tail())
		case <-ctx.Done():
			p.Kill()
			return fmt.Errorf("%s did not become ready: %w\n%s", p.cmd, err, p.Tail())
		case <-time.After(pollInterval):
		}
	}
}

// Stop sends SIGTERM and returns an error unless the program then exits with
// status 0, or had done so already.
func (p *Process) Stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // Fails only after an exit, which p.err describes.
	select {
	case <-p.exited:
		return p.err
	case <-time.After(stopTimeout):
		p.Kill()
		return fmt.Errorf("still running %s after SIGTERM", stopTimeout)
	}
}

// Kill sends SIGKILL and waits for the exit.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // Fails only after an exit.
	<-p.exited
}

// Tail returns the end of the program's output.
func (p *Process) Tail() string {
	output, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(output[max(0, len(output)-tailBytes):])
}
