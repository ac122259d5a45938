package broker

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/wal"
)

const (
	janitorInterval = time.Second
	// returnGrace is how long every group counts as live after an election or a leap of
	// the clock: none could have been seen while the broker was not running.
	returnGrace = 10 * time.Minute
	// A silent group's offsets are kept this long after it has stopped holding messages.
	forgetAfter = 30 * 24 * time.Hour
	// A topic fills the disk if its backlog is at least one part in this many of the broker's files.
	crowdingRatio = 4
)

// seenInterval is how stale a group's last sighting may get before it is logged again.
func (b *Broker) seenInterval() time.Duration { return b.opts.Retention / 16 }

// staleBefore is when a sighting must have been logged, in Unix milliseconds, not to be logged again.
func (b *Broker) staleBefore() int64 { return b.nowMillis() - b.seenInterval().Milliseconds()/2 + 1 }

// janitor deletes what has expired and, when room is short, what has been consumed.
type janitor struct {
	*Broker
	watch
	// nextPass is in Unix milliseconds.
	nextPass int64
	vacated  wal.Address
}

func newJanitor(b *Broker) *janitor { return &janitor{Broker: b} }

func (j *janitor) tidy() error {
	now := j.nowMillis()
	if j.lapsed(j.Broker, now) {
		j.nextPass = now
	}
	if vacated := j.store.Vacated(); vacated != j.vacated {
		j.vacated, j.nextPass = vacated, now
	}
	horizon := j.horizon(now)
	var err error
	if now >= j.nextPass {
		j.nextPass = now + j.passInterval().Milliseconds()
		_, err = j.expire(horizon)
	}
	// Segments that cannot be freed are all the more reason for the steps after.
	return errors.Join(err, j.makeRoom(horizon), j.findCrowding(horizon), j.mergeKeys(now))
}

// mergeKeysAfter spares a burst of sends the work, and a short retention altogether.
const mergeKeysAfter = 10 * time.Minute

func (j *janitor) mergeKeys(now int64) error {
	if j.room.short() {
		return nil
	}
	return j.store.MergeKeys(now - mergeKeysAfter.Milliseconds())
}

func (j *janitor) passInterval() time.Duration { return min(j.seenInterval(), time.Minute) }

func (j *janitor) horizon(now int64) store.Horizon {
	h := store.Horizon{StoredBefore: now - j.opts.Retention.Milliseconds(), LiveSince: math.MinInt64, ForgetBefore: math.MinInt64}
	if now >= j.since+min(j.opts.Retention, returnGrace).Milliseconds() {
		h.LiveSince = h.StoredBefore - j.seenInterval().Milliseconds()
		h.ForgetBefore = h.LiveSince - forgetAfter.Milliseconds()
	}
	return h
}

// expire applies a horizon, and returns how much of the log that freed.
func (j *janitor) expire(horizon store.Horizon) (freed int64, err error) {
	plan, err := j.store.PlanExpiry(horizon)
	if err != nil {
		return 0, err
	}
	j.oldestStoredAt.Store(plan.OldestStoredAt)
	// What expires is the leader's decision. Each member then frees its own disk.
	if plan.Expire != nil && j.leading() {
		if err := j.write(plan.Expire); err != nil {
			return 0, err
		}
		j.metrics.expiredByAge.Add(float64(plan.Messages - plan.Early))
		j.metrics.expiredEarly.Add(float64(plan.Early))
	}
	if plan.Early > 0 && j.leading() {
		j.env.Log.Info("Room is short; deleting messages that every group has consumed before their retention time is over", "messages", plan.Early)
	}
	for {
		n, err := j.store.Reclaim(plan.Frontier)
		if n == 0 || err != nil {
			return freed, errors.Join(err, j.shelve(plan))
		}
		freed += n
		j.room.changed.raise()
	}
}

// shelve copies out the messages of old leases that hold a plan back, so that the next pass gets further.
func (j *janitor) shelve(plan store.Plan) error {
	if !j.leading() {
		return nil
	}
	return j.store.PlanShelving(plan, j.nowMillis()-j.passInterval().Milliseconds(), entryBytes, func(records []store.Record, size int) error {
		if err := j.room.admitCopy(nil, int64(size)); err != nil {
			return err
		}
		return j.write(records...)
	})
}

// makeRoom deletes consumed messages from the oldest segments: as few as cover the
// shortfall, and more if what is held there keeps those segments.
func (j *janitor) makeRoom(horizon store.Horizon) error {
	wanted := j.room.shortBytes - j.room.free.Load()
	for window := wanted; wanted > 0; window *= 2 {
		var whole bool
		horizon.ConsumedBefore, whole = addressAfter(j.log.Segments(), window)
		freed, err := j.expire(horizon)
		if err != nil || whole {
			return err
		}
		wanted -= freed
	}
	return nil
}

// addressAfter returns the start of the first segment that has at least bytes before
// it. If there is none, it returns that of the newest, and whole is true.
func addressAfter(segments []wal.Segment, bytes int64) (_ wal.Address, whole bool) {
	for len(segments) > 1 && bytes > 0 {
		bytes -= segments[0].FileBytes
		segments = segments[1:]
	}
	return segments[0].Start, len(segments) == 1
}

// findCrowding stops sends to the topics whose backlog fills the disk, before all others must stop.
func (j *janitor) findCrowding(horizon store.Horizon) error {
	found := crowding{byTopic: map[string]error{}}
	if crowded := j.room.crowded(); crowded || j.room.used.Load() > j.room.free.Load() {
		backlogs, err := j.store.Backlogs(horizon.LiveSince)
		if err != nil {
			return err
		}
		for _, backlog := range backlogs {
			if found.heldBytes += backlog.Bytes; backlog.Bytes > found.largest.Bytes {
				found.largest = backlog
			}
			if !crowded || backlog.Bytes < j.room.used.Load()/crowdingRatio {
				continue
			}
			found.byTopic[backlog.Topic] = crowdingRefusal(backlog)
			if j.room.crowding.Load().byTopic[backlog.Topic] == nil {
				j.env.Log.Error(found.byTopic[backlog.Topic], "Refusing sends to a topic")
			}
		}
	}
	j.room.crowding.Store(&found)
	return nil
}

func crowdingRefusal(b store.Backlog) error {
	if b.Group == "" {
		return fmt.Errorf("%w: topic %q holds %s that no group is consuming", ErrDiskFull, b.Topic, size(b.Bytes))
	}
	return fmt.Errorf("%w: group %q has yet to consume %s of topic %q", ErrDiskFull, b.Group, size(b.Bytes), b.Topic)
}
