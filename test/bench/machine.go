package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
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

// describeMachine names the hardware and the tools, for the report.
func describeMachine() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	cpus, cpuErr := proc.CPUInfo()
	memory, memoryErr := proc.Meminfo()
	kernel, kernelErr := proc.SysctlStrings("kernel.osrelease")
	if err := errors.Join(cpuErr, memoryErr, kernelErr); err != nil {
		return "", err
	}
	text := fmt.Sprintf("%d cores of %s, %s of memory, Linux %s, %s",
		len(cpus), cpus[0].ModelName, humanize.IBytes(*memory.MemTotalBytes), kernel[0], runtime.Version())
	if java, err := exec.Command("java", "--version").Output(); err == nil { // Without Java, its rows say so.
		line, _, _ := strings.Cut(string(java), "\n")
		text += ", " + line
	}
	return text, nil
}

// usage is what processes have used since they started.
type usage struct {
	cpu                    time.Duration // User and system time of all threads, and of the children that have ended.
	rssBytes, peakRSSBytes uint64
	anonymousBytes         uint64 // The part of rssBytes that no file backs.
}

func usageOf(pids ...int) (total usage, err error) {
	const tick = 10 * time.Millisecond
	for _, pid := range pids {
		proc, err := procfs.NewProc(pid)
		if err != nil {
			return usage{}, err
		}
		stat, statErr := proc.Stat()
		status, statusErr := proc.NewStatus()
		if err := errors.Join(statErr, statusErr); err != nil {
			return usage{}, err
		}
		total.cpu += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
		total.rssBytes += status.VmRSS
		total.anonymousBytes += status.RssAnon
		total.peakRSSBytes += status.VmHWM
	}
	return total, nil
}
