package console

import (
	"maps"
	"net/url"
	"slices"
)

// page is what the layout shows.
type page struct {
	Title, About string
	// Trail leads from a list down to the page.
	Trail   []anchor
	Badges  []cell
	Actions []anchor
	Tabs    []anchor
	Scope   *scopeView
	Notices []notice
	// Sections are the body, unless SignIn is set.
	Sections []section
	SignIn   *signInView

	Menu []menuGroup
	// home is the link of the menu's entry that the page belongs under.
	home            string
	Server, Version string
	User            string
	MaySignIn       bool
}

type anchor struct {
	Text, Href string
	Current    bool
	Tone       tone
}

// tone is the class that colours a value by what it means.
type tone string

const (
	good  tone = "good"
	warn  tone = "warn"
	bad   tone = "bad"
	quiet tone = "quiet"
)

// when returns the tone if a condition holds, and else none.
func (t tone) when(holds bool) tone {
	if holds {
		return t
	}
	return ""
}

type notice struct {
	Tone tone
	Text string
}

// section shows those of its parts that are set.
type section struct {
	Title, Note string
	Stats       []fact
	Facts       []fact
	Figures     []figure
	Cards       []troubleCard
	Graph       *graphView
	Waterfall   *waterfall
	Table       *table
	Form        *form
	Text        string
	Empty       *empty
}

type fact struct {
	Name  string
	Value cell
}

// empty stands where there is nothing to show, and says how to get something.
type empty struct {
	Title, Text, Command string
	Bad                  bool
}

type form struct {
	Method, Action string
	Fields         []field
	Submit         string
	Tone           tone
	Cancel         string
}

// field is a choice if it has Options, and else an input of its Type.
type field struct {
	Type, Name, Label, Value, Hint string
	Options                        []option
}

type option struct{ Value, Text string }

func hidden(name, value string) field { return field{Type: "hidden", Name: name, Value: value} }

type menuGroup struct {
	Title   string
	Entries []anchor
}

func (v *visit) add(s section) { v.Sections = append(v.Sections, s) }

func (v *visit) notify(t tone, text string) {
	if n := (notice{t, text}); !slices.Contains(v.Notices, n) {
		v.Notices = append(v.Notices, n)
	}
}

// frame fills in what surrounds every page.
func (v *visit) frame() {
	v.User, v.MaySignIn = v.caller.Key(), !v.Policy.Open()
	status := v.Status()
	v.Server, v.Version = status.Name, status.Version
	group := func(title string, entries ...anchor) {
		for i := range entries {
			entries[i].Current = entries[i].Href == v.home
		}
		v.Menu = append(v.Menu, menuGroup{title, entries})
	}
	if v.showsMonitor() {
		group("Monitor",
			anchor{Text: "Overview", Href: "/"}, anchor{Text: "Domains", Href: "/domains"},
			anchor{Text: "Dependencies", Href: "/reports/dependency"}, anchor{Text: "Exceptions", Href: "/reports/top"},
			anchor{Text: "Storage", Href: "/reports/storage"}, anchor{Text: "Traces", Href: "/trace"},
			anchor{Text: "Alerts", Href: "/alerts"}, anchor{Text: "Intake", Href: "/reports/state"})
	}
	if v.showsBroker() {
		group("Broker",
			anchor{Text: "Topics", Href: "/topics"}, anchor{Text: "Consumer groups", Href: "/groups"},
			anchor{Text: "Messages", Href: "/messages"}, anchor{Text: "Delays", Href: "/delays"},
			anchor{Text: "Dead letters", Href: "/dead-letters"}, anchor{Text: "Clients", Href: "/clients"},
			anchor{Text: "Cluster", Href: "/cluster"}, anchor{Text: "Changes", Href: "/changes"})
	}
}

// link returns a path with parameters, which come as pairs of a name and a value. An empty value leaves its name out.
func link(path string, pairs ...string) string { return linkFrom(path, nil, pairs...) }

func linkFrom(path string, base url.Values, pairs ...string) string {
	query := url.Values{}
	maps.Copy(query, base)
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(query, func(name string, _ []string) bool { return query.Get(name) == "" })
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// here returns the page's own link, with some parameters changed.
func (v *visit) here(pairs ...string) string { return linkFrom(v.r.URL.Path, v.query, pairs...) }

// carry returns the fields by which a form keeps the page's parameters, but for some.
func (v *visit) carry(except ...string) (fields []field) {
	for _, name := range slices.Sorted(maps.Keys(v.query)) {
		if value := v.query.Get(name); value != "" && !slices.Contains(except, name) {
			fields = append(fields, hidden(name, value))
		}
	}
	return fields
}
