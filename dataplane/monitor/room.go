package monitor

import (
	"context"
	"errors"
	"io"
	"math"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/wal"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	minBudgetBytes  = 1 << 20
	maxSegmentBytes = 32 << 20
	// reserveSegments is the part of the volume left for flushing and compacting reports.
	reserveSegments = 2
	// diskPatience bounds a wait for reports to be flushed, which on a full volume
	// Pebble would retry for ever.
	diskPatience = 5 * time.Second
)

// room keeps the log within the disk budget and the retention of traces. It belongs
// to the writer; others may read the atomic fields and call starved.
type room struct {
	m                       *Monitor
	dir                     string
	maxBytes, keepFreeBytes int64
	segmentBytes            int64

	refusing     bool
	began        map[wal.Address]time.Time // by the start of a segment
	loggedAt     time.Time                 // of the last early deletion that was logged
	deletedEarly bool                      // of the last deletion
	published    atomic.Pointer[api.Disk]
	kept         atomic.Pointer[api.Traces]
	takingSince  atomic.Int64 // Unix milliseconds
}

func newRoom(m *Monitor, dir string, o Options) *room {
	r := &room{
		m: m, dir: dir, maxBytes: o.MaxBytes, keepFreeBytes: o.KeepFreeBytes,
		began: map[wal.Address]time.Time{},
	}
	if r.maxBytes == 0 {
		r.maxBytes = math.MaxInt64
	}
	budget := r.maxBytes
	if volume, err := m.env.FS.GetDiskUsage(dir); err == nil {
		budget = min(budget, max(int64(volume.TotalBytes)-r.keepFreeBytes, minBudgetBytes))
	}
	r.segmentBytes = min(budget/16, maxSegmentBytes)
	r.published.Store(&api.Disk{})
	r.kept.Store(&api.Traces{})
	r.takingSince.Store(m.env.Clock.Now().UnixMilli())
	return r
}

func (r *room) measure() api.Disk {
	used := r.m.log.DiskBytes() + r.m.traces.DiskBytes() + r.m.store.diskBytes()
	free := r.maxBytes - used
	// A file system that cannot tell is bounded by ENOSPC alone.
	if volume, err := r.m.env.FS.GetDiskUsage(r.dir); err == nil {
		free = min(free, int64(volume.AvailBytes)-r.keepFreeBytes-reserveSegments*r.segmentBytes)
	}
	return api.Disk{UsedBytes: used, FreeBytes: max(free, 0), Refusing: r.refusing}
}

// starved reports that others have taken even the reserve. Nothing is written to the
// store then, because Pebble would retry its flush without a pause.
func (r *room) starved() bool {
	volume, err := r.m.env.FS.GetDiskUsage(r.dir)
	return err == nil && int64(volume.AvailBytes) < r.segmentBytes/2
}

// check makes room for one more segment, and refuses frames for as long as it cannot.
func (r *room) check() error {
	ok, err := r.make(r.segmentBytes)
	r.setRefusing(!ok)
	return err
}

// ranOut answers a volume that was full although it had seemed to have room.
func (r *room) ranOut() error {
	deleted, err := r.deleteOldest()
	r.setRefusing(!deleted)
	return err
}

func (r *room) setRefusing(refusing bool) {
	if refusing && !r.refusing {
		r.m.env.Log.Info("Refusing CAT data for lack of disk room: free the volume, raise monitor.maxDisk or shorten the retention of reports")
	} else if !refusing && r.refusing {
		r.m.env.Log.Info("Taking CAT data again")
	}
	if refusing || r.refusing {
		r.takingSince.Store(r.m.env.Clock.Now().UnixMilli())
	}
	r.refusing = refusing
	r.kept.Store(&api.Traces{Oldest: r.beginning(r.m.log.Start()).UTC(), DeletedEarly: r.deletedEarly})
	disk := r.measure()
	r.published.Store(&disk)
}

// make deletes traces, oldest first, and reports whether that many bytes are free.
func (r *room) make(bytes int64) (bool, error) {
	for r.measure().FreeBytes < bytes {
		if deleted, err := r.deleteOldest(); !deleted {
			return false, err
		}
	}
	return true, nil
}

// deleteOldest waits until flushed reports include the oldest segment, which pushes
// back on clients, and then deletes it. It reports whether it could.
func (r *room) deleteOldest() (bool, error) {
	segments := r.m.log.Segments()
	if len(segments) == 1 || r.m.flushed.get() < segments[1].Start && r.starved() {
		return false, nil
	}
	next := segments[1].Start
	ctx, cancel := context.WithTimeout(r.m.ctx, diskPatience)
	defer cancel()
	if r.m.flushed.get() < next && r.m.analyzed.await(ctx, next) {
		nudge(r.m.hurry)
	}
	if !r.m.flushed.await(ctx, next) {
		return false, nil
	}
	r.m.metrics.earlyDeletions.Inc()
	if now := r.m.env.Clock.Now(); now.Sub(r.loggedAt) >= time.Minute {
		r.loggedAt = now
		r.m.env.Log.Info("Deleting the oldest traces before their time, for lack of disk room; reports stay")
	}
	err := r.trim(next, true)
	return err == nil, err
}

// trim deletes the oldest segment and its index.
func (r *room) trim(next wal.Address, early bool) error {
	delete(r.began, r.m.log.Start())
	r.deletedEarly = early
	defer r.m.traces.Trim()
	return r.m.log.TrimBefore(next)
}

// expire deletes the segments whose traces are all past retention. It reports
// whether the newest segment has been open for too long.
func (r *room) expire() (stale bool, err error) {
	segments := r.m.log.Segments()
	for ; len(segments) > 1 && segments[1].Start <= r.m.flushed.get(); segments = segments[1:] {
		if r.age(segments[1].Start) < r.m.settings.Load().Retention.Traces {
			break
		}
		if err := r.trim(segments[1].Start, false); err != nil {
			return false, err
		}
	}
	return r.age(segments[len(segments)-1].Start) > r.m.settings.Load().Retention.Traces/2, nil
}

// age returns how long ago a segment's first block arrived, or zero if it has none.
func (r *room) age(start wal.Address) time.Duration {
	if began := r.beginning(start); !began.IsZero() {
		return r.m.env.Clock.Since(began)
	}
	return 0
}

func (r *room) beginning(start wal.Address) time.Time {
	began, known := r.began[start]
	if !known {
		var first block
		_, record, err := r.m.log.NewCursor(start).Next()
		if errors.Is(err, io.EOF) {
			return time.Time{}
		} else if err == nil {
			err = first.decode(record)
		}
		if began = time.UnixMilli(first.unixMilli); err != nil {
			// If the reports still need the block, the cursor stops the monitor.
			r.m.env.Log.Error(err, "A block of traces is unreadable")
			began = r.m.env.Clock.Now()
		}
		r.began[start] = began
	}
	return began
}
