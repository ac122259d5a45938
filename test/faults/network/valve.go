// Package network stands in for what lies between real processes: links that can
// be cut, and a stable address in front of a group. It needs no privileges.
package network

import (
	"context"
	"math"
	"sync"
)

// A Valve controls the bytes that go one way. What it stops is held, as TCP would
// go on resending it, and arrives late. The zero Valve is open. It is safe for concurrent use.
type Valve struct {
	mu     sync.Mutex
	passed int64
	// While opened is set, passed may not grow beyond limit. Open closes it.
	opened chan struct{}
	limit  int64
}

// Shut stops bytes, closes and resets until Open.
func (v *Valve) Shut() { v.ShutAfter(0) }

// ShutAfter is Shut once that many more bytes have passed.
func (v *Valve) ShutAfter(bytes int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.opened == nil {
		v.opened = make(chan struct{})
	}
	v.limit = v.passed + bytes
}

// Open lets everything through.
func (v *Valve) Open() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.opened != nil {
		close(v.opened)
		v.opened = nil
	}
}

// Passed returns how many bytes have gone through.
func (v *Valve) Passed() int64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.passed
}

// admit waits until the valve is not shut, and returns how many of want bytes may pass.
func (v *Valve) admit(ctx context.Context, want int) (int, error) {
	for {
		v.mu.Lock()
		room, opened := int64(math.MaxInt64), v.opened
		if opened != nil {
			room = v.limit - v.passed
		}
		granted := min(room, int64(want))
		v.passed += granted
		v.mu.Unlock()
		if room > 0 {
			return int(granted), nil
		}
		select {
		case <-opened:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}
