package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor/trace"
)

// Share identifies all that one monitor has taken in, wherever that is kept later.
type Share = trace.Share

// newShare sets the top bit, which tells a share from a span in the store's keys.
func newShare() Share { return Share(rand.Uint64() | 1<<63) } //nolint:gosec // only unique, not secret

// Departure is how far a monitor has come in leaving its set. It never goes back.
type Departure int32

// The stages of leaving.
const (
	Staying Departure = iota
	// Stopped takes no more trees, and may or may not have an heir.
	Stopped
	// HandedOver knows that another has its share. It keeps its copy for queries under way.
	HandedOver
)

const (
	departureFile    = "departure.json"
	departureVersion = 1
)

// departure is the file of a monitor that has stopped. A backup lacks it, so what is restored
// is a new share, and is never mistaken for one that an heir holds.
type departure struct {
	Version int       `json:"version"`
	Share   Share     `json:"share"`
	Stage   Departure `json:"stage"`
}

// loadDeparture empties a monitor that has handed over and is wanted again.
func loadDeparture(e env.Env, dir string, leaving bool) (departure, error) {
	path, fresh := e.FS.PathJoin(dir, departureFile), departure{Share: newShare()}
	content, err := e.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fresh, nil
	} else if err != nil {
		return fresh, err
	}
	var saved departure
	if err := json.Unmarshal(content, &saved); err != nil || saved.Version != departureVersion {
		return fresh, fmt.Errorf("%s is not a file that this release can read", path)
	}
	if saved.Stage != HandedOver || leaving {
		return saved, nil
	}

	e.Log.Info("Starting empty, since another shard has taken over all that was here")
	log, reports := Dirs(e, dir)
	if err := errors.Join(e.FS.RemoveAll(reports), e.FS.RemoveAll(log), e.FS.RemoveAll(e.FS.PathJoin(dir, indexDir)), e.SyncDir(dir)); err != nil {
		return fresh, err
	}
	return fresh, errors.Join(e.FS.Remove(path), e.SyncDir(dir))
}

// Share returns that of the trees which this monitor has taken itself.
func (m *Monitor) Share() Share { return m.share }

// Departure returns how far the monitor has come in leaving.
func (m *Monitor) Departure() Departure { return Departure(m.departure.Load()) }

// Depart goes on to a stage, for good.
func (m *Monitor) Depart(stage Departure) error {
	m.estate.Lock()
	defer m.estate.Unlock()
	if stage <= m.Departure() {
		return nil
	}
	content, err := json.Marshal(departure{departureVersion, m.share, stage})
	if err == nil {
		err = m.env.ReplaceFile(m.env.FS.PathJoin(m.room.dir, departureFile), content)
	}
	if err == nil {
		m.departure.Store(int32(stage))
		m.intake.close(ErrLeaving)
	}
	return err
}
