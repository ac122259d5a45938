package analyzer

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	// cellBytes is what an empty cell takes of memory, with its place in the table.
	cellBytes = 480
	// shownCellBytes allows for a usual sketch and samples, and shownMinuteFactor for what
	// encoded minutes grow to as rows.
	shownCellBytes    = 1200
	shownMinuteFactor = 8
	// pieceBytes fill a piece. A store holds a whole value in memory for each file that it reads.
	pieceBytes = 32 << 10
)

// ErrEncoding is returned by Merge for bytes that Encode did not write.
var ErrEncoding = errors.New("a report's encoding is damaged")

// Table is one analyzer's counts. It is filled either by Add or by Merge, and is for
// one goroutine at a time.
type Table struct {
	analyzer *Analyzer
	view     View

	cells  []*cell // in order of first appearance, which decides who gets room
	byKey  map[string]*cell
	room   *admission
	source *admission // of the stored report that is being filtered
	labels int
	size   int

	key, part []byte
	minutes   []minute
}

// NewTable returns an empty table to Add to. It has no limits: its owner watches its size.
func (a *Analyzer) NewTable() *Table { return &Table{analyzer: a, byKey: map[string]*cell{}} }

// NewReport returns an empty table that keeps within the limits as it merges. Room goes
// to whatever came first, so the outcome does not depend on how a stream of trees was
// cut into tables.
func (a *Analyzer) NewReport(view View) *Table {
	return &Table{analyzer: a, view: view, byKey: map[string]*cell{}, room: newAdmission(view)}
}

func (t *Table) find(k *Key) *cell {
	t.key = k.encode(t.key[:0])
	return t.byKey[string(t.key)]
}

// insert makes the cell that the latest find missed.
func (t *Table) insert() *cell {
	c := newCell(string(t.key))
	t.cells, t.byKey[c.key] = append(t.cells, c), c
	return c
}

// Add counts an entry in full detail, and returns by how many bytes the table may have
// grown. If memory is crowded, an entry that needs a new cell counts under Others.
func (t *Table) Add(e *Entry, crowded bool) (grown int) {
	if e.Count == 0 && e.Value == 0 {
		return 0
	}
	k := e.clipped()
	c := t.find(&k)
	if c == nil && crowded {
		if k = (Key{Type: k.Type, Name: others, Machine: others}); len(t.cells) >= MaxCells {
			k.Type = others
		}
		c = t.find(&k)
	}
	if c == nil {
		// It is found by what the client sent, and stored under what that means.
		c, grown = t.insert(), cellBytes+len(t.key)
		if !k.isClean() {
			c.key, grown = string(k.cleaned().encode(nil)), grown+len(t.key)
		}
	}
	return grown + c.add(e, t.analyzer.Keeps)
}

// Len returns how many rows the table has.
func (t *Table) Len() int { return len(t.cells) }

// Keys yields what tells each row from the others.
func (t *Table) Keys() iter.Seq[string] { return maps.Keys(t.byKey) }

// Encode appends the cells in order. Tables that follow each other read as one.
func (t *Table) Encode(dst []byte, withMinutes bool) []byte {
	for _, c := range t.cells {
		dst = c.encode(dst, t, withMinutes)
	}
	return dst
}

// Pieces yields what Encode would append, cut between cells, with each piece's number.
// A piece is valid until the next.
func (t *Table) Pieces(withMinutes bool) iter.Seq2[uint32, []byte] {
	return func(yield func(uint32, []byte) bool) {
		var number uint32
		var piece []byte
		for i, c := range t.cells {
			if piece = c.encode(piece, t, withMinutes); len(piece) >= pieceBytes || i == len(t.cells)-1 {
				if !yield(number, piece) {
					return
				}
				number, piece = number+1, piece[:0]
			}
		}
	}
}

// Begin says that what is merged next are the parts of one report, stored in that view.
// Its limits then come before the table's filters. Otherwise a name that found no room
// would be shown, with only the share of its calls that has yet to be folded.
func (t *Table) Begin(stored View) {
	if t.source != nil {
		*t.source = admission{view: stored, early: t.source.early[:0]}
	} else if t.view.filters() {
		t.source = newAdmission(stored)
	}
}

// End says that whatever else is merged has been through the table's view already.
func (t *Table) End() {
	v := &t.view
	t.source, v.Type, v.Name, v.Peer, v.Detail, v.Machine, v.WithPeer = nil, "", "", "", "", "", false
}

// Merge adds an encoded table, and returns how many of its cells a limit sent to Others.
func (t *Table) Merge(encoded []byte) (overflowed int, err error) {
	var from encodedCell
	for r := field.NewReader(encoded); r.More(); {
		if !from.read(&r) {
			return overflowed, ErrEncoding
		}
		k := &from.key
		if t.source != nil {
			t.source.admit(k)
		}
		if !t.view.selects(k) {
			continue
		}
		t.view.project(k)
		c := t.find(k)
		if c == nil && !t.room.admit(k) {
			c, overflowed = t.find(k), overflowed+1
		}
		if c == nil {
			c = t.insert()
			t.size += shownCellBytes + len(t.key)
		}
		if !c.merge(&from, t) {
			return overflowed, ErrEncoding
		}
	}
	return overflowed, nil
}

// MergeIfFits merges a table without its minutes, and gives up midway if that meets a limit.
func (t *Table) MergeIfFits(other *Table) (fits bool, err error) {
	for _, piece := range other.Pieces(false) {
		if overflowed, err := t.Merge(piece); overflowed > 0 || err != nil {
			return false, err
		}
	}
	return true, nil
}

// Reserve gives an encoded table's cells their room, and counts nothing of them.
func (t *Table) Reserve(encoded []byte) error {
	var from encodedCell
	for r := field.NewReader(encoded); r.More(); t.room.admit(&from.key) {
		if !from.read(&r) {
			return ErrEncoding
		}
	}
	return nil
}

// Size estimates the bytes that a merged table and its rows take.
func (t *Table) Size() int { return t.size }

// Rows returns a merged table as the API shows it.
func (t *Table) Rows() []api.Row {
	rows := make([]api.Row, len(t.cells))
	for i, c := range t.cells {
		rows[i] = c.row(t)
	}
	slices.SortFunc(rows, func(a, b api.Row) int {
		return cmp.Or(strings.Compare(a.Type, b.Type), strings.Compare(a.Name, b.Name), strings.Compare(a.Peer, b.Peer),
			strings.Compare(a.Detail, b.Detail), strings.Compare(a.Machine, b.Machine))
	})
	return rows
}
