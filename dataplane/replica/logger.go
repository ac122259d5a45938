package replica

import (
	"log/slog"

	"github.com/go-logr/logr"
	"go.etcd.io/raft/v3"
)

// newRaftLogger shows Raft's narration only at verbosity 1.
func newRaftLogger(log logr.Logger) raft.Logger {
	return &raft.DefaultLogger{Logger: slog.NewLogLogger(logr.ToSlogHandler(log.V(1)), slog.LevelInfo)}
}
