// Package env carries what the data plane takes from its surroundings, so that
// a test can swap in a clock that it moves and a disk that loses power.
package env

import (
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/go-logr/logr"
	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"
)

// Env is passed by value to everything that tells time, stores, logs or counts.
type Env struct {
	Clock clockwork.Clock
	FS    vfs.FS
	Log   logr.Logger
	// Metrics may be nil, and then nothing is registered.
	Metrics prometheus.Registerer
}

// System returns the real clock and file system, with no log and no metrics.
func System() Env {
	return Env{Clock: clockwork.NewRealClock(), FS: vfs.Default}
}

// Named returns e with name added to its log lines.
func (e Env) Named(name string) Env {
	e.Log = e.Log.WithName(name)
	return e
}
