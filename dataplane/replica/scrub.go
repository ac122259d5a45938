package replica

import (
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/wal"
)

const (
	scrubStepBytes      = 1 << 20
	scrubBytesPerSecond = 8 << 20
	// After a pass the scrub rests for scrubRest, and scrubRestRatio times as long as the pass took.
	scrubRest      = 20 * time.Second
	scrubRestRatio = 10
	scrubPoll      = time.Second
)

// scrubber is the state of Scrub.
type scrubber struct {
	// urgent asks for a pass at once, at full speed.
	urgent atomic.Bool

	// The pass under way, if cursor is set.
	replica *replica
	cursor  *wal.Cursor
	end     wal.Address
	hurried bool

	began, next time.Time
}

// Suspect starts a repair if err is damage to this member's disk, and returns err. The member
// gives up the lead and replaces its state with a peer's. A lone one can only say what is wrong.
func (s *Seat) Suspect(err error) error {
	if IsDamage(err) && s.damage.CompareAndSwap(nil, &err) {
		s.env.Log.Error(err, "Stored data is damaged")
	}
	return err
}

// Scrub takes one step of reading everything on the disk, to find damage before a
// consumer does. It returns how long to wait until the next.
func (s *Seat) Scrub() time.Duration {
	c, now := &s.scrub, s.env.Clock.Now()
	if c.urgent.Swap(false) {
		c.cursor, c.hurried, c.next = nil, true, now
	}
	if s.damage.Load() != nil || s.Status().Group == "" || now.Before(c.next) {
		return scrubPoll
	}
	var finished bool
	err := s.reading(func(r *replica) (err error) {
		if c.cursor == nil || c.replica != r {
			log := r.storage.log
			c.replica, c.cursor, c.end, c.began = r, log.NewDiskCursor(log.Start()), log.End(), now
		}
		if finished, err = c.readLog(); finished && err == nil {
			err = s.scrubOthers(r)
		}
		return err
	})
	if err != nil && !IsDamage(err) {
		s.env.Log.Error(err, "Could not finish checking the stored data; trying again later")
	}
	if err != nil || finished {
		c.cursor, c.hurried, c.next = nil, false, now.Add(scrubRest+scrubRestRatio*now.Sub(c.began))
		return scrubPoll
	}
	if c.hurried {
		return 0
	}
	return time.Second * scrubStepBytes / scrubBytesPerSecond
}

func (c *scrubber) readLog() (finished bool, err error) {
	for size := 0; size < scrubStepBytes; {
		_, payload, err := c.cursor.Next()
		switch log := c.replica.storage.log; {
		case errors.Is(err, wal.ErrTrimmed):
			c.cursor = log.NewDiskCursor(log.Start())
		case errors.Is(err, io.EOF):
			return true, nil
		case err != nil:
			return false, err
		}
		if size += len(payload) + maxRecordOverhead; c.cursor.Position() >= c.end {
			return true, nil
		}
	}
	return false, nil
}

// scrubOthers checks what is not in the log's records.
func (s *Seat) scrubOthers(r *replica) error {
	if err := r.storage.log.CheckSegments(); err != nil {
		return err
	}
	// A frozen copy is opened afresh, because the open checkpoint would answer from its cache.
	dir := s.path(outgoingName, "scrub")
	err := errors.Join(s.env.FS.RemoveAll(dir), r.machine.Export(dir))
	if err == nil {
		_, err = s.host.Verify(dir)
	}
	if err := errors.Join(err, s.env.FS.RemoveAll(dir)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if stored, err := s.readIdentity(); err != nil || stored.ID == 0 {
		s.env.Log.Error(err, "Writing the member file again")
		return s.updateIdentity(func(*identity) {})
	}
	return nil
}
