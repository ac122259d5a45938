package transport

import (
	"math"
	"sync"
	"sync/atomic"
	"syscall"
)

// sockets counts the connections of every Server and of Attach, which share the process's descriptors.
var sockets atomic.Int64

var descriptorLimit = sync.OnceValue(func() int64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int64(min(limit.Cur, math.MaxInt32))
})

// DescriptorFor reports whether a port that has so many connections may take another.
func DescriptorFor(held int) bool { return mayTake(int64(held), sockets.Load(), descriptorLimit()) }

// mayTake keeps a quarter of the descriptors for files and calls. Of the rest, a port holds at most
// three times what is still free: so one can use most of them, and yet cannot shut out another.
func mayTake(held, taken, limit int64) bool { return held < 3*(limit*3/4-taken) }
