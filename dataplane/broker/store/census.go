package store

import (
	"cmp"
	"errors"
	"slices"
)

// A census takes the lock for one topic or subscription at a time, so that Apply never waits for long.

// TopicCount is a topic with what it holds.
type TopicCount struct {
	TopicInfo
	Messages int64
	// Groups counts its subscriptions, and Lag is that of the one furthest behind.
	Groups int
	Lag    int64
	Growth Growth
}

// CountTopics describes, in no order, the topics whose names keep accepts.
func (s *Store) CountTopics(keep func(name string) bool) []TopicCount {
	topics := slices.DeleteFunc(s.topicsByAge(), func(t *topic) bool { return !keep(t.name) })
	counts := make([]TopicCount, len(topics))
	for i, t := range topics {
		s.mu.RLock()
		s.tallyTopic(t, &counts[i])
		s.mu.RUnlock()
	}
	return counts
}

// topicsByAge is about the order in which they lie in memory, which makes a pass over many several times quicker.
func (s *Store) topicsByAge() []*topic {
	type aged struct {
		id topicID
		*topic
	}
	s.mu.RLock()
	all := make([]aged, 0, len(s.topicsByID))
	for id, t := range s.topicsByID {
		all = append(all, aged{id, t})
	}
	s.mu.RUnlock()
	slices.SortFunc(all, func(a, b aged) int { return cmp.Compare(a.id, b.id) })
	topics := make([]*topic, len(all))
	for i := range all {
		topics[i] = all[i].topic
	}
	return topics
}

func (s *Store) tallyTopic(t *topic, c *TopicCount) {
	c.TopicInfo, c.Growth = t.info(), t.growth()
	for _, q := range t.queues {
		c.Messages += q.held(q.min, q.next)
	}
	for _, sub := range s.subscriptions[t.name] {
		if sub.retired {
			continue
		}
		lag := int64(0)
		for _, q := range t.queues {
			lag += sub.standingIn(q).Lag
		}
		c.Groups, c.Lag = c.Groups+1, max(c.Lag, lag)
	}
}

// held is count without the dead letters that have gone.
func (q *queue) held(from, to Offset) int64 {
	first, _ := slices.BinarySearch(q.revived, from)
	end, _ := slices.BinarySearch(q.revived, to)
	return q.count(from, to) - int64(max(end-first, 0))
}

// Arrears is what a group has yet to finish with.
type Arrears struct {
	// Leased counts those of Lag that have been handed out.
	Lag, Leased int64
	// WaitingSince is when the oldest was stored, in Unix milliseconds, or 0.
	WaitingSince int64
}

// Add takes in other's.
func (a *Arrears) Add(other Arrears) {
	a.Lag, a.Leased = a.Lag+other.Lag, a.Leased+other.Leased
	if a.WaitingSince == 0 || other.WaitingSince != 0 && other.WaitingSince < a.WaitingSince {
		a.WaitingSince = other.WaitingSince
	}
}

// QueueStanding is a subscription's place in one queue.
type QueueStanding struct {
	// Offset is the first that it has yet to finish with, and Next the queue's.
	Offset, Next Offset
	Arrears
}

func (sub *subscription) standingIn(q *queue) QueueStanding {
	leases := sub.leases(int(q.index))
	return QueueStanding{
		Offset: q.pastGap(max(sub.cursor(int(q.index)).Offset, q.min)), Next: q.next,
		Arrears: Arrears{Lag: q.count(max(leases.Next, q.min), q.next) + int64(leases.Unacked), Leased: int64(leases.Unacked)},
	}
}

// Standing is a subscription over all of its topic's queues.
type Standing struct {
	Reading
	Filter                     string
	SeenAt                     int64
	Broadcast, Leasing, Paused bool
	Arrears
	// Queues is by index.
	Queues []QueueStanding
}

// Survey chooses subscriptions. An empty name chooses all.
type Survey struct {
	Topic, Group string
	// Queues is how many, at most, are to be described one by one.
	Queues int
}

// waitMark remembers a subscription's WaitingSince, for as long as it stands at the same places.
type waitMark struct {
	places uint64
	since  int64
}

// Standings describes, in no order, subscriptions that are not retired. It reads the disk for
// those that lag, unless they have not moved since the last time.
func (s *Store) Standings(survey Survey) ([]Standing, error) {
	subs := s.surveyed(survey)
	standings := make([]Standing, len(subs))
	var queues []QueueStanding
	for i, sub := range subs {
		st := &standings[i]
		var places uint64
		queues, places = s.stand(sub, st, queues[:0])
		detailed := len(queues) > 0 && len(queues) <= survey.Queues
		if mark := sub.waiting.Load(); !detailed && mark != nil && mark.places == places {
			st.WaitingSince = mark.since
			continue
		}
		if err := s.date(st, queues); err != nil {
			return nil, err
		}
		sub.waiting.Store(&waitMark{places, st.WaitingSince})
		if detailed {
			st.Queues, survey.Queues = slices.Clone(queues), survey.Queues-len(queues)
		}
	}
	return standings, nil
}

func (s *Store) surveyed(survey Survey) (subs []*subscription) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	byTopic := s.subscriptions
	if survey.Topic != "" {
		byTopic = map[string]map[string]*subscription{survey.Topic: byTopic[survey.Topic]}
	}
	for _, byGroup := range byTopic {
		for reader, sub := range byGroup {
			if (survey.Group == "" || GroupOf(reader) == survey.Group) && !sub.retired {
				subs = append(subs, sub)
			}
		}
	}
	return subs
}

// stand also returns a hash of where the subscription lags.
func (s *Store) stand(sub *subscription, st *Standing, queues []QueueStanding) (_ []QueueStanding, places uint64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	*st = Standing{
		Reading: Reading{Topic: sub.Topic, Group: sub.Group}, Filter: sub.Selector.Expression, SeenAt: sub.seenAt,
		Broadcast: sub.Broadcast, Leasing: sub.book != nil, Paused: s.admin.groups[GroupOf(sub.Group)].Settings.Paused,
	}
	t := s.topics[sub.Topic]
	if t == nil {
		return queues, 0
	}
	for _, q := range t.queues {
		in := sub.standingIn(q)
		st.Add(in.Arrears)
		queues = append(queues, in)
		if places *= 0x9e3779b97f4a7c15; in.Lag > 0 {
			places += uint64(in.Offset) + 1
		}
	}
	return queues, places
}

func (s *Store) date(st *Standing, queues []QueueStanding) (err error) {
	for i := range queues {
		q := &queues[i]
		if q.Lag == 0 {
			continue
		}
		if q.WaitingSince, err = s.StoredAt(QueueName{Topic: st.Topic, Queue: i}, q.Offset); err != nil && !errors.Is(err, ErrNoTopic) {
			return err
		}
		st.Add(Arrears{WaitingSince: q.WaitingSince})
	}
	return nil
}

// Configured says, of each group that has settings, whether it is paused.
func (s *Store) Configured() map[string]bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	paused := map[string]bool{}
	for name, g := range s.admin.groups {
		if g.Settings.Version > 0 {
			paused[name] = g.Settings.Paused
		}
	}
	return paused
}
