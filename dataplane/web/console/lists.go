package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// chartsPerPage is how many readings a page lists, each with a chart.
const chartsPerPage = 12

// exceptionKind is the type of the problem report's rows of exceptions.
const exceptionKind = "error"

// withoutDumps drops what the problem report keeps only for the sake of thread dumps.
func withoutDumps(rows []api.Row) []api.Row {
	return slices.DeleteFunc(rows, func(row api.Row) bool { return row.Type == "heartbeat" })
}

// listProblems can single out a slot of its chart, which the parameters at and until give.
func listProblems(r report) {
	r.offerComparison()
	at, until := r.timeParam("at"), r.timeParam("until")
	view := r.view
	view.ByMinute = !at.IsZero()
	rows := withoutDumps(r.rows(r.Name, view))
	if len(rows) == 0 {
		r.add(section{Empty: &empty{Title: "No problems in this range", Text: "Nothing threw an exception, failed or was slow."}})
		return
	}
	r.add(section{Figures: r.rateCharts(r.seriesName, func(shift time.Duration) []api.Row { return withoutDumps(r.minutes(shift)) })})

	kind := textColumn(r.typ, typeOf).styled(func(row api.Row, c *cell) { *c = badge(row.Type, problemTone(row)) })
	columns, order := []rowColumn{kind, textColumn(r.name, nameOf).linked(r.rowLink)}, "-count"
	if view.ByMinute {
		spike := numberColumn("At "+r.clock(at, "15:04"), amount, func(row api.Row) float64 { return float64(countBetween(row, at, until)) }).alarming(bad)
		spike.key, order = "spike", "-spike"
		columns = append(columns, spike)
	}
	r.add(section{Table: tableOf(r.visit, r.listing("", order), rows, slices.Concat(columns, r.measureColumns(), r.changeColumns(), r.sampleColumns())...)})
}

func problemTone(row api.Row) tone { return cmp.Or(bad.when(row.Failures > 0), warn) }

// listReadings charts each heartbeat reading or business metric of the table's page.
func listReadings(r report) {
	r.offerComparison()
	rows := r.rows(r.Name, r.view)
	if len(rows) == 0 {
		r.nothingRecorded()
		return
	}
	l, columns := r.listing("", ""), slices.Concat(r.keyColumns(), r.measureColumns(), r.changeColumns())
	l.size = chartsPerPage
	shown, total := choose(&l, rows, columns)
	r.add(section{Figures: r.readingCharts(shown, thirdChart)})
	r.add(section{Table: pageOf(r.visit, l, shown, total, columns...)})
}

func (r report) readingCharts(rows []api.Row, size chartSize) (figures []figure) {
	t, ok := r.timeline()
	if !ok {
		return nil
	}
	for _, row := range rows {
		view := analyzer.View{Type: row.Type, Name: row.Name, ByMinute: true}
		of, name := meanValue, machineOf
		if view.ByMachine = r.Analyzer == analyzer.Heartbeat && len(r.machines) <= colours; !view.ByMachine {
			name = func(api.Row) string { return "Mean" }
		}
		if r.Analyzer == analyzer.Business {
			// A counter has no sum.
			if of, name = sumRate, func(api.Row) string { return "Sum a minute" }; sumOf(row) == 0 {
				of, name = countRate, func(api.Row) string { return "Count a minute" }
			}
		}
		c := r.overTime(t, row.Name, size, compact, nil)
		c.href, c.series = r.rowLink(row), t.split(r.rows(r.Name, view), name, of, r.Analyzer == analyzer.Business)
		if view.ByMachine = false; r.compare {
			c.series = append(c.series, series{name: "day before", class: "before", values: t.dayBefore().values(r.shifted(r.Name, view, -day).Rows, of)})
		}
		figures = append(figures, r.draw(c))
	}
	return figures
}

// listCosts puts a request's parts beside it.
func listCosts(r report) {
	r.offerComparison()
	var requests []api.Row
	parts := map[[3]string]api.Row{}
	for _, row := range r.rows(r.Name, r.view) {
		if parts[[3]string{row.Type, row.Name, row.Peer}] = row; row.Type == "Request" {
			requests = append(requests, row)
		}
	}
	if len(requests) == 0 {
		r.nothingRecorded()
		return
	}
	columns := []rowColumn{
		textColumn(r.peer, peerOf), textColumn(r.name, nameOf).linked(r.rowLink), numberColumn("Count", amount, countOf), numberColumn("Mean", millis, meanMsOf),
	}
	for _, cost := range []struct{ typ, count string }{{"Call", "Calls"}, {"SQL", "Queries"}, {"Cache", "Cache uses"}} {
		of := func(request api.Row) api.Row { return parts[[3]string{cost.typ, request.Name, request.Peer}] }
		columns = append(columns, numberColumn(cost.count, amount, func(row api.Row) float64 { return meanOf(of(row)) }),
			numberColumn(cost.typ+" time", millis, func(row api.Row) float64 { return meanMsOf(of(row)) }))
	}
	l, columns := r.listing("", "-count"), slices.Concat(columns, r.changeColumns(), r.sampleColumns())
	shown, total := choose(&l, requests, columns)
	r.chartRows(shown, func(i int) string { return shown[i].Name })
	r.add(section{Note: "Means for one request.", Table: pageOf(r.visit, l, shown, total, columns...)})
}
