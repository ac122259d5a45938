package store

import "github.com/millrace/millrace/dataplane/codec"

// Reset moves a group in some queues of a topic, and subscribes it if need be. A consumer
// that is running would write its own offset back, so each cursor then ignores commits until
// a ResetTaken.
type Reset struct {
	Topic, Group string
	To           []QueueOffset
}

// QueueOffset is an offset in one of a topic's queues.
type QueueOffset struct {
	Queue  int
	Offset Offset
}

func (Reset) kind() recordKind { return kindReset }

func (c Reset) encode(w codec.Writer) codec.Writer {
	w = w.Text(c.Topic).Text(c.Group)
	for _, to := range c.To {
		w = w.Int(int64(to.Queue)).Int(int64(to.Offset))
	}
	return w
}

func decodeReset(r *codec.Reader) Reset {
	c := Reset{Topic: r.Text(), Group: r.Text()}
	for r.More() {
		c.To = append(c.To, QueueOffset{Queue: int(r.Int()), Offset: Offset(r.Int())})
	}
	return c
}

func (s *Store) applyReset(c Reset, effects *Effects) error {
	t := s.topics[c.Topic]
	if t == nil {
		return ErrNoTopic
	}
	for _, to := range c.To {
		if _, err := t.queue(to.Queue); err != nil {
			return err
		}
	}
	sub, err := s.see(Subscribe{Topic: c.Topic, Group: c.Group, Start: StartUnstated}, s.clock)
	if err != nil {
		return err
	}
	sub.cursors = append(sub.cursors, make([]Cursor, len(t.queues)-len(sub.cursors))...)
	if sub.book != nil && len(c.To) == len(t.queues) {
		sub.book.dropAbandoned()
	}
	for _, to := range c.To {
		q := t.queues[to.Queue]
		sub.cursors[to.Queue] = Cursor{Offset: min(max(to.Offset, q.min), q.next), Committed: true, Reset: true}
		for _, t := range sub.tracks {
			if t.holding {
				t.move(to.Queue, sub.cursors[to.Queue])
			}
		}
		s.resetLeases(sub, to.Queue)
	}
	s.stir(t, effects)
	return nil
}

// ResetTaken says that a consumer has asked for the offset to which its group was reset.
type ResetTaken Commit

func (ResetTaken) kind() recordKind                     { return kindResetTaken }
func (c ResetTaken) encode(w codec.Writer) codec.Writer { return Commit(c).encode(w) }

func (s *Store) applyResetTaken(c Commit) {
	// Another reset may have come between.
	if cursor := s.cursorWithin(c.Group, c.Queue, c.Cohort); !cursor.Reset || cursor.Offset != c.Offset {
		return
	}
	sub := s.subscriptions[c.Queue.Topic][c.Group]
	if sub.track(c.Cohort) != nil && len(sub.tracks) > 1 {
		// Each cohort takes it for itself.
		sub.commit(c.Cohort, c.Queue.Queue, c.Offset, s.clock)
	} else {
		sub.cursors[c.Queue.Queue].Reset = false
	}
	s.unsaved.subscriptions[sub] = struct{}{}
}

// cursorOf returns a cohort's own place if the group has several, and otherwise the group's.
func (sub *subscription) cursorOf(cohort CohortID, queue int) Cursor {
	if t := sub.track(cohort); t != nil && len(sub.tracks) > 1 && sub.cursor(queue) == sub.slowest(queue) {
		return t.mark(queue).Cursor
	}
	return sub.cursor(queue)
}

// cursorWithin is zero unless the group is subscribed and the queue exists.
func (s *Store) cursorWithin(group string, name QueueName, cohort CohortID) Cursor {
	sub := s.subscriptions[name.Topic][group]
	q, err := s.queue(name)
	if sub == nil || err != nil {
		return Cursor{}
	}
	cursor := sub.cursorOf(cohort, name.Queue)
	cursor.Offset = max(cursor.Offset, q.min)
	return cursor
}

// AdmitPull is MayConsume, and also returns the cursor, which may have been Reset.
func (s *Store) AdmitPull(group string, name QueueName, cohort CohortID) (Cursor, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.cursorWithin(group, name, cohort), s.mayConsume(group, name.Topic)
}
