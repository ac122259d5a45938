package store

import (
	"slices"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
)

// sharedStarts gives the Start for each catalogue.Start.
var sharedStarts = []Start{
	catalogue.StartChosen:   StartChosen,
	catalogue.StartUnstated: StartUnstated,
	catalogue.StartEnd:      StartEnd,
	catalogue.StartLatest:   StartLatest,
	catalogue.StartEarliest: StartEarliest,
}

func (sub *subscription) entry() catalogue.Subscription {
	start := catalogue.Start(slices.Index(sharedStarts, sub.Start))
	return catalogue.Subscription{Topic: sub.Topic, Group: sub.Group, Start: start, Since: sub.seenAt, SeenAt: sub.seenAt}
}

// shareSighting tells the other groups of a new subscription, and now and then that it is still alive.
func (s *Store) shareSighting(sub *subscription) {
	if !s.shared.enrolled() {
		return
	}
	switch entry, known := catalogue.Find(&s.shared.catalogue, sub.entry()); {
	case !known:
		publish(s, sub.entry())
	case sub.seenAt-entry.SeenAt >= s.shared.sightingMillis:
		entry.SeenAt = sub.seenAt
		publish(s, entry)
	}
}

// absorbSubscription takes the time of the last sighting from the entry and never from
// the clock, so that groups cannot keep a dead subscription alive for each other.
func (s *Store) absorbSubscription(entry catalogue.Subscription) error {
	if s.superseded(entry) {
		return nil
	}
	sub := s.subscriptions[entry.Topic][entry.Group]
	if sub == nil {
		if s.subscriptionCount >= MaxSubscriptions {
			return ErrTooManySubscriptions
		}
		sub = &subscription{Subscribe: Subscribe{Topic: entry.Topic, Group: entry.Group, Start: sharedStarts[entry.Start]}}
		if s.shared.self.State == catalogue.Joining {
			// All that this group will ever store is newer, whatever the clocks say.
			sub.Start = StartEarliest
		}
		s.addSubscription(sub)
	}
	sub.retired, sub.seenAt = false, max(sub.seenAt, publish(s, entry).SeenAt)
	s.absorbCohorts(sub, entry)
	s.unsaved.subscriptions[sub] = struct{}{}
	return nil
}

func (s *Store) forgetShared(sub *subscription) {
	if key := sub.entry().Key(); s.shared.enrolled() {
		s.shared.catalogue.Forget(key)
		s.unsaved.delete(catalogueKey(key))
	}
}

// resumeShared is Resume for a subscription in a cluster that has committed nothing in a queue. It
// began when any group first saw it, which may be long before its consumers found this one.
// ok is false in every other case.
func (s *Store) resumeShared(group string, name QueueName) (cursor Cursor, ok bool, err error) {
	s.mu.RLock()
	sub := s.subscriptions[name.Topic][group]
	if !s.shared.enrolled() || sub == nil || sub.cursor(name.Queue).Committed {
		s.mu.RUnlock()
		return Cursor{}, false, nil
	}
	entry, _ := catalogue.Find(&s.shared.catalogue, sub.entry())
	start, began := sub.Start, sub.cursor(name.Queue).Offset
	q, err := s.queue(name)
	if err != nil {
		// Another group's route is ahead of this catalogue. The queue will hold only new messages.
		s.mu.RUnlock()
		return Cursor{}, true, nil
	}
	bounds, young := q.bounds(), s.latest(q) == 0
	s.mu.RUnlock()

	// Where no other start would be right, the cursor counts as committed, even for a
	// consumer that asks only for those and would otherwise go to the end.
	if start == StartEarliest {
		return Cursor{Offset: max(began, bounds.Min), Committed: true}, true, nil
	}
	switch first, err := s.search(q, bounds, func(r ref) bool { return r.storedAt >= entry.Since }); {
	case err != nil:
		return Cursor{}, false, err
	case first == bounds.Min:
		return Cursor{Offset: first, Committed: true}, true, nil
	default:
		return Cursor{Offset: first}, start == StartEnd || start == StartLatest && !young, nil
	}
}

// Unbegun adds to starts the queues of a topic in which a subscription in a cluster has
// committed nothing, although all that they hold is meant for it. It reads the disk.
func (s *Store) Unbegun(group, topic string, starts map[QueueName]Offset) error {
	spec, _ := s.Topic(topic)
	for i := range spec.Queues {
		name := QueueName{Topic: topic, Queue: i}
		cursor, _, err := s.resumeShared(group, name)
		if err != nil {
			return err
		}
		if cursor.Committed {
			starts[name] = cursor.Offset
		}
	}
	return nil
}
