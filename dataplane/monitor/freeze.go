package monitor

import (
	"context"
	"errors"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/wal"
)

// Dirs returns where a monitor in dir keeps its log and its reports. All else there is derived.
func Dirs(e env.Env, dir string) (log, reports string) {
	return e.FS.PathJoin(dir, "log"), e.FS.PathJoin(dir, "reports")
}

// Freeze lays out the log and the reports in dir as in the monitor's own, out of hard links,
// and returns where that log ends.
func (m *Monitor) Freeze(dir string) (wal.Address, error) {
	m.keeping.Lock()
	defer m.keeping.Unlock()
	if m.ctx.Err() != nil {
		return 0, context.Cause(m.ctx)
	}
	logDir, reportsDir := Dirs(m.env, dir)
	// The log is linked before the reports, for all that they have yet to count, and
	// again after them, for the place where they stop.
	if err := errors.Join(m.env.MakeDir(logDir), m.log.Link(logDir), kv.Freeze(m.store.db, reportsDir)); err != nil {
		return 0, err
	}
	end := m.log.End()
	return end, m.log.Link(logDir)
}

// Verify reads all of the reports in a directory that is not open.
func Verify(e env.Env, reportsDir string) error {
	_, err := kv.Verify(e, reportsDir, storeVersion, []byte{stateTag})
	return err
}
