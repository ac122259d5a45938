package analyzer

import (
	"errors"
	"iter"
	"slices"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/way"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	// cellBytes is what a new cell takes of memory, with its place in the table and a sample's id.
	cellBytes = 340
	// shownCellBytes allows for a usual sketch and samples, and shownMinuteFactor for what
	// encoded minutes grow to as rows.
	shownCellBytes    = 1200
	shownMinuteFactor = 8
	// pieceBytes fill a piece. A store holds a whole value in memory for each file that it reads.
	pieceBytes = 32 << 10
	// giveWayCells are encoded or merged between calls of way.Give.
	giveWayCells = 32
)

// ErrEncoding is returned by Merge for bytes that Encode did not write.
var ErrEncoding = errors.New("a report's encoding is damaged")

// Table is one analyzer's counts. It is filled either through a Batch or by Merge, and is for
// one goroutine at a time.
type Table struct {
	analyzer *Analyzer
	view     View

	index
	room   *admission
	source *admission // of the stored report that is being filtered
	labels int
	size   int

	key, part []byte
	minutes   []minute
	bins      bins
}

// NewTable returns an empty table for a Batch to fill. It has no limits: its owner watches its size.
func (a *Analyzer) NewTable() *Table { return &Table{analyzer: a} }

// NewReport returns an empty table that keeps within the limits as it merges. Room goes
// to whatever came first, so the outcome does not depend on how a stream of trees was
// cut into tables.
func (a *Analyzer) NewReport(view View) *Table {
	return &Table{analyzer: a, view: view, room: newAdmission(view)}
}

func (t *Table) isReport() bool { return t.room != nil }

// lookUp returns the cell of a key, or nil and the hash to insert t.key with.
func (t *Table) lookUp(k *Key) (*cell, uint64) {
	t.key = k.encodeClipped(t.key[:0])
	hash := hashOf(t.key)
	return t.find(hash, t.key), hash
}

// Len returns how many rows the table has.
func (t *Table) Len() int { return len(t.cells) }

// Keys yields what tells each row from the others.
func (t *Table) Keys() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, c := range t.cells {
			if !yield(c.key) {
				return
			}
		}
	}
}

// Encode appends the cells in order. Tables that follow each other read as one.
func (t *Table) Encode(dst []byte, withMinutes bool) []byte {
	for i, c := range t.cells {
		if dst = c.encode(dst, t, withMinutes); i%giveWayCells == 0 {
			way.Give()
		}
	}
	return dst
}

// Pieces cuts what Encode has written between cells, and yields each piece with its number.
// A piece is valid until the next.
func Pieces(encoded []byte, withMinutes bool) iter.Seq2[uint32, []byte] {
	return func(yield func(uint32, []byte) bool) {
		var number uint32
		var c encodedCell
		piece := make([]byte, 0, min(len(encoded), 2*pieceBytes))
		for r := field.NewReader(encoded); r.More(); {
			from := r.Offset()
			if c.read(&r); withMinutes {
				piece = append(piece, encoded[from:r.Offset()]...)
			} else {
				piece = append(append(piece, encoded[from:c.minutesAt]...), 0)
			}
			if len(piece) >= pieceBytes || !r.More() {
				if way.Give(); !yield(number, piece) {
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
	t.source, v.Type, v.Name, v.Peer, v.Detail, v.Machine, v.Types = nil, "", "", "", "", "", nil
}

// Merge adds an encoded table, and returns how many of its cells a limit sent to Others.
func (t *Table) Merge(encoded []byte) (overflowed int, err error) {
	var from encodedCell
	r := field.NewReader(encoded)
	for i := 0; r.More(); i++ {
		if !from.read(&r) {
			return overflowed, ErrEncoding
		}
		if i%giveWayCells == 0 {
			way.Give()
		}
		k := &from.key
		if t.source != nil {
			t.source.admit(k)
		}
		if !t.view.selects(k) {
			continue
		}
		t.view.project(k)
		c, hash := t.lookUp(k)
		if c == nil && !t.room.admit(k) {
			c, hash = t.lookUp(k)
			overflowed++
		}
		if c == nil {
			c = t.insert(hash, t.key)
			t.size += shownCellBytes + len(t.key)
		}
		if !c.merge(&from, t) {
			return overflowed, ErrEncoding
		}
	}
	return overflowed, nil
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

// AppendRows appends a merged table as the API shows it.
func (t *Table) AppendRows(dst []api.Row) []api.Row {
	// Keys are cheaper to move than rows.
	type keyed struct {
		texts [5]string
		*cell
	}
	cells := slices.Grow(make([]keyed, 0, 32), len(t.cells)) // on the stack for most tables
	for _, c := range t.cells {
		cells = append(cells, keyed{textsOf(c.key), c})
	}
	slices.SortFunc(cells, func(a, b keyed) int { return slices.Compare(a.texts[:], b.texts[:]) })
	for _, c := range cells {
		dst = append(dst, c.row(t, c.texts))
	}
	return dst
}
