package monitor

import (
	"maps"
	"time"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// settings are what Configure can change. They are immutable.
type settings struct {
	config.Monitor
	periods periods
	zone    *time.Location
}

// Configure applies c's periods, analyzers, thresholds, tasks, exclusions and retention
// to every tree that has yet to be analyzed. A new duration or zone starts at a boundary.
// Settings that cannot work change nothing.
func (m *Monitor) Configure(c config.Monitor) error {
	if err := c.ValidateAnalysis(); err != nil {
		return err
	}
	m.analysis.configure(c)
	nudge(m.hurry)
	return nil
}

func (a *analysis) configure(c config.Monitor) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.state.Schedule = a.state.Schedule.change(c.Period.Duration, a.state.Horizon)
	a.unsaved.exclude, a.unsaved.excluded = c.ExcludeDomains, map[string]bool{}
	zone, _ := c.Period.Location()
	a.m.settings.Store(&settings{Monitor: c, zone: zone, periods: periods{schedule: a.state.Schedule, policy: c.Period, retention: c.Retention.Reports}})
}

func (m *Monitor) periods() *periods { return &m.settings.Load().periods }

// Location returns the policy's time zone.
func (m *Monitor) Location() *time.Location { return m.settings.Load().zone }

// Zones returns a copy of what has been learned of senders' zones.
func (m *Monitor) Zones() tree.Zones {
	m.analysis.mu.Lock()
	defer m.analysis.mu.Unlock()
	return maps.Clone(m.analysis.state.Zones)
}
