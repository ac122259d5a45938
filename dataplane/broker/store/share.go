package store

import "slices"

// Share is one cohort's part of a queue that several cohorts of its group read or have read, as of one moment.
type Share struct {
	store  *Store
	group  string
	own    trackView
	others []trackView
	origin string
	locked bool
}

type trackView struct {
	cohort CohortID
	filter Filter
	mark
	// covers is set for a track that chooses all that the cohort's own does.
	covers bool
}

// Share returns nil if the cohort has the queue to itself.
func (s *Store) Share(group string, name QueueName, cohort CohortID) *Share {
	s.mu.RLock()
	defer s.mu.RUnlock()
	sub := s.subscriptions[name.Topic][group]
	own := sub.track(cohort)
	if own == nil || len(sub.tracks) == 1 {
		return nil
	}
	cursor := sub.cursor(name.Queue)
	moved := cursor != sub.slowest(name.Queue)
	share := &Share{store: s, group: group, origin: own.origin, locked: anyLive(s.locks[lockKey{group, name}], s.clock)}
	for _, t := range sub.tracks {
		view := trackView{cohort: t.cohort, filter: t.filter, mark: t.mark(name.Queue), covers: t.covers(own)}
		if moved && t.holding {
			view.mark = view.movedTo(cursor)
		}
		if t == own {
			share.own = view
		} else {
			share.others = append(share.others, view)
		}
	}
	return share
}

// Cursor returns the cohort's own place.
func (sh *Share) Cursor() Cursor { return sh.own.Cursor }

// Skip returns the first offset, from offset on, that may hold something for the cohort.
func (sh *Share) Skip(offset Offset) Offset {
	for _, other := range sh.others {
		if offset >= sh.own.high && !sh.own.Reset && other.covers && other.passed(offset) {
			offset = other.Offset
		}
	}
	return offset
}

// Sift takes out of a page what other cohorts have consumed. If it comes to a message that one of
// first is yet to consume, it ends the page there and reports that the cohort must wait. It waits,
// and does not skip, because the other may leave without having consumed it.
func (sh *Share) Sift(page *Page, first []CohortID) (waiting bool) {
	if sh.locked { // so nobody else may consume this cohort's messages
		first = nil
	}
	kept := page.Messages[:0]
	for _, m := range page.Messages {
		wanted, others := sh.wanting(&m.Message)
		fresh := m.Offset >= sh.own.high
		if !wanted || fresh && slices.ContainsFunc(others, func(t trackView) bool { return t.passed(m.Offset) }) {
			continue
		}
		if waiting = fresh && slices.ContainsFunc(others, func(t trackView) bool { return slices.Contains(first, t.cohort) && t.Offset <= m.Offset }); waiting {
			page.Next = m.Offset
			break
		}
		kept = append(kept, m)
	}
	page.Messages = kept
	return waiting
}

// wanting says which tracks choose a message that the cohort's pull has read. A retry is for the
// cohorts that chose its original, or for any if there is none.
func (sh *Share) wanting(m *Message) (own bool, others []trackView) {
	chooses := func(t trackView) bool { return t.filter.Matches(m) }
	if sh.origin != "" {
		filters := sh.store.filters(sh.group, string(m.Properties.Get(sh.origin)))
		chooses = func(t trackView) bool {
			filter, subscribed := filters[t.cohort]
			return subscribed && filter.Matches(m)
		}
	}
	for _, t := range sh.others {
		if chooses(t) {
			others = append(others, t)
		}
	}
	if own = sh.origin == "" || chooses(sh.own); !own && len(others) == 0 {
		return true, sh.others
	}
	return own, others
}

func (s *Store) filters(group, topic string) map[CohortID]Filter {
	s.mu.RLock()
	defer s.mu.RUnlock()
	filters := map[CohortID]Filter{}
	if sub := s.subscriptions[topic][group]; sub != nil {
		for _, t := range sub.tracks {
			filters[t.cohort] = t.filter
		}
	}
	return filters
}

// Ambiguous reports whether a group's cohorts differ in their conditions on a topic, so
// that a consumer whose cohort is not known cannot be served.
func (s *Store) Ambiguous(group, topic string) bool {
	first := true
	var condition string
	for _, filter := range s.filters(group, topic) {
		if !first && filter.text() != condition {
			return true
		}
		first, condition = false, filter.text()
	}
	return false
}
