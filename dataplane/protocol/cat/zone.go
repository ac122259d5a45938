package cat

import (
	"bytes"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// freshWithin is how close to its arrival a tree must end, in some zone, for the
// arrival to speak for that zone. It allows for queueing and for clock error.
const freshWithin = 5 * time.Minute

// fractionalZones are the offsets in use that are not whole hours, in minutes.
var fractionalZones = []int{-570, -210, -150, 210, 270, 330, 345, 390, 525, 570, 630, 765, 825}

func isZone(offset time.Duration) bool {
	if offset%time.Hour == 0 {
		return offset >= -12*time.Hour && offset <= 14*time.Hour
	}
	return slices.Contains(fractionalZones, int(offset/time.Minute))
}

// zoneOffset infers how far ahead of UTC the wall clock times of a PT1 tree are.
// The id holds the UTC hour, which settles whole hours however late the tree is.
// Only the arrival can tell the rest, and only if the tree came promptly.
func zoneOffset(t *tree.Tree, arrival time.Time) time.Duration {
	root := &t.Nodes[0]
	start := time.UnixMilli(root.UnixMilli)
	end := start.Add(time.Duration(min(max(root.Micros, 0), tree.MaxMicros)) * time.Microsecond)

	ahead := end.Sub(arrival)
	byArrival := ahead.Round(15 * time.Minute)
	fresh := isZone(byArrival) && (ahead-byArrival).Abs() <= freshWithin

	hour, hasHour := idHour(t.ID)
	byID := start.Truncate(time.Hour).Sub(hour)
	// An id is made while its tree runs, or beforehand by a caller with another clock.
	slack := time.Second
	if len(t.ParentID) > 0 {
		slack = time.Minute
	}
	idAgrees := hour.Before(end.Add(slack-byArrival)) && hour.Add(time.Hour).After(start.Add(-slack-byArrival))
	switch {
	case hasHour && isZone(byID) && (!fresh || !idAgrees):
		return byID
	case fresh:
		return byArrival
	case isZone(ahead.Round(time.Hour)):
		return ahead.Round(time.Hour)
	}
	return 0 // no zone explains it, and the monitor will refuse it as a clock error
}

// idHour returns the hour in an id of the form domain-ip-hour-index.
func idHour(id []byte) (time.Time, bool) {
	id = id[:max(bytes.LastIndexByte(id, '-'), 0)]
	digits := id[bytes.LastIndexByte(id, '-')+1:]
	hour, err := strconv.ParseUint(string(digits), 10, 24)
	return time.Unix(int64(hour)*3600, 0), err == nil
}
