package analyzer

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/web/api"
)

// labelBytes is what a label takes of memory beside its text.
const labelBytes = 48

// cell holds what one row of a table counts.
type cell struct {
	key   string // encoded
	total counts
	// Until a call is counted, each minimum is above its maximum.
	minMicros          uint64
	minValue, maxValue float64
	spread             spread
	samples            samples
	labels             []label
	// latest is the minute that entries are being added to, and is not yet in minutes.
	latest  minute
	minutes series
}

type label struct {
	text  string
	count uint64
}

func newCell(key string) *cell {
	return &cell{key: key, minMicros: math.MaxUint64, minValue: math.Inf(1), maxValue: math.Inf(-1)}
}

// add returns by how many bytes the cell may have grown.
func (c *cell) add(e *Entry, keeps Keeps) (grown int) {
	more := counts{calls: e.Count, failures: e.Failures, slow: e.Slow}
	timed := keeps&Durations != 0 && !e.Untimed
	if timed {
		more.timed, more.micros = e.Count, e.Micros
	}
	if timed && e.Count > 0 {
		shortest, longest := e.Extremes()
		c.minMicros, more.maxMicros = min(c.minMicros, shortest), longest
		if keeps&Percentiles != 0 {
			grown += c.spread.add(e.Calls)
		}
	}
	if keeps&Values != 0 {
		if more.value = amountOf(e.Value); e.Count > 0 {
			mean := e.Value / float64(e.Count)
			c.minValue, c.maxValue = min(c.minValue, mean), max(c.maxValue, mean)
		}
	}
	if keeps&Samples != 0 && e.id != "" && e.Count > 0 {
		grown += c.samples.add(e, timed)
	}
	if e.Labelled > 0 {
		grown += c.tally(e.Label, e.Labelled, true)
	}
	if number := e.UnixMilli / time.Minute.Milliseconds(); number != c.latest.number {
		grown += c.closeMinute()
		c.latest.number = number
	}
	c.latest.add(&more)
	c.total.add(&more)
	return grown
}

func (c *cell) closeMinute() (grown int) {
	before := cap(c.minutes.encoded)
	if c.latest.counts != (counts{}) {
		c.minutes.encoded = c.latest.encode(c.minutes.encoded)
		c.latest.counts = counts{}
	}
	return cap(c.minutes.encoded) - before
}

// tally counts a label, under Others if there is no room for a new one.
func (c *cell) tally(raw []byte, count uint64, room bool) (grown int) {
	i := slices.IndexFunc(c.labels, func(l label) bool { return l.text == string(raw) })
	if i < 0 {
		find := func(text string) int { return slices.IndexFunc(c.labels, func(l label) bool { return l.text == text }) }
		text := Clean(raw, MaxLabelBytes)
		if i = find(text); i < 0 && (!room || len(c.labels) >= MaxStatuses) {
			text, i = Others, find(Others)
		}
		if i < 0 {
			c.labels, i, grown = append(c.labels, label{text: text}), len(c.labels), labelBytes+len(text)
		}
	}
	c.labels[i].count += count
	return grown
}

// encode appends a cell. Numbers are varints, and the other fields but counts are led by their length:
//
//	key | counts | shortest duration + 1 | values | spread | samples | labels | minutes
//	values  the least and the greatest, as field.AppendFloat writes them; or nothing
//	labels  for each: text | count
func (c *cell) encode(dst []byte, t *Table, withMinutes bool) []byte {
	dst = binary.AppendUvarint(c.total.encode(field.AppendBytes(dst, c.key)), c.minMicros+1)
	part := t.part[:0]
	flush := func() { dst, part = field.AppendBytes(dst, part), part[:0] }
	if c.minValue <= c.maxValue {
		part = field.AppendFloat(field.AppendFloat(part, c.minValue), c.maxValue)
	}
	flush()
	if t.analyzer.Keeps&Percentiles != 0 {
		part = c.spread.encode(part)
	}
	flush()
	part = c.samples.encode(part)
	flush()
	for _, l := range c.labels {
		part = binary.AppendUvarint(field.AppendBytes(part, l.text), l.count)
	}
	flush()
	if withMinutes {
		c.closeMinute()
		c.minutes.tidy(&t.minutes)
		part = append(part, c.minutes.encoded...)
	}
	flush()
	t.part = part
	return dst
}

