package store

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
)

// ErrNotRecalled means that a delayed message is, or may be, delivered after all.
var ErrNotRecalled = errors.New("the message cannot be recalled")

// Recall deletes a delayed message before it is due. Until then, repeating it succeeds too.
type Recall struct {
	// DueAt and Position are those of the send. Topic and ID must be the message's.
	DueAt    int64
	Position Position
	Topic    string
	ID       string
}

// recalling is the record of a Recall, as the leader found it in a round of the timers.
type recalling struct {
	timerID
	round uint64
	// mark is what shows a repetition that the message was recalled.
	mark []byte
	// found is set if the timer was there, and repeated if its mark was.
	found, repeated bool
}

func (recalling) kind() recordKind { return kindRecall }

func (c recalling) encode(w codec.Writer) codec.Writer {
	return w.Int(c.dueAt).Uint(uint64(c.position)).Uint(c.round).Bytes(c.mark).Bool(c.found).Bool(c.repeated)
}

func decodeRecalling(r *codec.Reader) recalling {
	return recalling{timerID: timerID{r.Int(), Position(r.Uint())}, round: r.Uint(), mark: r.Bytes(), found: r.Bool(), repeated: r.Bool()}
}

func recalledKey(dueAt int64, position Position) []byte {
	key := timerKey(dueAt, position)
	key[0] = keyRecalled
	return key
}

// PlanRecall returns the record for a recall. It reads the disk.
func (s *Store) PlanRecall(c Recall) (Record, error) {
	s.mu.Lock()
	record := recalling{timerID: timerID{c.DueAt, c.Position}, round: s.timers.round, mark: codec.Writer{}.Text(c.Topic).Text(c.ID)}
	err := s.saveTimers()
	s.mu.Unlock()
	firing, readErr := kv.Get(s.db, timerKey(c.DueAt, c.Position))
	if record.found = c.names(firing); record.found {
		return record, err
	}
	mark, markErr := kv.Get(s.db, recalledKey(c.DueAt, c.Position))
	record.repeated = bytes.Equal(mark, record.mark)
	return record, errors.Join(err, readErr, markErr)
}

// markSweepMillis is long, since each range that is deleted slows Pebble down.
const markSweepMillis = 60_000

func (s *Store) applyRecall(c recalling, stamp int64) (refusal error) {
	switch {
	// If the clock has gone back, the timer may have fired since it was found.
	case c.dueAt <= stamp, c.dueAt <= s.clock && c.round != s.timers.round:
		return fmt.Errorf("%w: its time has come", ErrNotRecalled)
	case c.repeated:
		return nil
	case s.shared.enrolled() && s.shared.self.State != catalogue.Active:
		return fmt.Errorf("%w: its broker group is draining, and passes delayed messages to another", ErrNotRecalled)
	case !c.found:
		return fmt.Errorf("%w: this broker group holds no such delayed message", ErrNotRecalled)
	}
	s.deleteTimer(c.timerID)
	s.unsaved.set(recalledKey(c.dueAt, c.position), c.mark)
	if t := &s.timers; max(stamp-t.marksSweptAt, t.marksSweptAt-stamp) > markSweepMillis {
		t.marksSweptAt = stamp
		s.unsaved.deleteRange(recalledKey(0, 0), recalledKey(stamp, 1))
	}
	return nil
}

func (c Recall) names(firing []byte) bool {
	head, messages, err := decodeSend(firing)
	encoded, _ := cutMessage(messages)
	if err != nil || encoded == nil {
		return false
	}
	id, _ := peekMessage(encoded)
	return string(head.topic) == c.Topic && string(id) == c.ID
}
