package monitor

import (
	"sync"

	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"
)

// maxQueuedBytes of full blocks may wait for the writer before Append blocks.
const maxQueuedBytes = 4 << 20

// intake gathers frames from the event loops into blocks for the writer.
type intake struct {
	clock     clockwork.Clock
	pushBacks prometheus.Counter
	filled    chan struct{} // signals a full block

	mu          sync.Mutex
	drained     sync.Cond
	open        *block // nil until there is a frame for it
	full, spare []*block
	queuedBytes int
	refused     map[Reason]uint64
	closed      error
}

func newIntake(clock clockwork.Clock, pushBacks prometheus.Counter) *intake {
	in := &intake{clock: clock, pushBacks: pushBacks, filled: make(chan struct{}, 1)}
	in.drained.L = &in.mu
	return in
}

func (in *intake) append(frame []byte) error {
	if len(frame) > MaxFrameBytes {
		in.refuse(TooLarge)
		return nil
	}
	arrival := in.clock.Now().UnixMilli()
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.queuedBytes >= maxQueuedBytes && in.closed == nil {
		in.pushBacks.Inc()
		in.drained.Wait()
	}
	if in.closed != nil {
		return in.closed
	}
	if in.open == nil {
		in.open = in.emptyBlock()
	}
	in.open.add(frame, arrival)
	if len(in.open.entries) >= blockBytes {
		in.queueOpen()
		nudge(in.filled)
	}
	return nil
}

func (in *intake) emptyBlock() *block {
	last := len(in.spare) - 1
	if last < 0 {
		return &block{}
	}
	b := in.spare[last]
	in.spare = in.spare[:last]
	return b
}

func (in *intake) queueOpen() {
	in.full = append(in.full, in.open)
	in.queuedBytes += len(in.open.entries)
	in.open = nil
}

func (in *intake) refuse(reason Reason) { in.addRefused(reason, 1) }

func (in *intake) addRefused(reason Reason, frames uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.refused == nil {
		in.refused = map[Reason]uint64{}
	}
	in.refused[reason] += frames
}

// take returns the full blocks, and with partial also the one being filled. Each
// must go back through release.
func (in *intake) take(partial bool) []*block {
	in.mu.Lock()
	defer in.mu.Unlock()
	if partial && in.open != nil {
		in.queueOpen()
	}
	blocks := in.full
	in.full = nil
	return blocks
}

func (in *intake) takeRefused() map[Reason]uint64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	refused := in.refused
	in.refused = nil
	return refused
}

func (in *intake) release(b *block) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.queuedBytes -= len(b.entries)
	if cap(b.entries) <= 2*blockBytes { // a huge frame's memory is not worth keeping
		*b = block{entries: b.entries[:0]}
		in.spare = append(in.spare, b)
	}
	in.drained.Broadcast()
}

// close makes every later append return err.
func (in *intake) close(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed == nil {
		in.closed = err
	}
	in.drained.Broadcast()
}
