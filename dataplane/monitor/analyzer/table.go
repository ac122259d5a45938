package analyzer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/web/api"
)

// What a cell and each of its minutes take of memory, with their share of slack.
const (
	cellBytes   = 256
	minuteBytes = 48
)

// table is a Report of calls by type, name and machine.
type table struct {
	view  View
	timed bool

	cells     []*cell // in order of first appearance, which decides who gets room
	byKey     map[string]*cell
	admission admission
	size      int
	key       []byte // of the latest find
}

func newTable(view View, timed bool) *table {
	return &table{view: view, timed: timed, byKey: map[string]*cell{}, admission: newAdmission()}
}

func find[T string | []byte](t *table, typ, name, machine T) *cell {
	t.key = append(field.AppendBytes(field.AppendBytes(t.key[:0], typ), name), machine...)
	return t.byKey[string(t.key)]
}

// insert makes the cell that the latest find missed.
func (t *table) insert(typ, name, machine string) *cell {
	c := &cell{typ: typ, name: name, machine: machine}
	if t.timed {
		c.latency = newLatency()
	}
	t.cells = append(t.cells, c)
	t.byKey[string(t.key)] = c
	return c
}

func (t *table) Add(tr *tree.Tree, node int, minute int64) {
	calls := tr.Calls(node)
	if calls.Count == 0 {
		return
	}
	n := &tr.Nodes[node]
	c := find(t, Clip(n.Type, MaxLabelBytes), Clip(n.Name, MaxNameBytes), Clip(tr.IP, MaxLabelBytes))
	if c == nil {
		c = t.insert(Clean(n.Type, MaxLabelBytes), Clean(n.Name, MaxNameBytes), Clean(tr.IP, MaxLabelBytes))
		t.size += cellBytes + emptySketchBytes + 2*len(t.key)
	}
	more := counts{calls: calls.Count, failures: calls.Failures, micros: calls.Micros}
	c.total.add(more)
	if c.addToMinute(minute, more) {
		t.size += minuteBytes
	}
	if t.timed {
		t.size += c.latency.add(calls)
	}
}

// Encode appends the cells in order. Numbers are varints, and the other fields
// are led by their length:
//
//	cell     type | name | machine | counts | minutes | latency, empty for events
//	counts   calls | failures | microseconds
//	minutes  for each: minutes since the one before, or since the epoch | counts
func (t *table) Encode(dst []byte) []byte {
	var part []byte
	for _, c := range t.cells {
		dst = field.AppendBytes(field.AppendBytes(field.AppendBytes(dst, c.typ), c.name), c.machine)
		part = c.encodeMinutes(part[:0])
		dst = field.AppendBytes(c.total.encode(dst), part)
		if part = part[:0]; t.timed {
			part = c.latency.encode(part)
		}
		dst = field.AppendBytes(dst, part)
	}
	return dst
}

func (t *table) Merge(encoded []byte) (overflowed int, err error) {
	for r := field.NewReader(encoded); r.More() && err == nil; {
		typ, name, machine := r.Bytes(), r.Bytes(), r.Bytes()
		total, minutes, latency := readCounts(&r), r.Bytes(), r.Bytes()
		if r.Failed() || total.calls == 0 {
			return overflowed, ErrEncoding
		}
		if !selects(t.view.Type, typ) || !selects(t.view.Name, name) || !selects(t.view.Machine, machine) {
			continue
		}
		if !t.view.ByMachine {
			machine = nil
		}
		c := find(t, typ, name, machine)
		if c == nil {
			c = t.admit(string(typ), string(name), string(machine))
			if c.name != string(name) || c.typ != string(typ) || c.machine != string(machine) {
				overflowed++
			}
		}
		err = t.mergeCell(c, total, minutes, latency)
	}
	return overflowed, err
}

func selects(filter string, value []byte) bool { return filter == "" || filter == string(value) }

// admit returns the cell for a key that has none: a new one, or one of Others.
func (t *table) admit(typ, name, machine string) *cell {
	typ, name = t.admission.admitName(typ, name)
	c := find(t, typ, name, machine)
	if c == nil && t.view.ByMachine {
		machine = t.admission.admitCell(machine)
		c = find(t, typ, name, machine)
	}
	if c == nil {
		c = t.insert(typ, name, machine)
	}
	return c
}

func (t *table) mergeCell(c *cell, total counts, minutes, latency []byte) error {
	c.total.add(total)
	if t.view.ByMinute {
		before := len(c.minutes)
		if err := c.mergeMinutes(minutes); err != nil {
			return err
		}
		t.size += (len(c.minutes) - before) * minuteBytes
	}
	if t.timed {
		return c.latency.merge(latency)
	}
	return nil
}

func (t *table) Size() int { return t.size }

func (t *table) Rows() []api.Row {
	rows := make([]api.Row, len(t.cells))
	for i, c := range t.cells {
		rows[i] = c.row()
	}
	slices.SortFunc(rows, func(a, b api.Row) int {
		return cmp.Or(strings.Compare(a.Type, b.Type), strings.Compare(a.Name, b.Name), strings.Compare(a.Machine, b.Machine))
	})
	return rows
}
