package store

import (
	"math"
	"slices"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/codec"
)

// A cohort without members may have changed its subscription, or may only be down. It soon stops
// counting towards its group's lag. But like a group, it is owed its messages until it has been
// silent for the retention time, and on every broker group of the cluster.

// owedFrom returns the first offset of a queue that may be for an absent cohort which was seen since liveSince.
func (s *Store) owedFrom(sub *subscription, queue int, liveSince int64) Offset {
	from := Offset(math.MaxInt64)
	for _, t := range sub.tracks {
		if !t.holding && t.seenAt >= liveSince && !s.pops(sub) {
			from = min(from, s.owedTo(sub, t, queue))
		}
	}
	return from
}

// owedTo goes on from a track's mark, past what has been consumed by cohorts that want all that it does.
func (s *Store) owedTo(sub *subscription, t *track, queue int) Offset {
	cursor := sub.cursor(queue)
	moved := cursor != sub.slowest(queue)
	from := t.mark(queue).Offset
	for before := Offset(-1); from != before; {
		before = from
		for _, by := range sub.tracks {
			m := by.mark(queue)
			if moved && by.holding {
				m = m.movedTo(cursor)
			}
			if m.passed(from) && s.inherits(sub.Group, by, t) {
				from = m.Offset
			}
		}
	}
	return from
}

// inherits is track.covers, which for retries depends on all the topics that they may come from.
func (s *Store) inherits(group string, by, t *track) bool {
	if t.origin == "" {
		return by.covers(t)
	}
	return !slices.ContainsFunc(s.topicsByGroup[group], func(topic string) bool {
		sub := s.subscriptions[topic][group]
		heir, own := sub.track(by.cohort), sub.track(t.cohort)
		return own != nil && own.origin == "" && (heir == nil || !heir.covers(own))
	})
}

// shareCohorts tells the other broker groups of a mixed group's cohorts, and now and then that they are still there.
func (s *Store) shareCohorts(sub *subscription) {
	entry, known := catalogue.Find(&s.shared.catalogue, sub.entry())
	if !known || len(sub.tracks) < 2 {
		return
	}
	for _, t := range sub.tracks {
		// An absent cohort's sighting is not renewed, or broker groups would keep it alive for each other.
		if c, known := entry.Cohort(uint64(t.cohort)); !known || t.holding && t.seenAt-c.SeenAt >= s.shared.sightingMillis {
			entry = entry.With(catalogue.Cohort{ID: uint64(t.cohort), Choice: string(t.filter.Encode(nil).Text(t.origin)), SeenAt: t.seenAt})
		}
	}
	publish(s, entry)
}

// absorbCohorts opens tracks for the cohorts whose members have yet to find this broker group.
func (s *Store) absorbCohorts(sub *subscription, entry catalogue.Subscription) {
	for _, c := range entry.Cohorts {
		r := codec.NewReader([]byte(c.Choice))
		a := Attend{Topic: sub.Topic, Group: sub.Group, Cohort: CohortID(c.ID), Filter: DecodeFilter(&r), Origin: r.Text(), Start: sub.Start}
		if r.Err() != nil || s.pops(sub) || sub.track(a.Cohort) != nil || s.clock-c.SeenAt > s.shared.self.Retention.Milliseconds() {
			continue
		}
		for _, t := range sub.tracks {
			if t.holding {
				a.Present = append(a.Present, t.cohort)
			}
		}
		sub.followAll()
		if s.openTrack(sub, a, s.clock) == nil {
			t := sub.track(a.Cohort)
			t.holding, t.seenAt = true, c.SeenAt
			sub.settle()
		}
	}
}
