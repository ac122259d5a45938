package alert

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/web/api"
)

// forgetAfter ends the alert of a domain that a pattern matched and that has sent nothing since.
const forgetAfter = 24 * time.Hour

// round is one evaluation of all rules.
type round struct {
	settings config.Alerts
	report   func(context.Context, monitor.Query) (api.Report, error)
	// now is in the policy's time zone. The minutes before until are complete.
	now, until, wholeSince time.Time
	// missed is how many complete minutes before the latest no shard has tested.
	missed int

	records ledger
	outcome api.Evaluation
	dropped int
}

func isPattern(domain string) bool { return strings.Contains(domain, "*") }

// evaluate fires and clears alerts. A rule whose report fails changes nothing.
func (r *round) evaluate(ctx context.Context) {
	firing := map[string][]api.Alert{} // by rule
	for _, record := range r.records {
		if record.State == api.AlertFiring {
			firing[record.Alert.Alert] = append(firing[record.Alert.Alert], record.Alert)
		}
	}
	for i := range r.settings.Rules {
		rule := new(r.settings.Rules[i])
		rule.Name = rule.OneName()
		if err := r.apply(ctx, rule, firing[rule.Alert]); err != nil {
			r.outcome.Partial = true
			r.outcome.Problems = append(r.outcome.Problems, fmt.Sprintf("rule %s: %v", rule.Alert, err))
		}
		delete(firing, rule.Alert)
	}
	for _, orphans := range firing {
		for _, a := range orphans {
			r.resolve(a.ID, r.now)
		}
	}
}

func (r *round) apply(ctx context.Context, rule *config.AlertRule, firing []api.Alert) error {
	var minutes int
	var compares bool
	for _, c := range rule.Conditions {
		minutes = max(minutes, minutesOf(c))
		compares = compares || slices.ContainsFunc(slices.Collect(maps.Keys(c.Tests)), needsBaseline)
	}
	minutes += r.missed
	now, err := r.read(ctx, rule, r.until, minutes)
	if err != nil {
		return err
	}
	now.wholeSince = r.wholeSince
	var earlier []*reading
	if compares {
		if earlier, err = r.readEarlier(ctx, rule, minutes); err != nil {
			return err
		}
	}

	for _, who := range r.subjectsOf(now, firing) {
		r.test(now, who, baselineOf(who, earlier, minutes))
	}
	return nil
}

// test gives a subject its verdicts for each minute that was missed, and then for the latest.
func (r *round) test(now *reading, who subject, baseline bounds) {
	rule, values := now.rule, now.bounds(who)
	for _, level := range []config.AlertLevel{config.LevelWarning, config.LevelError} {
		a := alertOf(rule, who, level)
		for back := r.missed; back >= 0; back-- {
			ago := time.Duration(back) * time.Minute
			switch verdict, cause := decide(rule, level, r.until.Add(-ago), values.before(back), baseline.before(back)); verdict {
			case yes:
				a.Summary = summarize(a, cause, now.values(who)[:now.minutes-back], baseline.before(back))
				a.Trace = now.subjects[who].sample(measureOf(rule))
				r.fire(a, r.now.Add(-ago))
			case no:
				r.resolve(a.ID, r.now.Add(-ago))
			}
		}
	}
}

// readEarlier reads the same minutes of the last four weeks, or seven days.
func (r *round) readEarlier(ctx context.Context, rule *config.AlertRule, minutes int) (earlier []*reading, err error) {
	step, reach := 7, 28
	if rule.Baseline == config.DayBaseline {
		step, reach = 1, 7
	}
	for days := step; days <= reach && err == nil; days += step {
		var then *reading
		then, err = r.read(ctx, rule, r.until.AddDate(0, 0, -days), minutes)
		earlier = append(earlier, then)
	}
	return earlier, err
}

