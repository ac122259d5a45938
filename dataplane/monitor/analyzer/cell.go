package analyzer

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/web/api"
)

// What a label takes of memory beside its text, and what the rare parts of a cell take.
const (
	labelBytes = 48
	rareBytes  = 112
)

// cell holds what one row of a table counts. A large site has millions, so it is kept small,
// and its fields are in the order of how many analyzers use them.
type cell struct {
	key string // encoded
	// In a report, counts are the total. Otherwise they are of the minute that entries are
	// being added to, and the earlier minutes have the rest.
	minute
	rare *rare
	// Until a call is counted, each minimum is above its maximum.
	minMicros          uint64
	succeeded, slowest sample
	minValue, maxValue float64
	spread             spread
}

// rare is what most cells do without.
type rare struct {
	failed, slow samples
	labels       []label
	minutes      series
}

// nothingRare is shared, and never changed: extend comes before a change.
var nothingRare = &rare{}

type label struct {
	text  string
	count uint64
}

func (c *cell) init(key string) {
	c.key, c.rare, c.minMicros, c.minValue, c.maxValue = key, nothingRare, math.MaxUint64, math.Inf(1), math.Inf(-1)
}

// extend gives the cell rare parts of its own, and returns by how many bytes it has grown.
func (c *cell) extend() int {
	if c.rare != nothingRare {
		return 0
	}
	c.rare = &rare{}
	return rareBytes
}

// add returns by how many bytes the cell may have grown.
func (c *cell) add(m *Measure, bucket int, keeps Keeps) (grown int) {
	if number := m.UnixMilli / time.Minute.Milliseconds(); number != c.number {
		grown += c.closeMinute()
		c.number = number
	}
	c.calls, c.failures, c.slow = addCapped(c.calls, m.Count), c.failures+m.Failures, c.slow+m.Slow
	timed := keeps&Durations != 0 && !m.Untimed
	if timed {
		c.timed, c.micros = c.timed+m.Count, addCapped(c.micros, m.Micros)
	}
	if timed && m.Count > 0 {
		shortest, longest := m.Extremes()
		c.minMicros, c.maxMicros = min(c.minMicros, shortest), max(c.maxMicros, longest)
		if keeps&Percentiles != 0 {
			grown += c.spread.add(&m.Calls, bucket)
		}
	}
	if keeps&Values != 0 {
		if c.value.add(amountOf(m.Value)); m.Count > 0 {
			mean := m.Value / float64(m.Count)
			c.minValue, c.maxValue = min(c.minValue, mean), max(c.maxValue, mean)
		}
	}
	if keeps&Samples != 0 && m.id != "" && m.Count > 0 {
		grown += c.addSamples(m, timed)
	}
	if m.Labelled > 0 {
		grown += c.tally(m.Label, m.Labelled, true)
	}
	return grown
}

func (c *cell) closeMinute() (grown int) {
	if c.counts == (counts{}) {
		return 0
	}
	grown = c.extend()
	earlier := &c.rare.minutes
	before := cap(earlier.encoded)
	earlier.encoded, c.counts = c.minute.encode(earlier.encoded), counts{}
	return grown + cap(earlier.encoded) - before
}

// tally counts a label, under Others if there is no room for a new one.
func (c *cell) tally(raw []byte, count uint64, room bool) (grown int) {
	grown = c.extend()
	i := slices.IndexFunc(c.rare.labels, func(l label) bool { return l.text == string(raw) })
	if i < 0 {
		find := func(text string) int {
			return slices.IndexFunc(c.rare.labels, func(l label) bool { return l.text == text })
		}
		text := Clean(raw, MaxLabelBytes)
		if i = find(text); i < 0 && (!room || len(c.rare.labels) >= MaxStatuses) {
			text, i = Others, find(Others)
		}
		if i < 0 {
			c.rare.labels, i, grown = append(c.rare.labels, label{text: text}), len(c.rare.labels), grown+labelBytes+len(text)
		}
	}
	c.rare.labels[i].count += count
	return grown
}

