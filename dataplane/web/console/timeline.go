package console

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	maxSlots = 125
	day      = 24 * time.Hour
)

// roundSpans are what a slot, or the way from one label to the next, may last.
var roundSpans = []time.Duration{
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 6 * time.Hour, 12 * time.Hour, day, 2 * day,
}

// timeline cuts a range into a chart's slots.
type timeline struct {
	from, to time.Time
	step     time.Duration
}

func newTimeline(from, to time.Time) timeline {
	return timeline{from, to, roundSpan(to.Sub(from)/maxSlots, time.Minute)}
}

// roundSpan returns the shortest that lasts so long and is a multiple of unit.
func roundSpan(atLeast, unit time.Duration) time.Duration {
	for _, span := range roundSpans {
		if span >= atLeast && span%unit == 0 {
			return span
		}
	}
	return roundSpans[len(roundSpans)-1]
}

func (t timeline) len() int { return int((t.to.Sub(t.from) + t.step - 1) / t.step) }

func (t timeline) start(slot int) time.Time { return t.from.Add(time.Duration(slot) * t.step) }

func (t timeline) dayBefore() timeline { return timeline{t.from.Add(-day), t.to.Add(-day), t.step} }

// overTime returns a chart without series. href, if set, makes a link of each slot.
func (v *visit) overTime(t timeline, title string, size chartSize, format func(float64) string, href func(from, to time.Time) string) chart {
	c := chart{title: title, size: size, format: format, slots: make([]slot, t.len())}
	const labelPixels = 75
	every := roundSpan(t.to.Sub(t.from)/time.Duration(size.width/labelPixels), t.step)
	for i := range c.slots {
		from, to := t.start(i).In(v.now.Location()), t.start(i+1).In(v.now.Location())
		s := slot{name: v.clock(from, "15:04")}
		if t.step > time.Minute {
			s.name += " – " + to.Format("15:04")
		}
		_, zone := from.Zone()
		switch local := time.Duration(from.Unix()+int64(zone)) * time.Second; {
		case local%every >= t.step:
		case local%day < t.step:
			s.label = from.Format("Jan 2")
		default:
			s.label = from.Format("15:04")
		}
		if href != nil {
			s.href = href(from, to)
		}
		c.slots[i] = s
	}
	return c
}

// measure makes a value of the total of so many minutes.
type measure func(total api.Minute, minutes float64) float64

func countRate(m api.Minute, minutes float64) float64   { return float64(m.Count) / minutes }
func failureRate(m api.Minute, minutes float64) float64 { return float64(m.Failures) / minutes }
func sumRate(m api.Minute, minutes float64) float64     { return m.Sum / minutes }
func meanMillis(m api.Minute, _ float64) float64        { return quotient(m.SumMs, float64(m.Count)) }
func meanValue(m api.Minute, _ float64) float64         { return quotient(m.Sum, float64(m.Count)) }

// values measures rows together, slot by slot.
func (t timeline) values(rows []api.Row, of measure) []float64 {
	totals := make([]api.Minute, t.len())
	for _, row := range rows {
		for _, m := range row.Minutes {
			if !m.Start.Before(t.from) && m.Start.Before(t.to) {
				total := &totals[m.Start.Sub(t.from)/t.step]
				total.Count, total.Failures = total.Count+m.Count, total.Failures+m.Failures
				total.SumMs, total.Sum = total.SumMs+m.SumMs, total.Sum+m.Sum
			}
		}
	}
	values := make([]float64, len(totals))
	for i, total := range totals {
		if values[i] = of(total, min(t.step, t.to.Sub(t.start(i))).Minutes()); math.IsInf(values[i], 0) {
			values[i] = math.NaN()
		}
	}
	return values
}

func (t timeline) split(rows []api.Row, name func(api.Row) string, of measure, bars bool) []series {
	return seriesOf(rows, name, bars, func(rows []api.Row) []float64 { return t.values(rows, of) })
}

// seriesOf gives each of the busiest rows a series, and the rest one together.
func seriesOf(rows []api.Row, name func(api.Row) string, bars bool, values func([]api.Row) []float64) (all []series) {
	rows = slices.SortedStableFunc(slices.Values(rows), func(a, b api.Row) int { return cmp.Compare(b.Count, a.Count) })
	for i, row := range rows {
		if i == colours-1 && len(rows) > colours {
			return append(all, series{"others", "rest", bars, values(rows[i:])})
		}
		all = append(all, series{name(row), colour(i), bars, values(rows[i : i+1])})
	}
	return all
}

// countBetween adds up a row's minutes in a range.
func countBetween(row api.Row, from, to time.Time) (count uint64) {
	for _, m := range row.Minutes {
		if !m.Start.Before(from) && m.Start.Before(to) {
			count += m.Count
		}
	}
	return count
}