// encodedCell points into what encode wrote.
type encodedCell struct {
	key                                      Key
	total                                    counts
	minMicros                                uint64
	values, spread, samples, labels, minutes []byte
}

func (e *encodedCell) read(r *field.Reader) bool {
	ok := e.key.decode(r.Bytes())
	e.total, e.minMicros = readCounts(r), r.Uvarint()-1
	e.values, e.spread, e.samples, e.labels, e.minutes = r.Bytes(), r.Bytes(), r.Bytes(), r.Bytes(), r.Bytes()
	return ok && !r.Failed()
}

func (c *cell) merge(from *encodedCell, t *Table) bool {
	c.total.add(&from.total)
	c.minMicros = min(c.minMicros, from.minMicros)
	values, labels := field.NewReader(from.values), field.NewReader(from.labels)
	if values.More() {
		c.minValue, c.maxValue = min(c.minValue, values.Float()), max(c.maxValue, values.Float())
	}
	for labels.More() {
		if grown := c.tally(labels.Bytes(), labels.Uvarint(), t.labels < maxLabels); grown > 0 {
			t.labels, t.size = t.labels+1, t.size+grown
		}
	}
	if t.view.ByMinute {
		t.size += shownMinuteFactor * c.minutes.merge(t.view.minutesOf(from.minutes), &t.minutes)
	}
	return !values.Failed() && !labels.Failed() && c.samples.merge(from.samples) && (len(from.spread) == 0 || c.spread.merge(from.spread))
}

func (c *cell) row(t *Table) api.Row {
	var k Key
	k.decode([]byte(c.key))
	row := api.Row{
		Type: string(k.Type), Name: string(k.Name), Peer: string(k.Peer), Detail: string(k.Detail), Machine: string(k.Machine),
		Count: c.total.calls, Failures: c.total.failures, Slow: c.total.slow, Samples: c.samples.row(),
	}
	keeps := t.analyzer.Keeps
	if c.total.timed > 0 || c.total.micros > 0 {
		row.Latency = &api.Latency{
			SumMs: millis(c.total.micros), MeanMs: c.total.meanMillis(),
			MinMs: millis(min(c.minMicros, c.total.maxMicros)), MaxMs: millis(c.total.maxMicros),
		}
	}
	if len(c.spread.sketch) > 0 && c.total.timed > 0 {
		row.Percentiles = c.spread.row(&c.total, row.Latency, t.view.ByDuration)
	}
	if keeps&Values != 0 {
		if row.Values = (&api.Values{Sum: c.total.value.float()}); c.minValue <= c.maxValue && row.Count > 0 {
			row.Min, row.Mean, row.Max = c.minValue, row.Sum/float64(row.Count), c.maxValue
		}
	}
	if keeps&Statuses != 0 {
		row.Statuses = c.tallies()
	} else {
		row.ThreadGroups = c.tallies()
	}
	for _, m := range c.minutes.tidy(&t.minutes) {
		row.Minutes = append(row.Minutes, api.Minute{
			Start: time.Unix(m.number*60, 0).UTC(), Count: m.calls, Failures: m.failures, Slow: m.slow,
			SumMs: millis(m.micros), MeanMs: m.meanMillis(), MaxMs: millis(m.maxMicros), Sum: m.value.float(),
		})
	}
	return row
}

func (c *cell) tallies() map[string]uint64 {
	if len(c.labels) == 0 {
		return nil
	}
	tallies := make(map[string]uint64, len(c.labels))
	for _, l := range c.labels {
		tallies[l.text] = l.count
	}
	return tallies
}

func (c *counts) meanMillis() float64 {
	if c.timed == 0 {
		return 0
	}
	return millis(c.micros / c.timed)
}
