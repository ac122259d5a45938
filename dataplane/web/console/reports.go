package console

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

type rowColumn = column[api.Row]

// layout says how an analyzer's report is shown.
type layout struct {
	*analyzer.Analyzer
	title, about string
	// source says what an application must record to fill the report.
	source string
	// unit is what its rows count, in the plural.
	unit string
	// The titles of the parts of a row's key. Those that it does not use are empty.
	typ, name, peer, detail string
	// byType starts from a table of types.
	byType bool
	// list replaces the usual charts and table.
	list func(report)
}

// layouts are in the order of a domain's tabs.
var layouts = []layout{
	{
		Analyzer: analyzer.Transaction, title: "Transactions", unit: "Calls", typ: "Type", name: "Name", byType: true,
		about: "How often each piece of work ran, how long it took and how often it failed.", source: `Cat.newTransaction("URL", "/checkout")`,
	},
	{
		Analyzer: analyzer.Event, title: "Events", unit: "Events", typ: "Type", name: "Name", byType: true,
		about: "How often each thing happened.", source: `Cat.logEvent("Login", "password")`,
	},
	{
		Analyzer: analyzer.Problem, title: "Problems", unit: "Problems", typ: "Kind", name: "Name", detail: "Took at least (ms)", list: listProblems,
		about: "Exceptions, failures and slow calls, with traces that show them.", source: "Cat.logError(exception)",
	},
	{
		Analyzer: analyzer.Heartbeat, title: "Heartbeats", unit: "Readings", typ: "Group", name: "Reading", list: listReadings,
		about: "What each machine reports of itself once a minute.",
	},
	{
		Analyzer: analyzer.Business, title: "Business", unit: "Records", name: "Metric", detail: "Tags", list: listReadings,
		about: "The application's own counters and sums.", source: `Cat.logMetricForCount("orders")`,
	},
	{
		Analyzer: analyzer.Cross, title: "Calls", unit: "Calls", typ: "Side", name: "Method", peer: "Application", detail: "Address",
		about:  "Calls that this domain made (Call) and served (Service), and those to it as its callers timed them (Caller).",
		source: `Cat.newTransaction("Call", "pay"); Cat.logEvent("Call.app", "payment")`,
	},
	{
		Analyzer: analyzer.Dependency, title: "Dependencies", unit: "Calls", list: listDependencies,
		about:  "Who calls whom, and which topics, databases and caches lie between them.",
		source: `Cat.newTransaction("Call", "pay"); Cat.logEvent("Call.app", "payment")`,
	},
	{
		Analyzer: analyzer.Matrix, title: "Costs", unit: "Requests", typ: "Part", name: "Request", peer: "Type", list: listCosts,
		about: "How many calls, queries and cache operations a request takes, and for how long.", source: `Cat.newTransaction("URL", "/checkout")`,
	},
	{
		Analyzer: analyzer.Storage, title: "Storage", unit: "Calls", typ: "Kind", name: "Operation", peer: "Target", detail: "Server",
		about:  "Calls to databases, caches and services, by what they went to.",
		source: `Cat.newTransaction("SQL", "orders.find"); Cat.logEvent("SQL.Database", url)`,
	},
	{
		Analyzer: analyzer.Top, title: "Exceptions", unit: "Exceptions", typ: "Type", name: "Exception",
		about: "Which exceptions were thrown, and where.", source: "Cat.logError(exception)",
	},
	{
		Analyzer: analyzer.State, title: "Intake", unit: "Trees", typ: "Outcome", name: "Reason", detail: "Sender",
		about: "Every tree that arrived: counted, late or refused. The time is how long it took to get here.",
	},
}

// report is a page of one analyzer's rows.
type report struct {
	*scope
	*layout
	// view is what the URL selects.
	view analyzer.View
}

func reportPage(v *visit) {
	i := slices.IndexFunc(layouts, func(l layout) bool { return l.Name == v.r.PathValue("analyzer") })
	switch {
	case i < 0:
		v.fail(http.StatusNotFound, "there is no report called %.64q", v.r.PathValue("analyzer"))
		return
	case !layouts[i].Global && v.query.Get("domain") == "":
		v.redirect = "/domains"
		return
	}
	r := report{v.scope(), &layouts[i], analyzer.View{Type: v.query.Get("type"), Name: v.query.Get("name"), Peer: v.query.Get("peer")}}
	r.heading()
	switch {
	case r.query.Has("row"):
		r.showRow()
	case r.list != nil:
		r.list(r)
	default:
		listRows(r)
	}
}

