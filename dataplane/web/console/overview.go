package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	// recently is how long after a failure a domain is still in trouble.
	recently = 10 * time.Minute
	// maxCards is how many troubled domains are shown, of at most maxSuspects whose problems are read.
	maxCards, maxSuspects = 6, 24
	problemsPerCard       = 3
)

// domainHealth sums a domain up over a range.
type domainHealth struct {
	name                                           string
	alerts                                         int
	trees, requests, failures, exceptions, totalMs float64
	// failedCalls also counts the calls that it made, and recentExceptions are those of late.
	failedCalls, recentExceptions uint64
}

// health reads the totals of every domain, sorted by name.
func (s *scope) health(firing []api.Alert) []*domainHealth {
	byName := map[string]*domainHealth{}
	of := func(name string) *domainHealth {
		if byName[name] == nil {
			byName[name] = &domainHealth{name: name}
		}
		return byName[name]
	}
	for _, row := range s.machines {
		of(row.Domain).trees += countOf(row)
	}
	for _, row := range s.rows(analyzer.Dependency.Name, analyzer.View{Type: "Index"}) {
		d := of(row.Domain)
		switch d.failedCalls += row.Failures; row.Name {
		case "Exception":
			d.exceptions += countOf(row)
		case "URL", "Service", "PigeonService":
			d.requests, d.failures = d.requests+countOf(row), d.failures+failuresOf(row)
			d.totalMs += cmp.Or(row.Latency, new(api.Latency)).SumMs
		}
	}
	for _, a := range firing {
		of(a.Domain).alerts++
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *domainHealth) int { return cmp.Compare(a.name, b.name) })
}

func (s *scope) domainTable(domains []*domainHealth, order string) *table {
	type d = *domainHealth
	to := func(name string) func(d) string {
		return func(row d) string { return s.reportLink(name, "domain", row.name) }
	}
	columns := []column[d]{
		textColumn("Domain", func(row d) string { return row.name }).linked(to("transaction")).styled(func(row d, c *cell) {
			if row.alerts > 0 {
				c.Links = []anchor{{Text: counted(row.alerts, "alert"), Href: link("/alerts", "q", row.name), Tone: bad}}
			}
		}),
		numberColumn("Trees", amount, func(row d) float64 { return row.trees }),
		numberColumn("Requests", amount, func(row d) float64 { return row.requests }),
		numberColumn("Failed", percent, func(row d) float64 { return quotient(row.failures, row.requests) }).alarming(bad),
		numberColumn("Mean", millis, func(row d) float64 { return quotient(row.totalMs, row.requests) }),
		numberColumn("Exceptions", amount, func(row d) float64 { return row.exceptions }).alarming(bad).linked(to("problem")),
	}
	return tableOf(s.visit, s.listing("", order), domains, columns...)
}

var noDomains = &empty{
	Title:   "No application has reported in this range",
	Text:    "Name this server in a CAT client's client.xml, and its domain appears here within seconds. To look around first, start a server with a made-up shop:",
	Command: "millrace run --demo",
}

func domainList(v *visit) {
	v.Title, v.About, v.home = "Domains", "Every application that has sent trees.", "/domains"
	v.query.Del("domain")
	s := v.scope()
	if domains := s.health(v.firing()); len(domains) > 0 {
		v.add(section{Table: s.domainTable(domains, "domain")})
	} else {
		v.add(section{Empty: noDomains})
	}
}

type troubleCard struct {
	Domain, Href, Summary string
	Alerts                []cell
	Figure                figure
	Problems              []troubleLine
	recent                uint64
}

type troubleLine struct {
	Name, Href, Count, Trace string
}

func overview(v *visit) {
	v.Title, v.home = "Overview", "/"
	for _, name := range []string{"domain", "machine", "range", "from", "to"} {
		v.query.Del(name)
	}
	s, firing := v.scope(), v.firing()
	domains := s.health(firing)
	v.About, v.Scope = fmt.Sprintf("All domains, %s %s.", v.Scope.Extent, v.Scope.Zone), nil
	if len(domains) == 0 {
		v.add(section{Empty: noDomains})
		return
	}
	cards := s.troubled(domains, firing)
	var all domainHealth
	for _, d := range domains {
		all.requests, all.failures, all.exceptions = all.requests+d.requests, all.failures+d.failures, all.exceptions+d.exceptions
	}
	v.add(section{Stats: []fact{
		{"Domains", cell{Text: amount(float64(len(domains))), Href: "/domains"}},
		{"Requests", cell{Text: amount(all.requests)}},
		{"Failed", cell{Text: percent(quotient(all.failures, all.requests)), Tone: bad.when(all.failures > 0)}},
		{"Exceptions", cell{Text: amount(all.exceptions), Href: "/reports/top", Tone: bad.when(all.exceptions > 0)}},
		{"Firing alerts", cell{Text: amount(float64(len(firing))), Href: "/alerts", Tone: bad.when(len(firing) > 0)}},
	}})
	trouble := section{Title: "In trouble now", Note: "The worst of the last 10 minutes. Choose a bar to see its problems.", Cards: cards}
	if len(cards) == 0 {
		trouble.Note, trouble.Empty = "", &empty{Title: "All quiet", Text: "No alert fires, and no exception or failed call was found in the last 10 minutes."}
	}
	v.add(trouble)
	v.add(section{Title: "Domains", Table: s.domainTable(domains, "-exceptions")})
}

