package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/env"
)

const (
	roomInterval = 250 * time.Millisecond
	// minDiskBytes is the least on which the steps below have any room between them.
	minDiskBytes = 64 << 20
)

// ErrDiskFull marks a refusal for lack of room. The text around it says what fills the disk.
var ErrDiskFull = errors.New("the broker's disk is full")

// room decides what may still be written. As free space falls below each mark:
//
//	shortBytes       what every group has consumed is deleted early
//	crowdedBytes     topics whose backlog fills the disk take no more sends
//	headroomBytes    no topic does
//	headroomBytes/2  retries and delayed messages wait; commits go on
//	headroomBytes/4  the reserve file is given up, for when another program filled the volume
type room struct {
	env      env.Env
	dir      string
	maxBytes int64

	segmentBytes, reserveBytes              int64
	shortBytes, crowdedBytes, headroomBytes int64

	changed, becameShort signal
	used, free           atomic.Int64
	// allowance is how much more new sends may take. Each one lowers it, so that they
	// cannot outrun the measurements.
	allowance atomic.Int64
	crowding  atomic.Pointer[crowding]
	exhausted atomic.Bool

	// reserved belongs to the goroutine that measures.
	reserved bool
}

// crowding says who fills the disk.
type crowding struct {
	// byTopic holds the refusal for each topic that does.
	byTopic map[string]error
	// heldBytes is the sum of all backlogs. They are measured only once half the disk is used.
	heldBytes int64
	largest   store.Backlog
}

func newRoom(e env.Env, dir string, maxBytes int64) (*room, error) {
	if err := e.MakeDir(dir); err != nil {
		return nil, err
	}
	volume, err := e.FS.GetDiskUsage(dir)
	if err != nil {
		return nil, fmt.Errorf("measuring the volume of %s: %w", dir, err)
	}
	if maxBytes == 0 || maxBytes > int64(volume.TotalBytes) {
		maxBytes = int64(volume.TotalBytes)
	}
	if maxBytes < minDiskBytes {
		return nil, fmt.Errorf("the broker needs a disk of %s or more, and %s allows %s", size(minDiskBytes), dir, size(maxBytes))
	}
	r := &room{env: e, dir: dir, maxBytes: maxBytes, changed: newSignal(), becameShort: newSignal()}
	r.segmentBytes = min(maxBytes/64, 64<<20)
	r.reserveBytes = max(2*r.segmentBytes, 8<<20)
	r.headroomBytes = max(4*r.segmentBytes, 16<<20)
	r.crowdedBytes = r.headroomBytes + min(maxBytes/16, 1<<30)
	r.shortBytes = r.headroomBytes + min(maxBytes/6, 2<<30)
	r.crowding.Store(&crowding{})
	// A volume that filled up while the broker was down must not keep it from starting.
	return r, r.giveUpReserve()
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func (r *room) reservePath() string { return r.env.FS.PathJoin(r.dir, "reserve") }

func (r *room) giveUpReserve() error {
	r.reserved = false
	if err := r.env.FS.Remove(r.reservePath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (b *Broker) measureRoom() error {
	// Pending first: what leaves it meanwhile is then counted twice, rather than not at all.
	pending := b.intake.pending()
	groupSpare := int64(math.MaxInt64)
	if view := b.view.Load(); view.Serving && len(view.Members) > 1 {
		groupSpare = view.SpareBytes
	}
	spare, err := b.room.measure(b.log.DiskBytes()+b.store.DiskBytes(), pending, groupSpare)
	b.seat.SetSpareBytes(spare)
	return err
}

// measure returns this member's own room above the headroom. A send needs room on a
// majority, so on the leader groupSpare counts instead if it is less.
func (r *room) measure(fileBytes, pendingBytes, groupSpare int64) (spare int64, err error) {
	volume, err := r.env.FS.GetDiskUsage(r.dir)
	if err != nil {
		return 0, err
	}
	available := int64(volume.AvailBytes)
	if !r.reserved {
		available -= r.reserveBytes
	}
	used := fileBytes + r.reserveBytes
	spare = min(available, r.maxBytes-used) - r.headroomBytes
	free := min(spare, groupSpare) + r.headroomBytes
	allowance := free - r.headroomBytes - pendingBytes
	switch exhausted := r.exhausted.Swap(false); {
	case r.reserved && (exhausted || available < r.headroomBytes/4):
		r.env.Log.Info("The volume is full; giving up the reserve so that consuming can go on")
		err = r.giveUpReserve()
		allowance = min(allowance, 0)
	case !r.reserved && available > r.headroomBytes:
		err = r.env.Preallocate(r.reservePath(), nil, r.reserveBytes)
		r.reserved = err == nil
	}
	r.used.Store(used)
	r.free.Store(max(free, 0))
	r.allowance.Store(allowance)
	if r.short() {
		r.becameShort.raise()
	}
	return spare, err
}

func (r *room) short() bool   { return r.free.Load() < r.shortBytes }
func (r *room) crowded() bool { return r.free.Load() < r.crowdedBytes }

func (r *room) refusing() bool {
	return r.allowance.Load() <= 0 || len(r.crowding.Load().byTopic) > 0
}

// ranOut notes that the file system has refused a write, and returns the refusal to pass on.
func (r *room) ranOut() error {
	r.exhausted.Store(true)
	r.allowance.Store(-r.headroomBytes)
	r.changed.raise()
	return fmt.Errorf("%w: the volume has no space left", ErrDiskFull)
}

func (r *room) admitNew(topic []byte, size int64) error {
	if refusal := r.crowding.Load().byTopic[string(topic)]; refusal != nil {
		return refusal
	}
	return r.take(size, 0)
}

func (r *room) admitCopy(_ []byte, size int64) error { return r.take(size, -r.headroomBytes/2) }

func (r *room) take(bytes, floor int64) error {
	if r.allowance.Add(-bytes) >= floor {
		return nil
	}
	r.allowance.Add(bytes)
	return fmt.Errorf("%w: it uses %s, %s are free, and it keeps %s for consuming to go on; sends resume when there is room",
		ErrDiskFull, size(r.used.Load()), size(r.free.Load()), size(r.headroomBytes))
}
