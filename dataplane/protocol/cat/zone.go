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
// Only the arrival of a prompt tree can tell the rest, so what it tells is kept for
// the sender's late trees, until one of them contradicts it.
func zoneOffset(t *tree.Tree, arrival time.Time, zones tree.Zones) time.Duration {
	start := time.UnixMilli(t.Nodes[0].UnixMilli)
	end := start.Add(time.Duration(t.Nodes[0].BelievedMicros()) * time.Microsecond)
	ahead := end.Sub(arrival)

	hour, hasHour := idHour(t.ID)
	byID := start.Truncate(time.Hour).Sub(hour)
	hasHour = hasHour && byID.Abs() <= 24*time.Hour
	idAllows := func(offset time.Duration) bool {
		from, to := start.Add(-offset), end.Add(-offset)
		if len(t.ParentID) > 0 { // a caller made the id, by another clock and any time before
			return hour.Before(to.Add(time.Minute))
		}
		return hour.Before(to.Add(time.Second)) && hour.Add(time.Hour).After(from.Add(-time.Second))
	}
	possible := func(offset time.Duration) bool {
		return ahead <= offset+freshWithin && (!hasHour || idAllows(offset))
	}

	byArrival := ahead.Round(15 * time.Minute)
	fresh := isZone(byArrival) && (ahead-byArrival).Abs() <= freshWithin
	switch learned, known := zones.Of(&t.Header); {
	case known && possible(learned) && (hasHour || !fresh):
		return learned
	case fresh && possible(byArrival):
		zones.Learn(&t.Header, byArrival)
		return byArrival
	case hasHour && isZone(byID):
		return byID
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