func (r report) heading() {
	r.Title, r.About, r.home = r.title, r.about, r.r.URL.Path
	if r.domain == "" {
		return
	}
	r.Title, r.home, r.Trail = r.domain, "/domains", []anchor{{Text: "Domains", Href: "/domains"}}
	for _, l := range layouts {
		r.Tabs = append(r.Tabs, anchor{Text: l.title, Href: r.reportLink(l.Name), Current: l.Name == r.Name})
	}
}

// descend makes the page one level deeper than it was.
func (r report) descend(title, back string) {
	r.Trail, r.Title = append(r.Trail, anchor{Text: r.Title, Href: back}), cmp.Or(title, "(no name)")
}

func (r report) keeps(k analyzer.Keeps) bool { return r.Keeps&k != 0 }

func (r report) nothingRecorded() {
	e := &empty{Title: "Nothing in this range", Text: "Try a longer range.", Command: r.source}
	if r.source != "" {
		e.Text += " An application fills this report by recording, for example:"
	}
	r.add(section{Empty: e})
}

func listRows(r report) {
	r.offerComparison()
	if r.view.TypesOnly = r.byType && r.view.Type == ""; r.view.Type != "" {
		r.descend(r.view.Type, r.reportLink(r.Name))
	}
	rows := r.rows(r.Name, r.view)
	if len(rows) == 0 {
		r.nothingRecorded()
		return
	}
	l, columns := r.listing("", "-count"), slices.Concat(r.keyColumns(), r.measureColumns(), r.changeColumns(), r.sampleColumns())
	shown, total := choose(&l, rows, columns)
	if r.domain != "" {
		r.add(section{Figures: r.rateCharts(r.seriesName, r.minutes)})
	} else {
		r.chartRows(shown, func(i int) string {
			return strings.Join(strings.Fields(shown[i].Domain+": "+shown[i].Peer+" "+shown[i].Name), " ")
		})
	}
	r.add(section{Table: pageOf(r.visit, l, shown, total, columns...)})
}

func (r report) rowLink(row api.Row) string {
	domain := cmp.Or(row.Domain, r.domain)
	if r.view.TypesOnly && row.Type != "" {
		return r.reportLink(r.Name, "domain", domain, "type", row.Type)
	}
	return r.reportLink(r.Name, "domain", domain, "type", row.Type, "name", row.Name, "peer", row.Peer, "row", "1")
}

func typeOf(row api.Row) string      { return row.Type }
func nameOf(row api.Row) string      { return row.Name }
func peerOf(row api.Row) string      { return row.Peer }
func domainOf(row api.Row) string    { return row.Domain }
func machineOf(row api.Row) string   { return row.Machine }
func countOf(row api.Row) float64    { return float64(row.Count) }
func failuresOf(row api.Row) float64 { return float64(row.Failures) }

func (r report) keyColumns() (columns []rowColumn) {
	if r.domain == "" {
		columns = append(columns, textColumn("Domain", domainOf))
	}
	if r.view.TypesOnly {
		return append(columns, textColumn(r.typ, typeOf).linked(r.rowLink))
	}
	if r.typ != "" && r.view.Type == "" {
		columns = append(columns, textColumn(r.typ, typeOf))
	}
	if r.peer != "" {
		columns = append(columns, textColumn(r.peer, peerOf))
	}
	return append(columns, textColumn(r.name, nameOf).linked(r.rowLink))
}

// part reads a number from a part that a row may lack.
func part[P any](of func(api.Row) *P, number func(*P) float64) func(api.Row) float64 {
	return func(row api.Row) float64 {
		if p := of(row); p != nil {
			return number(p)
		}
		return math.NaN()
	}
}

func latencyOf(row api.Row) *api.Latency    { return row.Latency }
func spreadOf(row api.Row) *api.Percentiles { return row.Percentiles }
func valuesOf(row api.Row) *api.Values      { return row.Values }

var (
	meanMsOf = part(latencyOf, func(l *api.Latency) float64 { return l.MeanMs })
	maxMsOf  = part(latencyOf, func(l *api.Latency) float64 { return l.MaxMs })
	meanOf   = part(valuesOf, func(v *api.Values) float64 { return v.Mean })
	sumOf    = part(valuesOf, func(v *api.Values) float64 { return v.Sum })
)

