// Package analyzer turns the nodes of trees into reports that merge. It knows
// nothing of periods, domains or disks: the monitor keeps one Report for each.
package analyzer

import (
	"errors"

	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/web/api"
)

// All lists the analyzers.
var All = []Analyzer{Transaction, Event}

// Analyzer is one kind of report.
type Analyzer struct {
	// Name is its name in the API and on disk.
	Name string
	// Wants is the kind of node that its reports are given.
	Wants tree.Kind
	// New returns an empty report that keeps as much as the view asks for.
	New func(View) Report
}

// Report is filled either by Add or by Merge. It is for one goroutine at a time.
type Report interface {
	// Add counts a node under a minute since the Unix epoch, in full detail, and keeps
	// no reference to t. It applies no limit: the caller watches Size.
	Add(t *tree.Tree, node int, minute int64)
	// Merge adds an encoded report, and returns how many of its entries a limit sent
	// to Others. Room goes to whatever came first, so the outcome does not depend on
	// how a stream of trees was cut into reports.
	Merge(encoded []byte) (overflowed int, err error)
	// Encode appends the report to dst.
	Encode(dst []byte) []byte
	// Size estimates the bytes held in what no limit bounds.
	Size() int
	// Rows returns the report as the API shows it.
	Rows() []api.Row
}

// View says what a merged report keeps.
type View struct {
	// Type, Name and Machine, where not empty, leave out all others.
	Type, Name, Machine string
	ByMachine, ByMinute bool
}

// Filters reports whether the view leaves anything out.
func (v View) Filters() bool { return v.Type != "" || v.Name != "" || v.Machine != "" }

// Everything is the view in which reports are stored.
var Everything = View{ByMachine: true, ByMinute: true}

// ErrEncoding is returned by Merge for bytes that Encode did not write.
var ErrEncoding = errors.New("a report's encoding is damaged")
