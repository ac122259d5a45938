package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files
)

// MaxTasks bounds Analysis.Tasks.
const MaxTasks = 64

// Analyzers are the names that Analysis.Analyzers may hold.
var Analyzers = []string{
	"transaction", "event", "problem", "heartbeat", "business", "cross", "dependency", "matrix", "storage", "top", "state",
}

// Analysis says what the monitor makes of trees. Its zero value is the default.
type Analysis struct {
	// Analyzers are those that run. Empty means all. The state analyzer, which accounts
	// for every tree, runs whether it is listed or not.
	Analyzers []string `yaml:"analyzers,omitempty"`
	// Tasks is how many goroutines share the domains. Zero means half the usable CPUs.
	Tasks int `yaml:"tasks,omitempty"`
	// Thresholds say when a call is slow. For a domain, each duration comes from the
	// first entry that matches it and sets that duration.
	Thresholds []Thresholds `yaml:"thresholds,omitempty"`
}

// Thresholds are the durations from which calls are slow. Zero leaves one unset.
type Thresholds struct {
	// Domains are patterns. Empty means every domain.
	Domains []string `yaml:"domains,omitempty"`

	// For the problem report. The defaults are 1s, 100ms, 100ms, 50ms and 10ms.
	URL     time.Duration `yaml:"url,omitempty"`
	SQL     time.Duration `yaml:"sql,omitempty"`
	Call    time.Duration `yaml:"call,omitempty"`
	Service time.Duration `yaml:"service,omitempty"`
	Cache   time.Duration `yaml:"cache,omitempty"`

	// For the storage report. The defaults are 1s, 50ms and 100ms.
	StorageSQL   time.Duration `yaml:"storageSQL,omitempty"`
	StorageCache time.Duration `yaml:"storageCache,omitempty"`
	StorageRPC   time.Duration `yaml:"storageRPC,omitempty"`
}

// Location returns the zone that TimeZone names.
func (p Period) Location() (*time.Location, error) {
	zone, err := time.LoadLocation(p.TimeZone)
	if err != nil || p.TimeZone == "Local" { // which would differ from one machine to the next
		return nil, fmt.Errorf("monitor.period.timeZone is %q, and must be an IANA name such as Asia/Shanghai or UTC", p.TimeZone)
	}
	return zone, nil
}

// ValidateAnalysis names every setting of periods, analyzers and retention that cannot work.
func (m *Monitor) ValidateAnalysis() error {
	p, r := m.Period, m.Retention
	_, err := p.Location()
	problems := []error{err}
	check := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf("monitor."+format, args...))
		}
	}
	check(p.Duration >= time.Minute && p.Duration%time.Minute == 0 && day%p.Duration == 0,
		"period.duration is %s, and must be whole minutes that divide a day, such as 1m, 15m or 1h", p.Duration)
	check(p.Ahead >= 0 && p.Grace >= 0, "period.ahead and grace cannot be negative")
	check(p.MaxLateness >= p.Grace, "period.maxLateness is %s, and must be at least the grace, %s", p.MaxLateness, p.Grace)
	check(r.Traces > 0 && r.Reports > 0, "retention.traces and reports must be above zero")
	check(m.Tasks >= 0 && m.Tasks <= MaxTasks, "tasks is %d, and must be 1 to %d, or 0 for half the CPUs", m.Tasks, MaxTasks)
	for _, name := range m.Analyzers {
		check(slices.Contains(Analyzers, strings.ToLower(name)), "analyzers has %q: choose from %s", name, strings.Join(Analyzers, ", "))
	}
	for i, t := range m.Thresholds {
		unusable := func(d time.Duration) bool { return d < 0 || d%time.Millisecond != 0 }
		check(!slices.ContainsFunc([]time.Duration{t.URL, t.SQL, t.Call, t.Service, t.Cache, t.StorageSQL, t.StorageCache, t.StorageRPC}, unusable),
			"thresholds[%d] must hold whole milliseconds above zero, such as 250ms or 2s", i)
	}
	return errors.Join(problems...)
}
