package store

import "sync"

// refWindows is how many places in backlogs can be read at once without displacing each other. They take 3.5 MiB.
const refWindows = 251

// refCache keeps refs that have been decoded, since a backlog is read in steps much shorter than a block, and
// by lease twice. A saved ref never changes. Any goroutine may use it.
type refCache [refWindows]refWindow

// refWindow has consecutive refs of one queue, which reach no further than windowEnd of the first.
type refWindow struct {
	mu    sync.Mutex
	queue *queue
	refs  []ref
}

func windowEnd(offset Offset) Offset { return offset - offset%refsPerBlock + refsPerBlock }

func (c *refCache) window(q *queue, offset Offset) *refWindow {
	// Queues that are read side by side must not collide all the way along.
	scattered := (uint64(q.topic.id)<<48 ^ uint64(q.index)<<36 ^ uint64(windowEnd(offset))) * 0x9E3779B97F4A7C15
	return &c[scattered>>32%refWindows]
}

// get appends up to limit refs that start at from.
func (c *refCache) get(refs []ref, q *queue, from Offset, limit int) []ref {
	w := c.window(q, from)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queue != q || from < w.refs[0].offset || from > w.refs[len(w.refs)-1].offset {
		return refs
	}
	found := w.refs[from-w.refs[0].offset:]
	return append(refs, found[:min(limit, len(found))]...)
}

func (c *refCache) put(q *queue, refs []ref) {
	if last := len(refs) - 1; refs[last].offset != refs[0].offset+Offset(last) {
		return // they span a gap
	}
	w := c.window(q, refs[0].offset)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue, w.refs = q, append(w.refs[:0], refs...)
}
