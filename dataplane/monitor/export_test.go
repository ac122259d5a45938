package monitor

import "time"

// Hurried returns o with a writer that syncs almost at once.
func (o Options) Hurried() Options {
	o.syncEvery = time.Millisecond
	return o
}

// Checkpoint saves and flushes the reports now.
func (m *Monitor) Checkpoint() error { return m.checkpoint(m.ctx) }

// Keep does a round of the keeper's work now, folding included.
func (m *Monitor) Keep() error { return m.keepOnce() }

// Querying reports whether a query is past its wait for the cursor.
func (m *Monitor) Querying() bool { return len(m.queries) > 0 }