// encode appends a cell. Numbers are varints, and the other fields but counts are led by their length:
//
//	key | counts | shortest duration + 1 | values | spread | samples | labels | minutes
//	values  the least and the greatest, as field.AppendFloat writes them; or nothing
//	labels  for each: text | count
func (c *cell) encode(dst []byte, t *Table, withMinutes bool) []byte {
	total, minutes := c.history(t, withMinutes)
	dst = binary.AppendUvarint(total.encode(t.appendCleanKey(dst, c.key)), c.minMicros+1)
	part := t.part[:0]
	flush := func() { dst, part = field.AppendBytes(dst, part), part[:0] }
	if c.minValue <= c.maxValue {
		part = field.AppendFloat(field.AppendFloat(part, c.minValue), c.maxValue)
	}
	flush()
	if t.analyzer.Keeps&Percentiles != 0 {
		part = c.spread.encode(part, &t.bins)
	}
	flush()
	part = c.encodeSamples(part)
	flush()
	for _, l := range c.rare.labels {
		part = binary.AppendUvarint(field.AppendBytes(part, l.text), l.count)
	}
	flush()
	for i := range minutes {
		part = minutes[i].encode(part)
	}
	flush()
	t.part = part
	return dst
}

// history returns the cell's total and, if they are wanted, its minutes, which are in the table's scratch.
func (c *cell) history(t *Table, withMinutes bool) (total counts, minutes []minute) {
	if t.isReport() {
		if withMinutes {
			minutes = c.rare.minutes.sorted(t.minutes[:0])
			t.minutes = minutes
		}
		return c.counts, minutes
	}
	if minutes = c.rare.minutes.sorted(t.minutes[:0]); c.counts != (counts{}) {
		minutes = addMinute(minutes, &c.minute)
	}
	for i := range minutes {
		total.add(&minutes[i].counts)
	}
	if t.minutes = minutes; !withMinutes {
		minutes = nil
	}
	return total, minutes
}

// encodedCell points into what encode wrote.
type encodedCell struct {
	key                                      Key
	total                                    counts
	minMicros                                uint64
	values, spread, samples, labels, minutes []byte
	minutesAt                                int // the reader's offset
}

func (e *encodedCell) read(r *field.Reader) bool {
	ok := e.key.decode(r.Bytes())
	e.total, e.minMicros = readCounts(r), r.Uvarint()-1
	e.values, e.spread, e.samples, e.labels = r.Bytes(), r.Bytes(), r.Bytes(), r.Bytes()
	e.minutesAt = r.Offset()
	e.minutes = r.Bytes()
	return ok && !r.Failed()
}

func (c *cell) merge(from *encodedCell, t *Table) bool {
	c.counts.add(&from.total)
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
	if t.view.ByMinute && len(from.minutes) > 0 {
		c.extend()
		t.size += shownMinuteFactor * c.rare.minutes.merge(t.view.minutesOf(from.minutes), &t.minutes)
	}
	return !values.Failed() && !labels.Failed() && c.mergeSamples(from.samples, &t.part) && (len(from.spread) == 0 || c.spread.merge(from.spread))
}

func (c *cell) row(t *Table, k [5]string) api.Row {
	row := api.Row{
		Type: k[0], Name: k[1], Peer: k[2], Detail: k[3], Machine: k[4],
		Count: c.calls, Failures: c.failures, Slow: c.slow, Samples: c.sampleIDs(),
	}
	keeps := t.analyzer.Keeps
	if c.timed > 0 || c.micros > 0 {
		row.Latency = &api.Latency{
			SumMs: millis(c.micros), MeanMs: c.meanMillis(),
			MinMs: millis(min(c.minMicros, c.maxMicros)), MaxMs: millis(c.maxMicros),
		}
	}
	if all := c.spread.sketch.all(&t.bins); len(all) > 0 && c.timed > 0 {
		row.Percentiles = c.spread.row(all, &c.counts, row.Latency, t.view.ByDuration)
	}
	if keeps&Values != 0 {
		if row.Values = (&api.Values{Sum: c.value.float()}); c.minValue <= c.maxValue && row.Count > 0 {
			row.Min, row.Mean, row.Max = c.minValue, row.Sum/float64(row.Count), c.maxValue
		}
	}
	if keeps&Statuses != 0 {
		row.Statuses = c.tallies()
	} else {
		row.ThreadGroups = c.tallies()
	}
	_, minutes := c.history(t, true)
	for _, m := range minutes {
		row.Minutes = append(row.Minutes, api.Minute{
			Start: time.Unix(m.number*60, 0).UTC(), Count: m.calls, Failures: m.failures, Slow: m.slow,
			SumMs: millis(m.micros), MeanMs: m.meanMillis(), MaxMs: millis(m.maxMicros), Sum: m.value.float(),
		})
	}
	return row
}

func (c *cell) tallies() map[string]uint64 {
	if len(c.rare.labels) == 0 {
		return nil
	}
	tallies := make(map[string]uint64, len(c.rare.labels))
	for _, l := range c.rare.labels {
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
