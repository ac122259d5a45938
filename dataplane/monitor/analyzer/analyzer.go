// Package analyzer turns trees into tables that merge. An Analyzer only says what to
// count; the Table behind it gives every one the same limits, views and encoding. The
// package knows nothing of periods or disks: the monitor keeps a Table for each
// analyzer, domain and span of time.
package analyzer

import (
	"slices"

	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// All lists the analyzers, as config.Analyzers names them.
var All = []*Analyzer{Transaction, Event, Problem, Heartbeat, Business, Cross, Dependency, Matrix, Storage, Top, State}

func init() {
	for i, a := range All {
		a.number = i
	}
}

// Number returns its place in All.
func (a *Analyzer) Number() int { return a.number }

// Named returns the analyzer of that name, or nil.
func Named(name string) *Analyzer {
	if i := slices.IndexFunc(All, func(a *Analyzer) bool { return a.Name == name }); i >= 0 {
		return All[i]
	}
	return nil
}

// Analyzer is one kind of report.
type Analyzer struct {
	// Name is its name in the configuration, in the API and on disk.
	Name string
	// Wants selects the trees that it is given: those with any of these.
	Wants Class
	// Keeps is what its rows hold beside counts.
	Keeps Keeps
	// Global is set if its report is worth asking of all domains at once.
	Global bool
	// Analyze calls in.Count for each thing that it finds, and keeps nothing.
	Analyze func(in *Input)

	number int
}

// Keeps is a set of the optional parts of a row.
type Keeps uint8

// The optional parts. Percentiles needs Durations, and the labels of entries are
// either Statuses or ThreadGroups.
const (
	Durations Keeps = 1 << iota
	Percentiles
	Values
	Samples
	Statuses
	ThreadGroups
)

// Key says which row an entry counts in. Type, Name and Peer tell rows apart in every
// view, and Detail and Machine only on request.
type Key struct{ Type, Name, Peer, Detail, Machine []byte }

// Entry is something to count.
type Entry struct {
	Key
	// Domain, if not nil, sends the entry to another domain's report.
	Domain []byte
	Measure
}

// Measure is what an entry adds to its row.
type Measure struct {
	UnixMilli int64
	tree.Calls
	// Untimed is set if the calls have no known duration.
	Untimed bool
	// Slow is how many of the calls reached a threshold.
	Slow uint64
	// Value is the total of whatever the analyzer keeps as Values.
	Value float64
	// Label is tallied, Labelled times. It must last as long as the tree.
	Label    []byte
	Labelled uint64

	id string // of the tree, if that is a sample of the calls
}

// View says what a merged table keeps.
type View struct {
	// These, where not empty, leave out all others.
	Type, Name, Peer, Detail, Machine string
	// Types is like Type, for any of several.
	Types []string
	// These split rows, or add to them.
	ByDetail, ByMachine, ByMinute, ByDuration bool
	// FirstMinute and LastMinute, counted from the Unix epoch, leave the others out of ByMinute if they are set.
	FirstMinute, LastMinute int64
	// TypesOnly makes one row of all names and peers of a type.
	TypesOnly bool
}

// Everything is the view that loses nothing.
var Everything = View{ByDetail: true, ByMachine: true, ByMinute: true}

func (v *View) filters() bool {
	return v.Type != "" || v.Name != "" || v.Peer != "" || v.Detail != "" || v.Machine != "" || len(v.Types) > 0
}

func (v *View) selects(k *Key) bool {
	is := func(filter string, value []byte) bool { return filter == "" || filter == string(value) }
	return is(v.Type, k.Type) && is(v.Name, k.Name) && is(v.Peer, k.Peer) && is(v.Detail, k.Detail) && is(v.Machine, k.Machine) &&
		(len(v.Types) == 0 || slices.ContainsFunc(v.Types, func(typ string) bool { return typ == string(k.Type) }))
}

// project drops the parts of a key that the view does not tell apart.
func (v *View) project(k *Key) {
	if v.TypesOnly {
		k.Name, k.Peer = nil, nil
	}
	if !v.ByDetail {
		k.Detail = nil
	}
	if !v.ByMachine {
		k.Machine = nil
	}
}
