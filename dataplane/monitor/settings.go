package monitor

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// settings are what Configure can change. They are immutable.
type settings struct {
	config.Monitor
	periods   periods
	zone      *time.Location
	analyzers []*analyzer.Analyzer
}

// Configure applies c's periods, analyzers, thresholds, tasks, exclusions and retention
// to every tree that has yet to be analyzed. A new duration or zone starts at a boundary.
// Settings that cannot work change nothing.
func (m *Monitor) Configure(c config.Monitor) error {
	if err := c.ValidateAnalysis(); err != nil {
		return err
	}
	// A save keeps a replay from applying these settings to earlier trees.
	defer nudge(m.hurry)
	return m.analysis.configure(c)
}

func (a *analysis) configure(c config.Monitor) (err error) {
	s := &settings{Monitor: c}
	if s.zone, err = c.Period.Location(); err != nil {
		return err
	}
	for _, each := range analyzer.All {
		isNamed := func(name string) bool { return strings.EqualFold(name, each.Name) }
		if len(c.Analyzers) == 0 || each == analyzer.State || slices.ContainsFunc(c.Analyzers, isNamed) {
			s.analyzers = append(s.analyzers, each)
		}
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	// Refusals dated by a clock that has since been set back must not put the change off.
	now := a.m.env.Clock.Now().UnixMilli()
	horizon := max(a.state.Horizon, min(a.state.RefusalHorizon, minuteAfter(now)))
	a.state.Schedule = a.state.Schedule.change(c.Period.Duration, s.zone, horizon)
	if since := a.state.Schedule[len(a.state.Schedule)-1].Since; since > now {
		a.m.env.Log.Info("The running period has trees, and ends before the new policy applies", "duration", c.Period.Duration, "zone", s.zone.String(), "from", utc(since))
	}
	s.periods = periods{schedule: a.state.Schedule, policy: c.Period, retention: c.Retention.Reports}
	a.tasks = make([]*task, cmp.Or(c.Tasks, min(max(runtime.GOMAXPROCS(0)/2, 1), config.MaxTasks)))
	for i := range a.tasks {
		a.tasks[i] = newTask(a)
	}
	clear(a.unsaved.excluded)
	a.settings, a.place, a.reconfigured = s, place{}, a.settings != nil
	a.m.settings.Store(s)
	return nil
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
