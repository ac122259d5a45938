package store

import (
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

func (Recall) kind() recordKind { return kindRecall }

func (c Recall) encode(w codec.Writer) codec.Writer {
	return w.Int(c.DueAt).Uint(uint64(c.Position)).Text(c.Topic).Text(c.ID)
}

func recalledKey(dueAt int64, position Position) []byte {
	key := timerKey(dueAt, position)
	key[0] = keyRecalled
	return key
}

func (s *Store) applyRecall(fields []byte, in applying, outcome *Outcome) error {
	r := codec.NewReader(fields)
	c := Recall{DueAt: r.Int(), Position: Position(r.Uint()), Topic: r.Text(), ID: r.Text()}
	mark, markErr := kv.Get(s.unsaved.batch, recalledKey(c.DueAt, c.Position))
	firing, err := kv.Get(s.unsaved.batch, timerKey(c.DueAt, c.Position))
	if err := errors.Join(r.Err(), markErr, err); err != nil {
		return err
	}
	switch {
	case c.DueAt <= in.stamp:
		outcome.Refusal = fmt.Errorf("%w: its time has come", ErrNotRecalled)
	case string(mark) == string(fields):
	case s.shared.enrolled() && s.shared.self.State != catalogue.Active:
		outcome.Refusal = fmt.Errorf("%w: its broker group is draining, and passes delayed messages to another", ErrNotRecalled)
	case !c.names(firing):
		outcome.Refusal = fmt.Errorf("%w: this broker group holds no such delayed message", ErrNotRecalled)
	default:
		s.unsaved.delete(timerKey(c.DueAt, c.Position))
		s.unsaved.set(recalledKey(c.DueAt, c.Position), fields)
		// A range that is deleted slows Pebble down, so the marks that are past go only now and then.
		if s.applied.Index%16 == 0 {
			s.unsaved.deleteRange(recalledKey(0, 0), recalledKey(in.stamp, 1))
		}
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

// WarmRecall reads what applying c will, so that the commit loop does not wait for the disk.
func (s *Store) WarmRecall(c Recall) error {
	_, markErr := kv.Get(s.db, recalledKey(c.DueAt, c.Position))
	_, err := kv.Get(s.db, timerKey(c.DueAt, c.Position))
	return errors.Join(markErr, err)
}
