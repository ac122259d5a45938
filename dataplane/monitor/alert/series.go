package alert

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/glob"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// subject is what has alerts of its own. Only heartbeats have a machine.
type subject struct{ domain, machine string }

// series is a subject's minutes, oldest first.
type series struct {
	minutes []api.Minute
	samples api.Samples
}

// reading is what a report says of a rule's subjects in the minutes before a moment.
type reading struct {
	rule     *config.AlertRule
	from     time.Time
	minutes  int
	subjects map[subject]*series
	partial  bool
	// Until wholeSince some shard was not taking trees, which clients do not send again.
	wholeSince time.Time
}

func measureOf(rule *config.AlertRule) config.Measure {
	return cmp.Or(rule.Measure, rule.Kind.Measures()[0])
}

func (r *round) read(ctx context.Context, rule *config.AlertRule, until time.Time, minutes int) (*reading, error) {
	from := until.Add(-time.Duration(minutes) * time.Minute)
	q := monitor.Query{
		// One minute more finds a domain that fell silent as a new report began.
		Analyzer: rule.Kind.Analyzer(), From: from.Add(-time.Minute), To: until,
		View: analyzer.View{
			Type: rule.Type, Name: rule.Name, TypesOnly: rule.Name == "" && len(rule.Exclude) == 0,
			ByMinute: true, ByMachine: rule.Kind == config.HeartbeatAlert,
			FirstMinute: from.Unix() / 60, LastMinute: until.Unix()/60 - 1,
		},
	}
	if isPattern(rule.Domain) {
		q.Among = glob.Set{rule.Domain}
	} else {
		q.Domain = rule.Domain
	}
	report, err := r.report(ctx, q)
	if err != nil {
		return nil, err
	}
	r.outcome.Partial = r.outcome.Partial || report.Partial
	got := &reading{rule: rule, from: from, minutes: minutes, subjects: map[subject]*series{}, partial: report.Partial}
	for _, row := range report.Rows {
		who := subject{domain: cmp.Or(row.Domain, rule.Domain), machine: row.Machine}
		if glob.Set(rule.Exclude).Match(row.Name) {
			continue
		}
		if got.subjects[who] == nil {
			got.subjects[who] = &series{minutes: make([]api.Minute, minutes)}
		}
		got.subjects[who].add(from, row)
	}
	return got, nil
}

func (s *series) add(from time.Time, row api.Row) {
	for _, m := range row.Minutes {
		i := int(m.Start.Sub(from) / time.Minute)
		if m.Start.Before(from) || i >= len(s.minutes) {
			continue
		}
		total := &s.minutes[i]
		total.Count, total.Failures, total.MaxMs = total.Count+m.Count, total.Failures+m.Failures, max(total.MaxMs, m.MaxMs)
		total.Sum += m.Sum + m.SumMs // a row has only one of them
		if row.Samples == nil {
			continue
		}
		s.samples.Slowest = cmp.Or(s.samples.Slowest, row.Samples.Slowest, row.Samples.Succeeded)
		if m.Failures > 0 && len(row.Samples.Failed) > 0 {
			s.samples.Failed = row.Samples.Failed
		}
	}
}

// sample returns the id of the tree that best shows a measure's trouble.
func (s *series) sample(measure config.Measure) string {
	switch {
	case s == nil:
		return ""
	case len(s.samples.Failed) > 0 && measure != config.MeasureAvg && measure != config.MeasureMax:
		return s.samples.Failed[0]
	}
	return s.samples.Slowest
}

func valueOf(m api.Minute, measure config.Measure) float64 {
	switch {
	case measure == config.MeasureCount:
		return float64(m.Count)
	case measure == config.MeasureSum:
		return m.Sum
	case m.Count == 0:
		return none
	case measure == config.MeasureAvg:
		return m.Sum / float64(m.Count)
	case measure == config.MeasureMax:
		return m.MaxMs
	}
	return float64(m.Failures) / float64(m.Count)
}

// values returns what was seen of a subject.
func (r *reading) values(who subject) []float64 {
	values := make([]float64, r.minutes)
	for i := range values {
		var m api.Minute
		if s := r.subjects[who]; s != nil {
			m = s.minutes[i]
		}
		values[i] = valueOf(m, measureOf(r.rule))
	}
	return values
}

// bounds widens what was seen by what lacking data could change.
func (r *reading) bounds(who subject) bounds {
	b, measure := bounds{least: r.values(who), most: r.values(who)}, measureOf(r.rule)
	for i, seen := range b.least {
		outage, hasValue := r.from.Add(time.Duration(i)*time.Minute).Before(r.wholeSince), !math.IsNaN(seen)
		switch {
		case !r.partial && !outage:
		// A machine's heartbeat comes whole or not at all.
		case hasValue && r.rule.Kind == config.HeartbeatAlert:
		// An outage shortens a minute for all clients alike, but a missing shard lacks some of them.
		case hasValue && !r.partial && measure != config.MeasureCount && measure != config.MeasureSum:
		case hasValue && (measure == config.MeasureCount || measure == config.MeasureMax):
			b.most[i] = math.MaxFloat32
		default:
			b.least[i], b.most[i] = -math.MaxFloat32, math.MaxFloat32
		}
	}
	return b
}

// baselineOf returns each minute's mean over the earlier readings that know the subject.
func baselineOf(who subject, earlier []*reading, minutes int) bounds {
	b := bounds{least: make([]float64, minutes), most: make([]float64, minutes)}
	known := make([]float64, minutes)
	for _, r := range earlier {
		if r.subjects[who] == nil && !r.partial {
			continue
		}
		then := r.bounds(who)
		for i := range minutes {
			if !math.IsNaN(then.least[i]) {
				b.least[i], b.most[i], known[i] = b.least[i]+then.least[i], b.most[i]+then.most[i], known[i]+1
			}
		}
	}
	for i := range minutes {
		b.least[i], b.most[i] = b.least[i]/known[i], b.most[i]/known[i] // none, if nothing is known
	}
	return b
}