// counts reports whether rows have failures to tell apart from their count.
func (r report) counts() bool {
	return r.keeps(analyzer.Statuses|analyzer.Percentiles) || r.Analyzer == analyzer.Matrix || r.Analyzer == analyzer.Dependency
}

func (r report) measureColumns() []rowColumn {
	columns := []rowColumn{numberColumn("Count", amount, countOf)}
	if r.counts() {
		columns = append(columns, numberColumn("Failures", amount, failuresOf).alarming(bad),
			numberColumn("Failed", percent, func(row api.Row) float64 { return quotient(failuresOf(row), countOf(row)) }).alarming(bad))
	}
	if r.keeps(analyzer.Durations) {
		columns = append(columns, numberColumn("Mean", millis, meanMsOf))
		if r.keeps(analyzer.Percentiles) {
			columns = append(columns,
				numberColumn("p50", millis, part(spreadOf, func(p *api.Percentiles) float64 { return p.P50Ms })),
				numberColumn("p95", millis, part(spreadOf, func(p *api.Percentiles) float64 { return p.P95Ms })),
				numberColumn("p99", millis, part(spreadOf, func(p *api.Percentiles) float64 { return p.P99Ms })))
		}
		columns = append(columns, numberColumn("Max", millis, maxMsOf))
	}
	switch r.Analyzer {
	case analyzer.State:
		columns = append(columns, numberColumn("Size", byteSize, sumOf))
	case analyzer.Business:
		columns = append(columns, numberColumn("Sum", amount, sumOf), numberColumn("Mean", amount, meanOf))
	case analyzer.Heartbeat:
		columns = append(columns, numberColumn("Min", amount, part(valuesOf, func(v *api.Values) float64 { return v.Min })),
			numberColumn("Mean", amount, meanOf), numberColumn("Max", amount, part(valuesOf, func(v *api.Values) float64 { return v.Max })))
	}
	return columns
}

// changeColumns compare rates, since the day before has the whole of a report that is still filling today.
func (r report) changeColumns() []rowColumn {
	if !r.compare {
		return nil
	}
	keyOf := func(row api.Row) [4]string { return [4]string{row.Domain, row.Type, row.Name, row.Peer} }
	before := r.shifted(r.Name, r.view, -day)
	earlier := make(map[[4]string]*api.Row, len(before.Rows))
	for i, row := range before.Rows {
		earlier[keyOf(row)] = &before.Rows[i]
	}
	return changesSince(r, before.Coverage, func(row api.Row) (now, before *api.Row) { return &row, earlier[keyOf(row)] })
}

// changesSince takes the range of the day before, and for each line of a table its row of now and, or nil, of then.
func changesSince[T any](r report, then api.Coverage, rowsOf func(T) (now, before *api.Row)) (columns []column[T]) {
	add := func(title string, scale float64, of func(api.Row) float64) {
		columns = append(columns, numberColumn(title, change, func(line T) float64 {
			now, before := rowsOf(line)
			return scale * quotient(of(*now), of(*cmp.Or(before, &noRow)))
		}))
	}
	stretch := then.To.Sub(then.From).Minutes() / r.to.Sub(r.from).Minutes()
	if r.Analyzer != analyzer.Heartbeat {
		add("Rate change", stretch, countOf)
	}
	if r.keeps(analyzer.Durations) {
		add("Mean change", 1, meanMsOf)
	} else if r.keeps(analyzer.Values) {
		add("Mean change", 1, meanOf)
	}
	return columns
}

var noRow api.Row

func traceLink(id string) string { return link("/trace", "id", id) }

func (r report) sampleColumns() []rowColumn {
	if !r.keeps(analyzer.Samples) {
		return nil
	}
	return []rowColumn{cellColumn("Traces", func(row api.Row) (c cell) {
		switch s := cmp.Or(row.Samples, new(api.Samples)); {
		case len(s.Failed) > 0:
			c.Links = append(c.Links, anchor{Text: "failed", Href: traceLink(s.Failed[0]), Tone: bad})
		case s.Succeeded != "":
			c.Links = append(c.Links, anchor{Text: "latest", Href: traceLink(s.Succeeded)})
		}
		if row.Samples != nil && row.Samples.Slowest != "" {
			c.Links = append(c.Links, anchor{Text: "slowest", Href: traceLink(row.Samples.Slowest)})
		}
		return c
	})}
}
