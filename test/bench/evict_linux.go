package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// evict drops a server's files under dir from the page cache. They must have been synced.
func evict(dir string, pid int) error {
	if err := unmapPages(dir, pid); err != nil {
		return err
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var file *os.File
		if err == nil && entry.Type().IsRegular() {
			if file, err = os.Open(path); err == nil {
				err = errors.Join(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the server has just deleted it
		}
		return err
	})
}

// unmapPages is for RocketMQ, which maps its files. The cache keeps any page that is mapped.
func unmapPages(dir string, pid int) error {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return err
	}
	maps, err := proc.ProcMaps()
	if err != nil {
		return err
	}
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(process)
	for _, m := range maps {
		if !strings.HasPrefix(m.Pathname, dir) {
			continue
		}
		span := [2]uintptr{m.StartAddr, m.EndAddr - m.StartAddr}
		if _, _, errno := unix.Syscall6(unix.SYS_PROCESS_MADVISE, uintptr(process), uintptr(unsafe.Pointer(&span)), 1, unix.MADV_PAGEOUT, 0, 0); errno == unix.EPERM {
			return fmt.Errorf("paging out %s needs CAP_SYS_NICE: %w", m.Pathname, errno)
		}
	}
	return nil
}

func diskBytesRead(pid int) (int64, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	counts, err := proc.IO()
	return int64(counts.ReadBytes), err
}
