package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/wal"
)

func exists(e env.Env, names ...string) bool {
	_, err := e.FS.Stat(e.FS.PathJoin(names...))
	return !errors.Is(err, fs.ErrNotExist)
}

// Occupied reports whether a data directory has data that a restore would not replace.
func Occupied(e env.Env, dataDir string) bool {
	return (exists(e, dataDir, BrokerDir) || exists(e, dataDir, MonitorDir)) && !exists(e, dataDir, restoringDir)
}

// Restore fills a data directory, which the caller has locked, and returns what its broker holds.
// No server starts on the directory until a restore has succeeded.
func (r *Reader) Restore(e env.Env, dataDir string) (totals store.Totals, err error) {
	if Occupied(e, dataDir) {
		return totals, fmt.Errorf("%s already has data: restore into an empty directory", dataDir)
	}
	// The halves are made in place, under a mark that they are unfinished.
	if err := errors.Join(e.MakeDir(e.FS.PathJoin(dataDir, restoringDir)), dropHalves(e, dataDir)); err != nil {
		return totals, err
	}
	if totals, err = r.fill(e, dataDir); err != nil {
		return totals, errors.Join(err, dropHalves(e, dataDir))
	}
	return totals, errors.Join(e.FS.Remove(e.FS.PathJoin(dataDir, restoringDir)), e.SyncDir(dataDir))
}

func dropHalves(e env.Env, dataDir string) error {
	return errors.Join(e.FS.RemoveAll(e.FS.PathJoin(dataDir, BrokerDir)), e.FS.RemoveAll(e.FS.PathJoin(dataDir, MonitorDir)))
}

func (r *Reader) fill(e env.Env, dataDir string) (store.Totals, error) {
	err := r.each(func(name string, content io.Reader) error {
		dir := e.FS.PathJoin(dataDir, path.Dir(name))
		if err := e.MakeDir(dir); err != nil {
			return err
		}
		file, err := e.FS.Create(e.FS.PathJoin(dataDir, name), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Sync(), file.Close(), e.SyncDir(dir))
	})
	if end := r.Manifest.MonitorLogEnd; err == nil && end != 0 {
		logDir, _ := monitor.Dirs(e, e.FS.PathJoin(dataDir, MonitorDir))
		err = wal.CutAt(e, logDir, end)
	}
	if err != nil || r.Manifest.BrokerLogEnd == 0 {
		return store.Totals{}, err
	}
	dir := e.FS.PathJoin(dataDir, BrokerDir)
	logDir, _ := replica.StateDirs(e, dir)
	if err := wal.CutAt(e, logDir, r.Manifest.BrokerLogEnd); err != nil {
		return store.Totals{}, err
	}
	return broker.Restore(e, dir)
}
