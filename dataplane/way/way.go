// Package way has the monitor, and readers of backlogs, give way to new messages. Go lets a busy goroutine run
// for 10 ms, and Linux a busy thread for 3, which each step of a message would have to wait on a shared core.
package way

import (
	"iter"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// turn is how long the monitor keeps a core while the broker has a claim.
	turn = 150 * time.Microsecond
	// claimLasts from the broker's latest work. Giving way has a cost, which a monitor alone is spared.
	claimLasts = 5 * time.Second
)

// Cores are shared by the whole process. This paces them and decides no result, so it runs on real time.
var (
	epoch                  = time.Now()
	claimed                atomic.Bool
	turnEnds, claimExpires atomic.Int64
)

// Claim says that the broker has work.
func Claim() {
	if !claimed.Load() {
		claimed.Store(true)
	}
}

// Give lets others run if a turn is over. Whatever keeps a core busy calls it several times in each.
func Give() {
	now := int64(time.Since(epoch))
	if now < turnEnds.Load() {
		return
	}
	if turnEnds.Store(now + int64(turn)); claimed.Swap(false) {
		claimExpires.Store(now + int64(claimLasts))
	}
	if now < claimExpires.Load() {
		runtime.Gosched()
		yieldThread()
	}
}

// Through yields the items of a long list, each of which is little work, and gives way among them.
func Through[T any](items []T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i, item := range items {
			if i%4096 == 0 {
				Give()
			}
			if !yield(item) {
				return
			}
		}
	}
}

// Writing returns a file system that gives way at each write, for the sake of Pebble's own goroutines.
func Writing(fs vfs.FS) vfs.FS { return writingFS{fs} }

type writingFS struct{ vfs.FS }

func (fs writingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return writingFile{file}, nil
}

type writingFile struct{ vfs.File }

func (f writingFile) Write(p []byte) (int, error) {
	Give()
	return f.File.Write(p)
}
