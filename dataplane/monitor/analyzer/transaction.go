package analyzer

import "github.com/millrace/millrace/dataplane/monitor/tree"

// Transaction counts transactions as Event counts events, and times them too.
var Transaction = Analyzer{
	Name:  "transaction",
	Wants: tree.Transaction,
	New:   func(view View) Report { return newTable(view, true) },
}
