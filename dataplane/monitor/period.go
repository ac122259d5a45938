package monitor

import (
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/config"
)

const (
	minuteMillis = 60 * 1000
	hourMillis   = 60 * minuteMillis
	// lastMilli, early in the year 9999, keeps arithmetic and RFC 3339 from overflowing.
	lastMilli = 253370764800000
)

// interval is [start, end) in Unix milliseconds.
type interval struct{ start, end int64 }

func (i interval) holds(milli int64) bool { return milli >= i.start && milli < i.end }

func utc(milli int64) time.Time { return time.UnixMilli(milli).UTC() }

// era is a stretch of time, from Since until the next era, with one period duration.
type era struct {
	Since  int64 `json:"since"`
	Millis int64 `json:"millis"`
}

// schedule lists the eras in order, the first since 0. It is saved with the reports,
// so that a moment belongs to the same period whatever the duration is set to later.
type schedule []era

// change returns the schedule with another duration. That applies from the first
// boundary, old or new, at or after horizon, so that no count changes its report.
func (s schedule) change(duration time.Duration, horizon int64) schedule {
	next := era{Millis: duration.Milliseconds()}
	s = slices.DeleteFunc(slices.Clone(s), func(e era) bool { return e.Since >= horizon })
	if len(s) > 0 {
		if s[len(s)-1].Millis == next.Millis {
			return s
		}
		next.Since = min(s.spanOf(horizon-1).end, schedule{next}.periodOf(horizon-1).end)
	}
	return append(s, next)
}

// periodOf returns the period around a moment. Periods count from midnight UTC,
// and are cut short where an era begins or ends.
func (s schedule) periodOf(milli int64) interval {
	milli = min(max(milli, 0), lastMilli)
	i := len(s) - 1
	for s[i].Since > milli {
		i--
	}
	start := milli - milli%s[i].Millis
	period := interval{start: max(start, s[i].Since), end: start + s[i].Millis}
	if i+1 < len(s) {
		period.end = min(period.end, s[i+1].Since)
	}
	return period
}

// spanOf returns the span around a moment. A span is what one stored report covers:
// a period, cut at each full hour so that a long one makes no huge report.
func (s schedule) spanOf(milli int64) interval {
	milli = min(max(milli, 0), lastMilli)
	period, hour := s.periodOf(milli), milli-milli%hourMillis
	return interval{start: max(period.start, hour), end: min(period.end, hour+hourMillis)}
}

// periods decides where a moment is counted. It is immutable.
type periods struct {
	schedule
	policy    config.Period
	retention time.Duration
}

// sealed reports whether the period around a moment was sealed at another.
func (p *periods) sealed(milli, at int64) bool {
	return at >= p.periodOf(milli).end+p.policy.Grace.Milliseconds()
}

// expiredBefore returns the start of the oldest span that is still kept.
func (p *periods) expiredBefore(now int64) int64 {
	return p.spanOf(now - p.retention.Milliseconds()).start
}

// judge says whether something that happened at milli, and arrived at arrival, is
// counted, and if so whether it amends a sealed period.
func (p *periods) judge(milli, arrival int64) (reason Reason, late bool) {
	switch {
	case milli < 0:
		return TooLate, false
	case arrival < p.periodOf(milli).start-p.policy.Ahead.Milliseconds():
		return FromFuture, false
	case !p.sealed(milli, arrival):
		return accepted, false
	case arrival-milli > p.policy.MaxLateness.Milliseconds() || milli < p.expiredBefore(arrival):
		return TooLate, false
	}
	return accepted, true
}
