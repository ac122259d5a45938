package monitor

import (
	"errors"
	"io"
	"time"
)

// follow reads the log behind the writer, and has each block analyzed. It sees only
// synced blocks, so a saved report never includes what a power cut takes from the log.
func (m *Monitor) follow() error {
	cursor := m.log.NewCursor(m.analyzed.get())
	var b block
	for m.ctx.Err() == nil {
		at, record, err := cursor.Next()
		caughtUp := errors.Is(err, io.EOF)
		if caughtUp {
			b, err = block{entries: b.entries[:0]}, nil // the position may have moved all the same
		} else if err == nil {
			err = b.decode(record)
		}
		if b.origin.share != 0 { // its counts come with the reports of its share
			b.entries = b.entries[:0]
		}
		if err == nil {
			err = m.analysis.addBlock(&b, cursor.Position())
		}
		if errors.Is(err, errBlock) {
			return m.log.Damage(at, err.Error())
		} else if err != nil {
			return err
		}
		m.analyzed.advance(cursor.Position())
		if err := m.saveIfDue(); err != nil {
			return err
		}
		if caughtUp {
			m.synced.await(m.ctx, cursor.Position()+1)
		}
	}
	return nil
}

// saveIfDue holds the cursor until memory has been emptied into the store, if it must be.
func (m *Monitor) saveIfDue() error {
	if !m.analysis.saveIsDue() {
		return nil
	}
	for m.room.starved() {
		select {
		case <-time.After(time.Second):
		case <-m.ctx.Done():
			return nil
		}
	}
	m.metrics.earlySaves.Inc()
	defer nudge(m.hurry)
	_, _, err := m.analysis.save()
	return err
}