// troubled finds suspects in what can be asked of all domains at once, and then reads their problems.
func (s *scope) troubled(domains []*domainHealth, firing []api.Alert) (cards []troubleCard) {
	since, recent := s.to.Add(-recently), *s
	recent.from = since
	view := analyzer.View{TypesOnly: true, ByMinute: true, FirstMinute: since.Unix() / 60, LastMinute: s.to.Unix() / 60}
	for _, row := range recent.rows(analyzer.Top.Name, view) {
		if i, found := slices.BinarySearchFunc(domains, row.Domain, func(d *domainHealth, name string) int { return cmp.Compare(d.name, name) }); found {
			domains[i].recentExceptions += countBetween(row, since, s.to)
		}
	}
	suspects := slices.SortedStableFunc(slices.Values(domains), func(a, b *domainHealth) int {
		return cmp.Or(cmp.Compare(b.alerts, a.alerts), cmp.Compare(b.recentExceptions, a.recentExceptions), cmp.Compare(b.failedCalls, a.failedCalls))
	})
	for _, d := range suspects[:min(len(suspects), maxSuspects)] {
		if len(cards) == maxCards || d.alerts == 0 && d.recentExceptions+d.failedCalls == 0 {
			break
		}
		if card := s.card(d.name, firing); card.recent > 0 || d.alerts > 0 {
			cards = append(cards, card)
		}
	}
	slices.SortStableFunc(cards, func(a, b troubleCard) int {
		return cmp.Or(len(b.Alerts)-len(a.Alerts), cmp.Compare(b.recent, a.recent))
	})
	return cards
}

func (s *scope) card(domain string, firing []api.Alert) troubleCard {
	t, since := newTimeline(s.to.Add(-3*recently), s.to), s.to.Add(-recently)
	own := scope{visit: s.visit, domain: domain, from: t.from, to: t.to}
	rows := slices.DeleteFunc(own.rows(analyzer.Problem.Name, analyzer.View{ByMinute: true}), func(row api.Row) bool { return row.Failures == 0 })
	card := troubleCard{Domain: domain, Href: link("/reports/problem", "domain", domain)}
	for _, a := range firing {
		if a.Domain == domain && len(card.Alerts) < problemsPerCard {
			card.Alerts = append(card.Alerts, cell{Text: a.Alert, Tip: a.Summary, Href: link("/alerts", "q", domain), Tone: alertTone(a), Badge: true})
		}
	}
	for i := range rows {
		rows[i].Count = countBetween(rows[i], since, s.to)
		card.recent += rows[i].Count
	}
	// Exceptions come first, since they say why the calls around them failed.
	weight := func(row api.Row) uint64 {
		if row.Type == exceptionKind {
			return row.Count * card.recent
		}
		return row.Count
	}
	slices.SortStableFunc(rows, func(a, b api.Row) int { return cmp.Compare(weight(b), weight(a)) })
	for _, row := range rows[:min(len(rows), problemsPerCard)] {
		line := troubleLine{Name: row.Name, Count: amount(countOf(row)), Href: link("/reports/problem", "domain", domain, "type", row.Type, "name", row.Name, "row", "1")}
		if row.Samples != nil && len(row.Samples.Failed) > 0 {
			line.Trace = traceLink(row.Samples.Failed[0])
		}
		if row.Count > 0 {
			card.Problems = append(card.Problems, line)
		}
	}
	c := s.overTime(t, "", thirdChart, compact, func(from, to time.Time) string {
		return link("/reports/problem", "domain", domain, "at", stamp(from), "until", stamp(to))
	})
	c.series = []series{{"Problems", string(bad), true, t.values(rows, countRate)}}
	card.Summary, card.Figure = counted(card.recent, "problem"), s.draw(c)
	return card
}
