package monitor

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/millrace/millrace/dataplane/way"
)

const (
	// syncEvery bounds what a crash can lose. Syncing for each tree instead would
	// compress badly, and take the disk from the broker.
	syncEvery = 100 * time.Millisecond
	// syncBytes brings a sync forward, so that the cursor reads from the log's cache,
	// and the broker's own syncs never queue behind a long write.
	syncBytes = 512 << 10
	// tendTicks is how many syncs pass between looks at retention and room.
	tendTicks = 10
)

// writer is the only goroutine that appends to the log or trims it.
type writer struct {
	m         *Monitor
	syncEvery time.Duration

	record        []byte
	unsyncedBytes int
}

func (w *writer) run() error {
	// This paces the disk and decides no result, so it runs on real time.
	ticker := time.NewTicker(w.syncEvery)
	defer ticker.Stop()
	err := w.tend()
	for ticks := 0; err == nil; {
		select {
		case <-w.m.intake.filled:
			err = w.write(w.m.intake.take(false))
		case <-ticker.C:
			err = w.commit()
			if ticks++; err == nil && ticks%tendTicks == 0 {
				err = w.tend()
			}
		case c := <-w.m.chores:
			outcome := c.work(w)
			if c.done <- outcome; errors.As(outcome, new(writeError)) {
				err = outcome
			}
		case <-w.m.ctx.Done():
			return w.commit()
		}
	}
	return err
}

// chore is work that another goroutine has for the writer.
type chore struct {
	work func(*writer) error
	done chan error
}

// writeError is a chore's failure that stops the monitor.
type writeError struct{ error }

func (m *Monitor) onWriter(ctx context.Context, work func(*writer) error) error {
	c := chore{work, make(chan error, 1)}
	select {
	case m.chores <- c:
		return <-c.done
	case <-ctx.Done():
		return ctx.Err()
	case <-m.ctx.Done():
		return context.Cause(m.ctx)
	}
}

func (w *writer) commitChore() error {
	if err := w.commit(); err != nil {
		return writeError{err}
	}
	return nil
}

// commit makes all that has been taken in durable.
func (w *writer) commit() error {
	if err := w.write(w.m.intake.take(true)); err != nil {
		return err
	}
	// Refusals are logged too, even when frames are not, so that a crash keeps them.
	if refused := w.m.intake.takeRefused(); refused != nil {
		if err := w.note(refused); err != nil {
			return err
		}
	}
	if w.unsyncedBytes == 0 {
		return w.synced(w.m.log.Witness())
	}
	return w.synced(w.m.log.Sync())
}

func (w *writer) synced(err error) error {
	w.unsyncedBytes = 0
	w.m.synced.advance(w.m.log.End())
	return err
}

func (w *writer) write(blocks []*block) error {
	for _, b := range blocks {
		var logged bool
		if !w.m.room.refusing {
			var err error
			if logged, err = w.append(b); err != nil {
				return err
			}
		}
		if !logged {
			w.m.intake.addRefused(DiskFull, b.frames)
		}
		w.m.intake.release(b)
		way.Give()
	}
	return nil
}

// note logs a block without frames. Refusals that do not fit wait for the next try.
func (w *writer) note(refused map[Reason]uint64) error {
	logged, err := w.append(&block{unixMilli: w.m.env.Clock.Now().UnixMilli(), refused: refused})
	if !logged {
		for reason, frames := range refused {
			w.m.intake.addRefused(reason, frames)
		}
	}
	return err
}

// append reports whether there was room for b.
func (w *writer) append(b *block) (bool, error) {
	w.record = b.encode(w.record[:0])
	// Room for one more segment is always kept. A larger record needs its own.
	if size := int64(len(w.record)); size > w.m.room.segmentBytes {
		if ok, err := w.m.room.make(size); !ok {
			return false, err
		}
	}
	segment := w.m.log.End().Segment()
	at, err := w.m.log.Append(w.record)
	if errors.Is(err, syscall.ENOSPC) {
		return false, w.m.room.ranOut()
	} else if err != nil {
		return false, err
	}
	w.m.traces.Add(at, len(w.record), w.m.traces.idsIn(b))
	rolled := at.Segment() != segment
	if w.unsyncedBytes += len(w.record); rolled || w.unsyncedBytes >= syncBytes {
		err = w.synced(w.m.log.Sync())
	}
	if rolled && err == nil {
		err = w.m.room.check()
	}
	return true, err
}

// tend applies the retention of traces and the disk budget.
func (w *writer) tend() error {
	room := w.m.room
	stale, err := room.expire()
	if err == nil {
		err = room.check()
	}
	if err != nil || !stale || room.refusing {
		return err
	}
	// Only a finished segment can expire, and a quiet log would never finish one.
	// Asking for a whole segment's room starts the next, and a note dates it.
	if err := w.m.log.Reserve(int(room.segmentBytes)); errors.Is(err, syscall.ENOSPC) {
		return room.ranOut()
	} else if err != nil {
		return err
	}
	return errors.Join(w.note(nil), w.synced(w.m.log.Sync()), room.check())
}
