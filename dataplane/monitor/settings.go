package monitor

import (
	"github.com/millrace/millrace/dataplane/config"
)

// settings are what Configure can change. They are immutable.
type settings struct {
	config.Monitor
	periods periods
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
	a.m.settings.Store(&settings{Monitor: c, periods: periods{schedule: a.state.Schedule, policy: c.Period, retention: c.Retention.Reports}})
}

func (m *Monitor) periods() *periods { return &m.settings.Load().periods }
