package store

import "slices"

// Stage is how far a group has got with one message.
type Stage uint8

// The stages.
const (
	StageWaiting Stage = iota
	StageLeased
	// StageLapsed is after a lease has run out.
	StageLapsed
	StageFiltered
	// StageSkipped is before where a group that has committed nothing begins.
	StageSkipped
	StagePassed
)

// Fate is what one subscription has done with a message.
type Fate struct {
	Reader string
	Stage  Stage
	// Consumer, Until in Unix milliseconds, and Failures describe a lease.
	Consumer string
	Until    int64
	Failures int32
}

// Fates has one element for each subscription to the message's topic, in no order.
func (s *Store) Fates(m *Found, nowMillis int64) (fates []Fate) {
	for _, sub := range s.surveyed(Survey{Topic: m.Queue.Topic}) {
		s.mu.RLock()
		fates = append(fates, sub.fate(m, nowMillis))
		s.mu.RUnlock()
	}
	return fates
}

func (sub *subscription) fate(m *Found, nowMillis int64) Fate {
	f := Fate{Reader: sub.Group}
	if sub.book != nil {
		if l := sub.book.leases.get(Place{m.Queue.Queue, m.Offset}); l != nil {
			switch f.Failures = l.failures; {
			case l.holder != nil:
				f.Stage, f.Consumer = StageLeased, l.holder.name
			case l.freeAt > nowMillis:
				f.Stage, f.Until = StageLeased, l.freeAt
			case l.freeAt > l.leasedAt:
				f.Stage, f.Failures = StageLapsed, l.failures+1
			}
			return f
		}
	}
	cursor := sub.cursor(m.Queue.Queue)
	switch wanted, passed := sub.reached(m); {
	case m.Offset < cursor.Offset && !cursor.Committed:
		f.Stage = StageSkipped
	case !wanted:
		f.Stage = StageFiltered
	case passed || m.Offset < cursor.Offset:
		f.Stage = StagePassed
	}
	return f
}

// reached reports whether any of a group's filters wants a message, and whether such a one is past it.
func (sub *subscription) reached(m *Found) (wanted, passed bool) {
	consider := func(filter Filter, next Offset) {
		if filter.Matches(&m.Message) {
			wanted, passed = true, passed || m.Offset < next
		}
	}
	switch {
	case sub.book != nil && len(sub.book.lanes) > 0:
		for _, l := range sub.book.lanes {
			consider(l.filter, l.nextIn(m.Queue.Queue))
		}
	case slices.ContainsFunc(sub.tracks, func(t *track) bool { return t.holding }):
		for _, t := range sub.tracks {
			consider(t.filter, sub.cursorOf(t.cohort, m.Queue.Queue).Offset)
		}
	default:
		filter, _ := sub.Selector.Filter() // one that does not parse was refused
		consider(filter, 0)
	}
	return wanted, passed
}
