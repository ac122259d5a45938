package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	// localLayout is that of a browser's date and time input.
	localLayout = "2006-01-02T15:04"
	// maxCharted keeps a page from reading the minutes of a whole month.
	maxCharted = 8 * day
)

// presets are the ranges that end now. The first is the default.
var presets = []struct {
	name   string
	length time.Duration
}{{"1h", time.Hour}, {"6h", 6 * time.Hour}, {"24h", day}, {"7d", 7 * day}, {"30d", 30 * day}}

// scope is what the pickers have chosen, and what links between reports keep.
type scope struct {
	*visit
	domain, machine string
	compare         bool
	// from and to are whole stored reports, except that to is never past the present minute.
	from, to time.Time
	// machines has the state report of the range, by domain or else by the domain's machines.
	machines []api.Row
}

type scopeView struct {
	Presets        []anchor
	Earlier, Later string
	Extent, Zone   string
	// Fixed links to the same view with the range written out.
	Fixed    string
	Range    form
	Machines *form
	Compare  *anchor
}

// report warns on the page of an answer that is partial. The page's further queries then do not wait in their turn.
func (v *visit) report(q monitor.Query) api.Report {
	if v.err != nil {
		return api.Report{}
	}
	q.Hurried = v.partial
	report, err := v.Monitor.Report(v.ctx, v.caller, q)
	if v.ok(err) && report.Partial && !v.partial {
		v.partial = true
		v.notify(warn, "This page lacks some data: "+report.PartialReason+".")
	}
	return report
}

// timeParam reads an RFC 3339 time, or one in the console's zone.
func (v *visit) timeParam(name string) time.Time {
	value := v.r.Form.Get(name)
	for _, layout := range []string{time.RFC3339, localLayout, localLayout + ":05"} {
		if t, err := time.ParseInLocation(layout, value, v.now.Location()); err == nil {
			return t
		}
	}
	if value != "" {
		v.fail(http.StatusBadRequest, "the time %.64q is not like 2027-01-02T15:04", value)
	}
	return time.Time{}
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// scope reads the pickers, and shows them.
func (v *visit) scope() *scope {
	s := &scope{visit: v, domain: v.query.Get("domain"), machine: v.query.Get("machine"), compare: v.query.Has("compare")}
	from, to, chosen := v.timeParam("from"), v.timeParam("to"), presets[0]
	for _, p := range presets {
		if p.name == v.query.Get("range") {
			chosen = p
		}
	}
	relative := from.IsZero() && to.IsZero()
	to = cmp.Or(to, v.now)
	from = cmp.Or(from, to.Add(-chosen.length))

	q := monitor.Query{Analyzer: analyzer.State.Name, Domain: s.domain, From: from, To: to}
	q.View = analyzer.View{Type: analyzer.StateTrees, TypesOnly: true, ByMachine: s.domain != ""}
	state := v.report(q)
	s.from, s.to, s.machines = state.From, state.To, state.Rows
	if present := v.now.Truncate(time.Minute).Add(time.Minute); s.to.After(present) && s.from.Before(present) {
		s.to = present
	}

	during := func(preset string, from, to string) string {
		return v.here("range", preset, "from", from, "to", to, "at", "", "until", "", "offset", "")
	}
	length := state.To.Sub(state.From)
	view := &scopeView{
		Extent: v.clock(s.from, "15:04") + " – " + v.clock(s.to, "15:04"), Zone: v.now.Format("MST"),
		Fixed:   v.here("range", "", "from", stamp(state.From), "to", stamp(state.To)),
		Earlier: during("", stamp(state.From.Add(-length)), stamp(state.From)),
		Range: form{Submit: "Show", Fields: append(v.carry("range", "from", "to", "at", "until", "offset"),
			field{Type: "datetime-local", Name: "from", Label: "From", Value: s.from.In(v.now.Location()).Format(localLayout)},
			field{Type: "datetime-local", Name: "to", Label: "To", Value: s.to.In(v.now.Location()).Format(localLayout)})},
	}
	if state.To.Before(v.now) {
		view.Later = during("", stamp(state.To), stamp(state.To.Add(length)))
	}
	for _, p := range presets {
		view.Presets = append(view.Presets, anchor{Text: p.name, Href: during(p.name, "", ""), Current: relative && p == chosen})
	}
	if s.domain != "" {
		view.Machines = s.machinePicker()
	}
	v.Scope = view
	return s
}

func (s *scope) machinePicker() *form {
	choice := field{Name: "machine", Value: s.machine, Hint: "Machine", Options: []option{{"", "All machines"}}}
	for _, row := range s.machines {
		choice.Options = append(choice.Options, option{row.Machine, row.Machine})
	}
	if chosen := (option{s.machine, s.machine}); s.machine != "" && !slices.Contains(choice.Options, chosen) {
		choice.Options = append(choice.Options, chosen)
	}
	return &form{Fields: append(s.carry("machine", "offset"), choice)}
}

func (s *scope) offerComparison() {
	s.Scope.Compare = &anchor{Text: "Compare with the day before", Href: s.here("compare", "day"), Current: s.compare}
	if s.compare {
		s.Scope.Compare.Href = s.here("compare", "")
	}
}

// reportLink leads to a report in the same scope.
func (s *scope) reportLink(name string, pairs ...string) string {
	kept := url.Values{}
	for _, key := range []string{"domain", "machine", "range", "from", "to", "compare"} {
		kept[key] = s.query[key]
	}
	return linkFrom("/reports/"+name, kept, pairs...)
}

func (s *scope) rows(name string, view analyzer.View) []api.Row { return s.shifted(name, view, 0).Rows }

func (s *scope) shifted(name string, view analyzer.View, by time.Duration) api.Report {
	view.Machine = s.machine
	return s.report(monitor.Query{Analyzer: name, Domain: s.domain, From: s.from.Add(by), To: s.to.Add(by), View: view})
}

// timeline is not ok for a range that is too long to chart.
func (s *scope) timeline() (t timeline, ok bool) {
	if s.to.Sub(s.from) > maxCharted {
		s.notify(quiet, "Charts cover ranges of up to a week.")
		return t, false
	}
	return newTimeline(s.from, s.to), s.err == nil
}
