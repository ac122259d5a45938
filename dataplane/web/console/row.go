package console

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// minutes reads the page's rows by type and minute, so long after its range.
func (r report) minutes(shift time.Duration) []api.Row {
	view := r.view
	view.TypesOnly, view.ByMinute, view.ByDuration = true, true, true
	return r.shifted(r.Name, view, shift).Rows
}

// chartRows gives a series to each of the first rows of a table, since the minutes of all would be too many to read.
// name is given a row's place in the table.
func (r report) chartRows(rows []api.Row, name func(place int) string) {
	var note string
	if len(rows) > colours {
		rows, note = rows[:colours], "The charts have the first rows of the table. Sort or search it to see others."
	}
	figures := r.rateCharts(nameOf, func(shift time.Duration) (all []api.Row) {
		for i, row := range rows {
			own := scope{visit: r.visit, domain: cmp.Or(row.Domain, r.domain), machine: r.machine, from: r.from, to: r.to}
			view := analyzer.View{Type: row.Type, Name: row.Name, Peer: row.Peer, ByMinute: true, ByDuration: true}
			for _, found := range only(view, own.shifted(r.Name, view, shift).Rows) {
				found.Name = name(i)
				all = append(all, found)
			}
		}
		return all
	})
	if len(rows) > 0 && len(figures) > 0 {
		r.add(section{Note: note, Figures: figures})
	}
}

// only drops the rows that an empty part of the selected key has let through.
func only(selected analyzer.View, rows []api.Row) []api.Row {
	return slices.DeleteFunc(rows, func(row api.Row) bool {
		return row.Type != selected.Type || row.Name != selected.Name || row.Peer != selected.Peer
	})
}

// spikeLink leads to the problems of one of a chart's slots.
func (s *scope) spikeLink(from, to time.Time) string {
	return s.reportLink(analyzer.Problem.Name, "range", "", "from", stamp(from), "to", stamp(to), "at", stamp(from), "until", stamp(to))
}

func (r report) seriesName(row api.Row) string { return cmp.Or(row.Domain, row.Type, r.unit) }

// rateCharts draws the counts, failures and durations of the rows that read gives, and their histograms.
func (r report) rateCharts(name func(api.Row) string, read func(shift time.Duration) []api.Row) (figures []figure) {
	t, ok := r.timeline()
	if !ok {
		return nil
	}
	rows := read(0)
	var before []api.Row
	if r.compare {
		before = read(-day)
	}
	type measured struct {
		title  string
		of     measure
		format func(float64) string
		bars   bool
		href   func(from, to time.Time) string
	}
	charts := []measured{{r.unit + " a minute", countRate, compact, true, nil}}
	spike := r.spikeLink
	if r.domain == "" { // problems are by domain
		spike = nil
	}
	if r.counts() {
		charts = append(charts, measured{"Failures a minute", failureRate, compact, true, spike})
	} else if r.keeps(analyzer.Samples) {
		charts[0].href = spike
	}
	if r.keeps(analyzer.Durations) && r.Analyzer != analyzer.Problem {
		charts = append(charts, measured{"Mean time", meanMillis, millis, false, nil})
	}
	for _, m := range charts {
		c := r.overTime(t, m.title, []chartSize{wideChart, halfChart, thirdChart}[len(charts)-1], m.format, m.href)
		c.series = t.split(rows, name, m.of, m.bars)
		for i, s := range c.series {
			if m.href != nil && (len(c.series) == 1 || s.name == exceptionKind) {
				c.series[i].class = string(bad)
			}
		}
		switch {
		case !r.compare:
		case m.bars || len(c.series) == 1:
			c.series = append(c.series, series{name: "day before", class: "before", values: t.dayBefore().values(before, m.of)})
		default: // a mean over several lines would compare with none of them
			for _, s := range c.series {
				own := slices.DeleteFunc(slices.Clone(before), func(row api.Row) bool { return name(row) != s.name })
				c.series = append(c.series, series{name: s.name + ", day before", class: s.class + " dashed", values: t.dayBefore().values(own, m.of)})
			}
		}
		figures = append(figures, r.draw(c))
	}
	if c := distribution(rows, name); len(c.series) > 0 {
		figures = append(figures, r.draw(c))
	}
	return figures
}

