package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	maxSteps = 2000
	// maxDepth keeps a tree of any depth on the screen.
	maxDepth, indentPixels = 16, 14
	maxExceptionsShown     = 3
	maxDataBytes           = 64 << 10
)

// waterfall shows a request's nodes on one time axis.
type waterfall struct {
	Marks []string
	Steps []step
}

// step is a node or, if Service is set, the head of a tree.
type step struct {
	Indent        int
	Colour        string
	Service       string
	Type, Name    string
	Took          string
	Failed, Event bool
	// Left and Width are in percent.
	Left, Width string
	Facts       []fact
	Data        string
}

func tracePage(v *visit) {
	v.Title, v.home = "Traces", "/trace"
	id := strings.TrimSpace(v.query.Get("id"))
	if id == "" {
		v.About = "One request, across every service that it reached."
		v.ok(api.Deny(v.caller.AnyReports()))
		v.add(section{Form: &form{Submit: "Show", Fields: []field{{Type: "text", Name: "id", Label: "Message id", Hint: "shop-c0000201-499690-7"}}}})
		v.add(section{Empty: &empty{Title: "No id at hand?", Text: "Every row of a report links to its failed and its slowest trace, and an application can log its own:", Command: "Cat.getCurrentMessageId()"}})
		return
	}
	v.Trail, v.Title = []anchor{{Text: "Traces", Href: "/trace"}}, id
	trace, err := v.Monitor.Trace(v.ctx, v.caller, id)
	if !v.ok(err) {
		return
	}
	if trace.Partial {
		v.notify(warn, "This trace may be incomplete: "+trace.PartialReason+".")
	}
	if len(trace.Trees) > 1 {
		v.notify(quiet, fmt.Sprintf("%d trees have this id.", len(trace.Trees)))
	}
	if trace.Hidden > 0 {
		v.notify(quiet, "Left out, in domains that you may not read: "+counted(trace.Hidden, "tree")+".")
	}
	if len(trace.Missing) > 0 {
		v.notify(quiet, "Named but not found, so sampled out, deleted or still to come: "+counted(len(trace.Missing), "tree")+".")
	}
	v.showRequests(trace)
}

func (v *visit) showRequests(trace api.Trace) {
	var requests [][]api.TraceLine
	for _, line := range trace.Lines() {
		if line.Node == nil && line.Depth == 0 {
			requests = append(requests, nil)
		}
		requests[len(requests)-1] = append(requests[len(requests)-1], line)
	}
	room := maxSteps
	for _, lines := range requests {
		if room > 0 {
			v.showRequest(lines, room)
		}
		room -= len(lines)
	}
	if room < 0 {
		v.notify(quiet, fmt.Sprintf("The first %s steps are shown. millrace trace prints the other %s too.", amount(maxSteps), amount(float64(-room))))
	}
}

func (v *visit) showRequest(lines []api.TraceLine, room int) {
	top := lines[0].Tree
	start, end := top.Start(), top.Start()
	var domains []string
	var exceptions []section
	var failures int
	for _, line := range lines {
		n := line.Node
		if n == nil {
			if !slices.Contains(domains, line.Tree.Domain) {
				domains = append(domains, line.Tree.Domain)
			}
			continue
		}
		if n.Start.Before(start) {
			start = n.Start
		}
		if until := n.Start.Add(time.Duration(n.DurationMs * float64(time.Millisecond))); until.After(end) {
			end = until
		}
		if n.Failed {
			failures++
		}
		if n.Failed && n.Kind == "event" && n.Data != "" && len(exceptions) < maxExceptionsShown {
			exceptions = append(exceptions, section{Title: n.Name, Note: "In " + line.Tree.Domain + " on " + line.Tree.IP, Text: clip(n.Data)})
		}
	}
	totalMs := max(float64(end.Sub(start))/float64(time.Millisecond), 0.001)
	w := new(waterfall)
	for quarter := range 4 {
		w.Marks = append(w.Marks, millis(totalMs*float64(quarter)/4))
	}
	stepOf := map[*api.TraceNode]int{}
	for _, line := range lines[:min(len(lines), room)] {
		if parent := annotated(line); parent != nil {
			n, s := line.Node, &w.Steps[stepOf[parent]]
			note := cell{Text: strings.TrimSpace(n.Name + " " + clip(n.Data))}
			if n.Link != "" {
				note.Href = traceLink(n.Link)
			}
			s.Facts = append(s.Facts, fact{n.Type, note})
			continue
		}
		stepOf[line.Node] = len(w.Steps)
		s := v.step(line)
		if s.Colour = colour(slices.Index(domains, line.Tree.Domain)); line.Node != nil {
			s.Left = fmt.Sprintf("%.2f%%", 100*float64(line.Node.Start.Sub(start))/float64(time.Millisecond)/totalMs)
			s.Width = fmt.Sprintf("%.2f%%", max(100*line.Node.DurationMs/totalMs, 0.3))
		}
		w.Steps = append(w.Steps, s)
	}
	v.add(section{Stats: []fact{
		{"Began", v.moment(start)}, {"Took", cell{Text: millis(totalMs)}}, {"Services", cell{Text: amount(float64(len(domains)))}},
		{"Failed steps", cell{Text: amount(float64(failures)), Tone: bad.when(failures > 0)}},
	}})
	v.Sections = append(v.Sections, exceptions...)
	v.add(section{Title: "Waterfall", Note: "Choose a step to see its data.", Waterfall: w})
}

// annotated returns the transaction that an event such as SQL.Method only describes, or nil.
func annotated(line api.TraceLine) *api.TraceNode {
	n := line.Node
	if n == nil || n.Kind != "event" || n.Failed || n.Parent < 0 {
		return nil
	}
	if parent := &line.Tree.Nodes[n.Parent]; n.Link != "" || strings.HasPrefix(n.Type, parent.Type+".") {
		return parent
	}
	return nil
}

func (v *visit) step(line api.TraceLine) step {
	s, t, n := step{Indent: min(line.Depth, maxDepth) * indentPixels}, line.Tree, line.Node
	if n == nil {
		s.Service, s.Name = t.Domain, t.IP
		s.Facts = []fact{
			{"Domain", cell{Text: t.Domain, Href: link("/reports/transaction", "domain", t.Domain, "from", stamp(t.Start()), "to", stamp(t.Start().Add(time.Second)))}},
			{"Message id", cell{Text: t.ID, Href: traceLink(t.ID), Code: true}},
			{"Host", cell{Text: t.Hostname}}, {"Thread", cell{Text: t.ThreadName + " (" + t.ThreadGroup + ")"}}, {"Arrived", v.moment(t.Arrived)},
		}
		return s
	}
	s.Type, s.Name, s.Failed, s.Event, s.Data = n.Type, n.Name, n.Failed, n.Kind != "transaction", clip(n.Data)
	if !s.Event {
		s.Took = millis(n.DurationMs)
	}
	s.Facts = []fact{{sentenceCase(n.Kind), cell{Text: n.Type + " " + n.Name}}, {"Began", cell{Text: v.clock(n.Start, "15:04:05.000")}}}
	if n.Failed {
		s.Facts = append(s.Facts, fact{"Status", cell{Text: cmp.Or(n.Status, "unset"), Tone: bad}})
	}
	if n.Link != "" {
		s.Facts = append(s.Facts, fact{"Leads to", cell{Text: n.Link, Href: traceLink(n.Link), Code: true}})
	}
	return s
}

// clip makes any bytes text, and cuts what is too long for a page.
func clip(data string) string { return analyzer.Clean([]byte(data), maxDataBytes) }