// subjectsOf adds those that are silent, and resolves the alerts that the rule no longer covers.
func (r *round) subjectsOf(now *reading, firing []api.Alert) []subject {
	rule, subjects := now.rule, slices.Collect(maps.Keys(now.subjects))
	if !isPattern(rule.Domain) && rule.Kind != config.HeartbeatAlert {
		subjects = append(subjects, subject{domain: rule.Domain})
	}
	for _, a := range firing {
		who := subject{a.Domain, a.Machine}
		gone := isPattern(rule.Domain) && now.subjects[who] == nil && !now.partial && r.now.Sub(a.Since) > forgetAfter
		if gone || !covers(rule, a) {
			r.resolve(a.ID, r.now)
		} else {
			subjects = append(subjects, who)
		}
	}
	slices.SortFunc(subjects, func(a, b subject) int {
		return cmp.Or(cmp.Compare(a.domain, b.domain), cmp.Compare(a.machine, b.machine))
	})
	return slices.Compact(subjects)
}

// decide returns the best verdict of a level's conditions, and the one that gave it.
func decide(rule *config.AlertRule, level config.AlertLevel, until time.Time, values, baseline bounds) (best verdict, cause config.Condition) {
	latest := until.Add(-time.Minute)
	minute := latest.Hour()*60 + latest.Minute()
	for _, c := range rule.Conditions {
		from, until, _ := c.Window() // which was validated
		inWindow := from <= minute && minute < until || until < from && (minute >= from || minute < until)
		if !inWindow || cmp.Or(c.Level, config.LevelWarning) != level {
			continue
		}
		if v := judge(c, values, baseline); v > best {
			best, cause = v, c
		}
	}
	return best, cause
}

// covers is false once a rule has been changed to watch something else.
func covers(rule *config.AlertRule, a api.Alert) bool {
	return matches([]string{rule.Domain}, a.Domain) && alertOf(rule, subject{a.Domain, a.Machine}, config.AlertLevel(a.Level)).ID == a.ID
}

func alertOf(rule *config.AlertRule, who subject, level config.AlertLevel) api.Alert {
	a := api.Alert{
		Alert: rule.Alert, Level: string(level), Domain: who.domain, Machine: who.machine,
		Kind: string(rule.Kind), Type: rule.Type, Name: rule.Name, Measure: string(measureOf(rule)),
	}
	a.ID = fmt.Sprintf("%016x", xxhash.Sum64String(fmt.Sprintf("%q", labelsOf(a))))
	return a
}

func summarize(a api.Alert, cause config.Condition, values []float64, baseline bounds) string {
	list := func(values []float64) string {
		var texts []string
		for _, v := range values[len(values)-minutesOf(cause):] {
			rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 6, 64), 64)
			texts = append(texts, strings.Replace(strconv.FormatFloat(rounded, 'f', -1, 64), "NaN", "none", 1))
		}
		return strings.Join(texts, ", ")
	}
	var tests []string
	var against string
	for _, test := range slices.Sorted(maps.Keys(cause.Tests)) {
		tests = append(tests, fmt.Sprint(test, " ", cause.Tests[test]))
		if needsBaseline(test) {
			against = " against a baseline of " + list(baseline.least)
		}
	}
	what := strings.Join(strings.Fields(strings.Join([]string{a.Domain, a.Machine, a.Kind, a.Type, a.Name}, " ")), " ")
	return fmt.Sprintf("%s: %s by minute was %s%s (%s)", what, a.Measure, list(values), against, strings.Join(tests, " and "))
}

func (r *round) fire(a api.Alert, at time.Time) {
	before, known := r.records[a.ID]
	switch {
	case before.State == api.AlertFiring:
	case !known && len(r.records) >= MaxAlerts && (r.dropped > 0 || !r.records.dropOldestResolved()):
		r.dropped++
	default:
		a.State, a.Since = api.AlertFiring, at.UTC()
		r.records.put(record{Alert: a}, r.now)
	}
}

func (r *round) resolve(id string, at time.Time) {
	a := r.records[id].Alert
	if a.State != api.AlertFiring {
		return
	}
	a.State, a.Until = api.AlertResolved, at.UTC()
	if !a.Until.After(a.Since) { // by another shard's clock
		a.Until = a.Since.Add(time.Millisecond)
	}
	resolved := record{Alert: a}
	for _, receiver := range r.settings.Receivers {
		if wants(receiver, a) {
			resolved.Owed = append(resolved.Owed, receiver.Name)
		}
	}
	r.records.put(resolved, r.now)
}
