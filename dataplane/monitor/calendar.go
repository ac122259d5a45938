package monitor

import (
	"fmt"
	"time"
)

// Midnight returns when a day begins in a zone. As in time.Date, the numbers may run over.
func Midnight(year int, month time.Month, day int, zone *time.Location) time.Time {
	t := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if t.Hour() > 12 { // the clocks skipped midnight, and this is the evening before
		_, t = t.ZoneBounds()
	}
	return t
}

// Calendar returns the "day", "week" or "month" that lies so many steps from the one
// around a moment, in that moment's zone.
func Calendar(unit string, at time.Time, steps int, weekStart time.Weekday) (from, to time.Time, err error) {
	year, month, day := at.Date()
	switch zone := at.Location(); unit {
	case "day":
		return Midnight(year, month, day+steps, zone), Midnight(year, month, day+steps+1, zone), nil
	case "week":
		day += 7*steps - int(at.Weekday()-weekStart+7)%7
		return Midnight(year, month, day, zone), Midnight(year, month, day+7, zone), nil
	case "month":
		month += time.Month(steps)
		return Midnight(year, month, 1, zone), Midnight(year, month+1, 1, zone), nil
	}
	return from, to, fmt.Errorf("%.64q is not day, week or month", unit)
}

// dayIn returns the day around a moment.
func dayIn(zone *time.Location, milli int64) interval {
	year, month, day := time.UnixMilli(milli).In(zone).Date()
	start := func(days int) int64 { return Midnight(year, month, day+days, zone).UnixMilli() }
	today := interval{start: start(0), end: start(1)}
	// Where the clocks go back over midnight, a date begins twice.
	switch {
	case milli < today.start:
		return interval{start: start(-1), end: today.start}
	case milli >= today.end:
		return interval{start: today.end, end: start(2)}
	}
	return today
}
