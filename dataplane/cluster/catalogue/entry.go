package catalogue

import (
	"cmp"
	"slices"
	"time"
)

// Entry is a Group, a Topic, a Subscription, a ConsumerGroup or a Standing. Entries are values, and the slices in
// them are never changed in place.
type Entry interface {
	Key() Key
	// join returns the least entry that includes both. other has the same key.
	join(other Entry) Entry
	encoder
}

// Key identifies an entry.
type Key struct {
	kind        kind
	name, group string
}

// State is a broker group's part in its cluster.
type State uint8

// The states, in the order in which a group passes through them.
const (
	// Joining groups have claimed their name, and are in no route yet.
	Joining State = iota
	Active
	// Draining groups take no new sends.
	Draining
	// Removed is a tombstone.
	Removed
)

func (s State) String() string { return [...]string{"joining", "active", "draining", "removed"}[s] }

// Group is a broker group's line in the directory. Only the group itself writes it,
// except that any group may make it a tombstone.
type Group struct {
	// ID is the group's UUID.
	ID, Name string
	// Life counts the times that it was taken back. Within a life a tombstone beats any
	// Version, so a group that was dropped while it was cut off cannot talk its way back in.
	Life, Version uint64
	State         State
	// JoinedAt, in Unix milliseconds, settles who keeps a name that two groups claimed at once.
	JoinedAt int64
	// RemovedAt, in Unix milliseconds, is when it last became a tombstone.
	RemovedAt int64
	// Address is the host:port for clients, and PeerAddress the one for other groups.
	Address, PeerAddress string
	// QMQAddress is the one for QMQ's clients.
	QMQAddress string
	Retention  time.Duration
}

// Key implements Entry.
func (g Group) Key() Key { return Key{kind: kindGroup, name: g.ID} }

// In returns the group's next version, in another state.
func (g Group) In(state State) Group {
	if g.State == Removed && state != Removed {
		g.Life++
	}
	g.Version++
	g.State = state
	return g
}

// Tombstone returns the group's next version, removed at a time in Unix milliseconds.
func (g Group) Tombstone(at int64) Group {
	g.RemovedAt = at
	return g.In(Removed)
}

func (g Group) join(other Entry) Entry {
	o, _ := other.(Group)
	order := cmp.Or(cmp.Compare(g.Life, o.Life), cmp.Compare(g.State/Removed, o.State/Removed), cmp.Compare(g.Version, o.Version))
	if order > 0 || order == 0 && slices.Compare(g.encode(nil), o.encode(nil)) > 0 {
		return g
	}
	return o
}

// Topic is a topic of the cluster.
type Topic struct {
	Name string
	// Queues is how many each group has. Of two counts the higher stands, since a
	// queue that may hold messages cannot be taken away.
	Queues      int
	DeadLetters bool
	Pin         Pin
	// Holders names, in order, the groups that have ever stored a message of it.
	Holders  []string
	Settings TopicSettings
	// Deleted is the last deletion of the name. Until the topic is made again, Queues is 0.
	Deleted Deletion
}

// Pin keeps a topic's new messages to some groups.
type Pin struct {
	Version uint64
	// Groups are names, in order. With none, the pin is a tombstone.
	Groups []string
	// Queues is how many of each group's queues producers are offered. It is fixed
	// with the pin, so that a key keeps its queue even if the topic's count is raised.
	Queues int
}

// Allows reports whether the named group takes the topic's sends.
func (p Pin) Allows(group string) bool { return len(p.Groups) == 0 || slices.Contains(p.Groups, group) }

// Key implements Entry.
func (t Topic) Key() Key { return Key{kind: kindTopic, name: t.Name} }

func (t Topic) join(other Entry) Entry {
	o, _ := other.(Topic)
	switch {
	case t.Deleted.Count > o.Deleted.Count:
		return t
	case t.Deleted.Count < o.Deleted.Count:
		return o
	}
	t.Deleted, t.Settings = t.Deleted.join(o.Deleted), t.Settings.join(o.Settings)
	t.Queues, t.DeadLetters = max(t.Queues, o.Queues), t.DeadLetters || o.DeadLetters
	if cmp.Or(cmp.Compare(t.Pin.Version, o.Pin.Version), slices.Compare(t.Pin.Groups, o.Pin.Groups), cmp.Compare(t.Pin.Queues, o.Pin.Queues)) < 0 {
		t.Pin = o.Pin
	}
	t.Holders = NameSet(slices.Concat(t.Holders, o.Holders))
	return t
}

// NameSet returns names in order, once each, as entries hold them.
func NameSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// Start is where a new subscription begins, as the store defines it.
type Start uint8

// The places to begin. Of two, the later in this list stands, since it skips less.
const (
	StartChosen Start = iota
	StartUnstated
	StartEnd
	StartLatest
	StartEarliest
)

// Subscription says that a consumer group consumes a topic. It needs no tombstone:
// each broker group forgets it when SeenAt is old enough.
type Subscription struct {
	Topic, Group string
	Start        Start
	// Since is when any broker group first saw it, and SeenAt about when one last did.
	// Both are in Unix milliseconds.
	Since, SeenAt int64
	// Cohorts are those of a group whose members subscribe differently, the last seen first.
	Cohorts []Cohort
}

// maxCohorts is for one Subscription.
const maxCohorts = 64

// Cohort is the members of a consumer group that subscribe alike.
type Cohort struct {
	ID uint64
	// Choice is what they want of the topic, as the store encodes it.
	Choice string
	SeenAt int64
}

// With returns the subscription with cohorts added to those that it has.
func (s Subscription) With(cohorts ...Cohort) Subscription {
	all := slices.Concat(s.Cohorts, cohorts)
	slices.SortFunc(all, func(a, b Cohort) int {
		return cmp.Or(cmp.Compare(b.SeenAt, a.SeenAt), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Choice, b.Choice))
	})
	s.Cohorts = nil
	for _, c := range all {
		if _, known := s.Cohort(c.ID); !known && len(s.Cohorts) < maxCohorts {
			s.Cohorts = append(s.Cohorts, c)
		}
	}
	return s
}

// Cohort returns the one with an id.
func (s Subscription) Cohort(id uint64) (_ Cohort, known bool) {
	if i := slices.IndexFunc(s.Cohorts, func(c Cohort) bool { return c.ID == id }); i >= 0 {
		return s.Cohorts[i], true
	}
	return Cohort{}, false
}

// Key implements Entry.
func (s Subscription) Key() Key { return Key{kind: kindSubscription, name: s.Topic, group: s.Group} }

func (s Subscription) join(other Entry) Entry {
	o, _ := other.(Subscription)
	s.Start, s.Since, s.SeenAt = max(s.Start, o.Start), min(s.Since, o.Since), max(s.SeenAt, o.SeenAt)
	return s.With(o.Cohorts...)
}
