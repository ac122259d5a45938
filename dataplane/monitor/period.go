package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/config"
)

const (
	minuteMillis = 60 * 1000
	hourMillis   = 60 * minuteMillis
	dayMillis    = 24 * hourMillis
	// lastMilli, early in the year 9999, keeps arithmetic and RFC 3339 from overflowing.
	lastMilli = 253370764800000
)

// interval is [start, end) in Unix milliseconds.
type interval struct{ start, end int64 }

func (i interval) holds(milli int64) bool { return milli >= i.start && milli < i.end }

func (i interval) within(outer interval) interval {
	return interval{start: max(i.start, outer.start), end: min(i.end, outer.end)}
}

// step returns the piece around a moment, when the interval is cut into pieces of a length.
func (i interval) step(milli, millis int64) interval {
	start := milli - (milli-i.start)%millis
	return interval{start: start, end: min(start+millis, i.end)}
}

func utc(milli int64) time.Time { return time.UnixMilli(milli).UTC() }

// era is a stretch of time, from Since until the next era, with one period duration and zone.
type era struct {
	Since  int64 `json:"since"`
	Millis int64 `json:"millis"`
	Zone   zone  `json:"zone"`
}

// zone is saved by its name.
type zone struct{ *time.Location }

func (z zone) MarshalText() ([]byte, error) { return []byte(z.String()), nil }

func (z *zone) UnmarshalText(name []byte) (err error) {
	z.Location, err = time.LoadLocation(string(name))
	return err
}

// schedule lists the eras in order, the first since 0. It is saved with the reports,
// so that a moment belongs to the same period whatever the policy is set to later.
type schedule []era

// change returns the schedule with another duration and zone. They apply from the first
// boundary, old or new, at or after horizon, so that no count changes its report.
func (s schedule) change(duration time.Duration, in *time.Location, horizon int64) schedule {
	next := era{Millis: duration.Milliseconds(), Zone: zone{cmp.Or(in, time.UTC)}}
	s = slices.DeleteFunc(slices.Clone(s), func(e era) bool { return e.Since >= horizon })
	if len(s) > 0 {
		if last := s[len(s)-1]; last.Millis == next.Millis && last.Zone.String() == next.Zone.String() {
			return s
		}
		next.Since = min(s.locate(horizon-1).span.end, schedule{next}.locate(horizon-1).period.end)
	}
	return append(s, next)
}

// place is where a moment lies. Each of the three is cut short where an era begins or ends.
type place struct {
	// day is what one rollup covers, and periods count from its start.
	day, period interval
	// span is what one stored report covers: a period, cut at each full hour of the day
	// so that a long one makes no huge report.
	span interval
}

func (s schedule) locate(milli int64) place {
	milli = min(max(milli, 0), lastMilli)
	i, bounds := len(s)-1, interval{end: 2 * lastMilli}
	for ; s[i].Since > milli; i-- {
		bounds.end = s[i].Since
	}
	bounds.start = s[i].Since
	day := dayIn(s[i].Zone.Location, milli)
	period := day // even one of 25 hours
	if s[i].Millis < dayMillis {
		period = day.step(milli, s[i].Millis)
	}
	period = period.within(bounds)
	return place{day: day.within(bounds), period: period, span: day.step(milli, hourMillis).within(period)}
}

// periods decides where a moment is counted. It is immutable.
type periods struct {
	schedule
	policy    config.Period
	retention time.Duration
}

// sealed reports whether a period or a day was sealed at a moment.
func (p *periods) sealed(i interval, at int64) bool { return at >= i.end+p.policy.Grace.Milliseconds() }

// expiredBefore returns the start of the oldest span that is still kept.
func (p *periods) expiredBefore(now int64) int64 {
	return p.locate(now - p.retention.Milliseconds()).span.start
}

// judge says whether something that happened at milli, in a period, and arrived at
// arrival, is counted, and if so whether it amends a sealed period.
func (p *periods) judge(milli int64, period interval, arrival int64) (reason Reason, late bool) {
	switch {
	case milli < 0:
		return TooLate, false
	case arrival < period.start-p.policy.Ahead.Milliseconds():
		return FromFuture, false
	case !p.sealed(period, arrival):
		return accepted, false
	case arrival-milli > p.policy.MaxLateness.Milliseconds() || milli < p.expiredBefore(arrival):
		return TooLate, false
	}
	return accepted, true
}
