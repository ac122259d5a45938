package console

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// party is an end of a dependency. A producer or a consumer group is a service like any domain.
type party struct{ kind, name string }

const (
	serviceKind  = "service"
	topicKind    = "topic"
	databaseKind = "database"
	cacheKind    = "cache"
)

type dependency struct {
	from, to party
	// calls is the row of whoever counted more, since both ends may report the same calls.
	calls *api.Row
}

// endsOf is not ok for a row that describes a domain itself.
func endsOf(row *api.Row) (from, to party, ok bool) {
	self := party{serviceKind, row.Domain}
	switch row.Type {
	case "Database":
		return self, party{databaseKind, row.Name}, true
	case "Cache":
		return self, party{cacheKind, row.Name}, true
	case "Call":
		return self, party{serviceKind, row.Name}, true
	case "Service":
		return party{serviceKind, row.Name}, self, true
	case "Send":
		return party{serviceKind, row.Peer}, party{topicKind, row.Name}, true
	case "Consume":
		return party{topicKind, row.Name}, party{serviceKind, row.Peer}, true
	}
	return from, to, false
}

// dependencies returns those of the scope's domain, with the far side of its topics, or else all, so long after its range.
func (r report) dependencies(shift time.Duration) (_ []dependency, places map[[2]party]int, covered api.Coverage) {
	flows := []string{"Send", "Consume"}
	edges := append([]string{"Database", "Cache", "Call"}, flows...)
	// A Service row mirrors its caller's Call row, so it adds nothing where every domain is read.
	if r.domain != "" || r.machine != "" || r.caller.Reports("*") != nil {
		edges = append(edges, "Service")
	}
	own := r.shifted(r.Name, analyzer.View{Types: edges}, shift)
	rows := own.Rows
	if r.domain != "" {
		for i := range rows {
			rows[i].Domain = r.domain
		}
		// Brokers report the flows through topics under a domain of their own.
		all := scope{visit: r.visit, from: r.from, to: r.to}
		if r.machine == "" {
			rows = append(rows, all.shifted(r.Name, analyzer.View{Types: flows}, shift).Rows...)
		}
	}
	near := map[party]bool{{serviceKind, r.domain}: true}
	for i := range rows {
		if r.domain != "" && rows[i].Peer == r.domain {
			near[party{topicKind, rows[i].Name}] = true
		}
	}
	all, places := make([]dependency, 0, len(own.Rows)), make(map[[2]party]int, len(own.Rows))
	for i := range rows {
		row := &rows[i]
		from, to, ok := endsOf(row)
		if !ok || r.domain != "" && !near[from] && !near[to] {
			continue
		}
		if place, seen := places[[2]party{from, to}]; !seen {
			places[[2]party{from, to}], all = len(all), append(all, dependency{from, to, row})
		} else if row.Count > all[place].calls.Count {
			all[place].calls = row
		}
	}
	return all, places, own.Coverage
}

func (r report) partyLink(p party) string {
	if p.kind == serviceKind {
		return r.reportLink(r.Name, "domain", p.name, "machine", "")
	}
	if p.kind == topicKind && r.showsBroker() {
		return link("/topics", "q", p.name)
	}
	return r.reportLink(r.Name, "domain", "", "machine", "", "q", p.name)
}

// listDependencies draws the rows of its table, so that a search or a sort also chooses the graph.
func listDependencies(r report) {
	r.offerComparison()
	all, _, _ := r.dependencies(0)
	if len(all) == 0 {
		r.nothingRecorded()
		return
	}
	end := func(title string, of func(dependency) party) column[dependency] {
		return textColumn(title, func(d dependency) string { return of(d).name }).linked(func(d dependency) string { return r.partyLink(of(d)) })
	}
	l, columns := r.listing("", "-count"), []column[dependency]{
		end("From", func(d dependency) party { return d.from }),
		end("To", func(d dependency) party { return d.to }),
		textColumn("Kind", func(d dependency) string {
			if d.from.kind == topicKind {
				return "consumer"
			}
			return d.to.kind
		}),
		numberColumn("Count", amount, func(d dependency) float64 { return float64(d.calls.Count) }).linked(func(d dependency) string { return r.rowLink(*d.calls) }),
		numberColumn("Failures", amount, func(d dependency) float64 { return failuresOf(*d.calls) }).alarming(bad),
		numberColumn("Mean", millis, func(d dependency) float64 { return meanMsOf(*d.calls) }),
	}
	if r.compare {
		before, places, covered := r.dependencies(-day)
		columns = append(columns, changesSince(r, covered, func(d dependency) (now, then *api.Row) {
			if place, found := places[[2]party{d.from, d.to}]; found {
				then = before[place].calls
			}
			return d.calls, then
		})...)
	}
	shown, total := choose(&l, all, columns)
	if len(shown) > 0 {
		graph := section{Graph: layOut(shown, r.domain, r.partyLink)}
		if len(shown) < total {
			graph.Note = fmt.Sprintf("The graph has the %d rows below, of %s. Search, or choose a service, to narrow it.", len(shown), amount(float64(total)))
		}
		r.add(graph)
	}
	calls := make([]api.Row, len(shown))
	for i, d := range shown {
		calls[i] = *d.calls
	}
	r.chartRows(calls, func(i int) string { return shown[i].from.name + " → " + shown[i].to.name })
	r.add(section{Table: pageOf(r.visit, l, shown, total, columns...)})
}
