package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/millrace/millrace/test/internal/process"
)

func checkMachine(dir string) error {
	const tmpfsMagic = 0x01021994
	if _, err := exec.LookPath("taskset"); err != nil {
		return fmt.Errorf("needs Linux with taskset: %w", err)
	}
	var volume syscall.Statfs_t
	if err := syscall.Statfs(dir, &volume); err != nil {
		return fmt.Errorf("-dir %s: %w", dir, err)
	}
	if volume.Type == tmpfsMagic {
		return fmt.Errorf("%s is in memory, where fsync costs nothing: give -dir a directory on a disk", dir)
	}
	return nil
}

// pinned returns the wrapper that runs a command on one core.
func pinned(cpu int) []string { return []string{"taskset", "--cpu-list", strconv.Itoa(cpu)} }

func pinSelf(cpu int) error {
	runtime.GOMAXPROCS(1)
	return process.Run(exec.Command("taskset", "--all-tasks", "--cpu-list", "--pid", strconv.Itoa(cpu), strconv.Itoa(os.Getpid())))
}

// usage is what a process has used since it started.
type usage struct {
	cpu                    time.Duration // User and system time of all its threads.
	rssBytes, peakRSSBytes uint64
}

func usageOf(pid int) (usage, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return usage{}, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return usage{}, err
	}
	status, err := proc.NewStatus()
	return usage{cpu: time.Duration(stat.CPUTime() * float64(time.Second)), rssBytes: status.VmRSS, peakRSSBytes: status.VmHWM}, err
}
