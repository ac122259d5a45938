package monitor

import (
	"context"
	"sync"

	"github.com/millrace/millrace/dataplane/wal"
)

// mark is a position in the log that only advances, and can be waited for.
type mark struct {
	mu    sync.Mutex
	at    wal.Address
	moved chan struct{} // nil while nobody waits
}

func (m *mark) get() wal.Address {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.at
}

func (m *mark) advance(to wal.Address) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if to <= m.at {
		return
	}
	m.at = to
	if m.moved != nil {
		close(m.moved)
		m.moved = nil
	}
}

// await reports whether the mark reached target before ctx ended.
func (m *mark) await(ctx context.Context, target wal.Address) bool {
	for {
		m.mu.Lock()
		if m.moved == nil {
			m.moved = make(chan struct{})
		}
		at, moved := m.at, m.moved
		m.mu.Unlock()
		if at >= target {
			return true
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return false
		}
	}
}

// nudge wakes the receiver of a channel with room for one signal.
func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