// showRow is the page of one row.
func (r report) showRow() {
	r.offerComparison()
	r.descend(r.view.Name, r.reportLink(r.Name))
	if r.About = ""; r.byType {
		r.Trail = append(r.Trail, anchor{Text: r.view.Type, Href: r.reportLink(r.Name, "type", r.view.Type)})
	}
	for _, text := range []string{r.view.Type, r.view.Peer} {
		if text != "" && !r.byType {
			r.Badges = append(r.Badges, badge(text, ""))
		}
	}
	split := func(by analyzer.View, shift time.Duration) []api.Row {
		by.Type, by.Name, by.Peer = r.view.Type, r.view.Name, r.view.Peer
		return only(r.view, r.shifted(r.Name, by, shift).Rows)
	}
	rows := split(analyzer.View{}, 0)
	if len(rows) == 0 {
		r.nothingRecorded()
		return
	}
	row, measures := rows[0], r.measureColumns()
	var top section
	for _, c := range slices.Concat(measures, r.changeColumns()) {
		top.Stats = append(top.Stats, fact{c.title, c.show(row)})
	}
	if r.Analyzer == analyzer.Heartbeat || r.Analyzer == analyzer.Business {
		top.Figures = r.readingCharts(rows, wideChart)
	} else {
		top.Figures = r.rateCharts(r.seriesName, func(shift time.Duration) []api.Row {
			return split(analyzer.View{ByMinute: true, ByDuration: true}, shift)
		})
	}
	r.add(top)

	r.showSamples(row.Samples)
	measures = append(measures, r.sampleColumns()...)
	machine := textColumn("Machine", machineOf).linked(func(row api.Row) string { return r.here("machine", row.Machine) })
	r.add(section{Title: "By machine", Table: tableOf(r.visit, r.listing("machine-", "machine"), split(analyzer.View{ByMachine: true}, 0), slices.Insert(measures, 0, machine)...)})
	if r.detail != "" {
		if details := split(analyzer.View{ByDetail: true}, 0); len(details) > 1 || len(details) == 1 && details[0].Detail != "" {
			columns := append([]rowColumn{textColumn(r.detail, func(row api.Row) string { return row.Detail })}, append(r.measureColumns(), r.sampleColumns()...)...)
			r.add(section{Title: "In detail", Table: tableOf(r.visit, r.listing("detail-", "-count"), details, columns...)})
		}
	}
	r.showTally("Failures by status", "Status", row.Statuses)
	r.showTally("By thread group", "Thread group", row.ThreadGroups)
}

func (r report) showSamples(s *api.Samples) {
	if s == nil {
		return
	}
	var facts []fact
	list := func(name string, t tone, ids ...string) {
		var c cell
		for _, id := range ids {
			if id != "" {
				c.Code, c.Links = true, append(c.Links, anchor{Text: id, Href: traceLink(id), Tone: t})
			}
		}
		if c.Code {
			facts = append(facts, fact{name, c})
		}
	}
	list("Latest failed", bad, s.Failed...)
	list("Latest slow", "", s.Slow...)
	list("Slowest", "", s.Slowest)
	list("Latest success", "", s.Succeeded)
	if len(facts) > 0 {
		r.add(section{Title: "Traces", Facts: facts})
	}
}

func (r report) showTally(title, label string, counts map[string]uint64) {
	if len(counts) > 0 {
		r.add(section{Title: title, Table: tableOf(r.visit, r.listing("tally-", "-count"), slices.Sorted(maps.Keys(counts)),
			textColumn(label, func(name string) string { return name }),
			numberColumn("Count", amount, func(name string) float64 { return float64(counts[name]) }))})
	}
}

// distribution charts buckets that end at powers of two, with the empty ones between and beside them.
func distribution(rows []api.Row, name func(api.Row) string) chart {
	const minSlots = 12
	power := func(b api.Bucket) int { return max(bits.Len64(b.UpToMs)-1, 0) }
	rows = slices.DeleteFunc(slices.Clone(rows), func(row api.Row) bool { return row.Percentiles == nil || len(row.Histogram) == 0 })
	c, slots := chart{title: "Calls by duration", size: wideChart, format: compact}, minSlots
	for _, row := range rows {
		slots = max(slots, power(row.Histogram[len(row.Histogram)-1])+2)
	}
	for i := range slots {
		upTo := millis(float64(uint64(1) << i))
		c.slots = append(c.slots, slot{name: "Up to " + upTo})
		if slots <= 2*minSlots-6 || i%2 == 0 {
			c.slots[i].label = "≤ " + upTo
		}
	}
	c.series = seriesOf(rows, name, true, func(rows []api.Row) []float64 {
		counts := make([]float64, slots)
		for _, row := range rows {
			for _, b := range row.Histogram {
				counts[power(b)] += float64(b.Count)
			}
		}
		return counts
	})
	return c
}
