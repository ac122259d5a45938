package analyzer

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/web/api"
)

type counts struct{ calls, failures, micros uint64 }

func (c *counts) add(more counts) {
	c.calls += more.calls
	c.failures += more.failures
	c.micros += min(more.micros, math.MaxUint64-c.micros)
}

func (c counts) encode(dst []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(dst, c.calls), c.failures), c.micros)
}

func readCounts(r *field.Reader) counts {
	return counts{calls: r.Uvarint(), failures: r.Uvarint(), micros: r.Uvarint()}
}

type minuteCounts struct {
	minute int64
	counts
}

// cell holds what one machine did under one name.
type cell struct {
	typ, name, machine string
	total              counts
	minutes            []minuteCounts // sorted
	latency            *latency       // nil for events
}

// addToMinute reports whether the minute is new to the cell.
func (c *cell) addToMinute(minute int64, more counts) bool {
	i := len(c.minutes) - 1
	found := i >= 0 && c.minutes[i].minute == minute
	if !found {
		i, found = slices.BinarySearchFunc(c.minutes, minute, func(m minuteCounts, minute int64) int {
			return cmp.Compare(m.minute, minute)
		})
	}
	if !found {
		c.minutes = slices.Insert(c.minutes, i, minuteCounts{minute: minute})
	}
	c.minutes[i].add(more)
	return !found
}

func (c *cell) encodeMinutes(dst []byte) []byte {
	var previous int64
	for _, m := range c.minutes {
		dst = m.encode(binary.AppendUvarint(dst, uint64(m.minute-previous)))
		previous = m.minute
	}
	return dst
}

func (c *cell) mergeMinutes(encoded []byte) error {
	r := field.NewReader(encoded)
	for minute := int64(0); r.More(); {
		minute += int64(r.Uvarint())
		c.addToMinute(minute, readCounts(&r))
	}
	if r.Failed() {
		return ErrEncoding
	}
	return nil
}

func (c *cell) row() api.Row {
	row := api.Row{Type: c.typ, Name: c.name, Machine: c.machine, Count: c.total.calls, Failures: c.total.failures}
	if c.latency != nil {
		row.Latency, row.Percentiles = c.latency.row(c.total)
	}
	for _, m := range c.minutes {
		row.Minutes = append(row.Minutes, api.Minute{
			Start: time.Unix(m.minute*60, 0).UTC(), Count: m.calls, Failures: m.failures, SumMs: millis(m.micros),
		})
	}
	return row
}
