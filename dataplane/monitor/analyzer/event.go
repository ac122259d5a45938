package analyzer

import "github.com/millrace/millrace/dataplane/monitor/tree"

// Event counts events and their failures by type, name, machine and minute.
var Event = Analyzer{
	Name:  "event",
	Wants: tree.Event,
	New:   func(view View) Report { return newTable(view, false) },
}
