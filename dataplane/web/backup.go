package web

import (
	"errors"
	"net/http"
	"time"

	"github.com/millrace/millrace/dataplane/backup"
	"github.com/millrace/millrace/dataplane/replica"
)

func (s *Server) serveBackup(w http.ResponseWriter, r *http.Request) {
	if refused(w, r, callerOf(r).Administer()) {
		return
	}
	s.log.Info("Taking a backup", "user", callerOf(r).Key(), "from", r.RemoteAddr)
	out := &download{ResponseWriter: w}
	err := s.opts.Backup.Take(r.Context(), out, r.URL.Query().Get("survivor") == "true")
	if err == nil {
		return
	}
	s.log.Error(err, "The backup has failed")
	if out.begun {
		panic(http.ErrAbortHandler) // so that no client takes what it has for all
	}
	out.extend()
	switch {
	case errors.Is(err, backup.ErrBusy):
		writeError(w, http.StatusConflict, err)
	case errors.Is(err, replica.ErrNoMajority):
		writeError(w, http.StatusServiceUnavailable, errors.Join(err, errors.New("if they are lost for good, `millrace backup --survivor` takes what it has")))
	default:
		writeError(w, http.StatusInternalServerError, err)
	}
}

// download may take any time, as long as its reader keeps reading.
type download struct {
	http.ResponseWriter
	begun bool
}

func (d *download) extend() {
	_ = http.NewResponseController(d.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout)) // if it is closed, the write says so
}

func (d *download) Write(p []byte) (int, error) {
	if !d.begun {
		d.begun = true
		setDataHeaders(d, "application/zstd")
	}
	d.extend()
	return d.ResponseWriter.Write(p)
}
