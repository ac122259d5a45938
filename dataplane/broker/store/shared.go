package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
)

// ErrElsewhere marks a send that another group of the cluster should be given.
var ErrElsewhere = errors.New("this broker group does not take the message")

// sightingsPerRetention is how often, in one retention time, the other groups hear that a subscription is alive.
const sightingsPerRetention = 32

// shared is the store's copy of its cluster's catalogue. It stays empty, and costs nothing, until Enrol.
type shared struct {
	// selfID is the UUID of this broker group.
	selfID    string
	catalogue catalogue.Catalogue
	// changed is closed and replaced at each change.
	changed chan struct{}

	// These follow from the catalogue's directory. closed, if set, refuses all new sends.
	self           catalogue.Group
	closed         error
	sightingMillis int64
}

func (sh *shared) enrolled() bool { return sh.selfID != "" }

// placement is what a topic's entry means for this group, kept where a send finds it at once.
type placement struct{ pinnedElsewhere, holding bool }

// Enrol starts the catalogue with the group's own entry, and all its topics and subscriptions.
type Enrol struct{ Self catalogue.Group }

func (Enrol) kind() recordKind                     { return kindEnrol }
func (e Enrol) encode(w codec.Writer) codec.Writer { return catalogue.Encode(w, e.Self) }

// Merge joins entries with the catalogue, and makes the topics and subscriptions in them.
// Those beyond a limit are left out, and the outcome has that refusal.
type Merge []catalogue.Entry

func (Merge) kind() recordKind                     { return kindMerge }
func (m Merge) encode(w codec.Writer) codec.Writer { return catalogue.Encode(w, m...) }

func (s *Store) applyEnrol(fields []byte) error {
	entries, err := catalogue.Decode(fields)
	if err != nil || len(entries) != 1 {
		return cmp.Or(err, codec.ErrMalformed)
	}
	if s.shared.enrolled() {
		return nil
	}
	self, _ := entries[0].(catalogue.Group)
	s.shared.selfID = self.ID
	s.absorbGroup(self)
	s.shareConsumerGroups()
	// In order, so that every replica numbers the changes alike.
	for _, topic := range slices.Sorted(maps.Keys(s.subscriptions)) {
		for _, group := range slices.Sorted(maps.Keys(s.subscriptions[topic])) {
			sub := s.subscriptions[topic][group]
			if !sub.retired {
				s.shareSighting(sub)
				s.shareCohorts(sub)
			}
			if sub.Start.byTime() {
				// Its cursors are set already, and must not be worked out again from the time.
				sub.Start = StartEarliest
				s.unsaved.subscriptions[sub] = struct{}{}
			}
		}
	}
	return nil
}

func (s *Store) applyMerge(fields []byte, outcome *Outcome, effects *Effects) error {
	entries, err := catalogue.Decode(fields)
	if err != nil || !s.shared.enrolled() {
		return err
	}
	for _, entry := range entries {
		switch e := entry.(type) {
		case catalogue.Group:
			s.absorbGroup(e)
		case catalogue.Topic:
			outcome.Refusal = cmp.Or(outcome.Refusal, s.absorbTopic(e, effects))
		case catalogue.ConsumerGroup:
			outcome.Refusal = cmp.Or(outcome.Refusal, s.absorbConsumerGroup(e, effects))
		case catalogue.Standing:
			publish(s, e)
		case catalogue.Subscription:
			outcome.Refusal = cmp.Or(outcome.Refusal, s.absorbSubscription(e))
		}
	}
	return nil
}

func catalogueKey(key catalogue.Key) []byte { return key.Encode(codec.Writer{keyCatalogue}) }

// publish merges e into the catalogue, and returns the result.
func publish[E catalogue.Entry](s *Store, e E) E {
	sh := &s.shared
	joined, changed := sh.catalogue.Merge(e)
	if changed {
		s.unsaved.set(catalogueKey(e.Key()), catalogue.Encode(codec.Writer{}.Uint(uint64(sh.catalogue.Head())), joined))
		close(sh.changed)
		sh.changed = make(chan struct{})
	}
	e, _ = joined.(E)
	return e
}

func (s *Store) absorbGroup(g catalogue.Group) {
	name := s.shared.self.Name
	publish(s, g)
	if s.shared.readDirectory(); s.shared.self.Name != name {
		for _, id := range slices.Sorted(maps.Keys(s.topicsByID)) {
			s.shareTopic(s.topicsByID[id])
		}
	}
}

func (sh *shared) readDirectory() {
	directory := sh.catalogue.Directory()
	sh.self, _ = directory.Find(sh.selfID)
	sh.sightingMillis = directory.ShortestRetention().Milliseconds() / sightingsPerRetention
	switch holder, _ := directory.Named(sh.self.Name); {
	case sh.self.State != catalogue.Active:
		sh.closed = fmt.Errorf("%w: group %s is %s", ErrElsewhere, sh.self.Name, sh.self.State)
	case holder.ID != sh.selfID:
		sh.closed = fmt.Errorf("%w: another group of the cluster is named %s", ErrElsewhere, sh.self.Name)
	default:
		sh.closed = nil
	}
}

// shareTopic publishes what this group knows of t.
func (s *Store) shareTopic(t *topic) {
	if !s.shared.enrolled() {
		return
	}
	known, _ := catalogue.Find(&s.shared.catalogue, catalogue.Topic{Name: t.name})
	entry := catalogue.Topic{Name: t.name, Queues: t.spec.Queues, DeadLetters: t.spec.DeadLetters, Settings: t.settings, Deleted: known.Deleted}
	if slices.ContainsFunc(t.queues, func(q *queue) bool { return q.next > min(t.floor, q.min) }) {
		entry.Holders = []string{s.shared.self.Name}
	}
	s.shared.place(t, publish(s, entry))
}

func (sh *shared) place(t *topic, entry catalogue.Topic) {
	t.placement = placement{pinnedElsewhere: !entry.Pin.Allows(sh.self.Name), holding: slices.Contains(entry.Holders, sh.self.Name)}
}

// admit refuses a send that belongs elsewhere. It runs within apply, so that none gets in
// behind the record that drains the group or pins the topic.
func (s *Store) admit(origin Origin, head sendHead) error {
	sh := &s.shared
	switch {
	case head.fires != 0, origin == FromConsumer && sh.self.State != catalogue.Removed:
		return nil
	case sh.closed != nil || origin == FromGroup:
		return sh.closed
	}
	switch t := s.topicNamed(head.topic); {
	case t == nil:
	case t.pinnedElsewhere:
		return fmt.Errorf("%w: topic %s is pinned to other groups than %s", ErrElsewhere, t.name, sh.self.Name)
	case !head.anyQueue && head.queue >= len(t.queues):
		// The route may come from a group that has heard of more queues.
		return fmt.Errorf("%w: %v", ErrElsewhere, ErrNoQueue) //nolint:errorlint // Clients do not retry ErrNoQueue.
	}
	return nil
}

// ReadCatalogue calls read with the catalogue, which is empty until Enrol. read must be quick, and
// keep nothing but entries and the directory. The channel is closed at the next change.
func (s *Store) ReadCatalogue(read func(*catalogue.Catalogue)) <-chan struct{} {
	s.mu.RLock()
	defer s.mu.RUnlock()
	read(&s.shared.catalogue)
	return s.shared.changed
}

// ClusterState returns the group's part in its cluster. One that is alone is active.
func (s *Store) ClusterState() catalogue.State {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.shared.enrolled() {
		return catalogue.Active
	}
	return s.shared.self.State
}

func (s *Store) saveShared() {
	if sh := &s.shared; sh.enrolled() {
		s.unsaved.set([]byte{keySelf}, codec.Writer{}.Text(sh.selfID).Uint(uint64(sh.catalogue.Head())))
	}
}

// loadShared follows the loading of topics.
func (s *Store) loadShared() error {
	var head catalogue.Revision
	var saved []catalogue.Saved
	err := kv.Scan(s.db, []byte{keySelf}, []byte{keyCatalogue + 1}, func(key, value []byte) error {
		r := codec.NewReader(value)
		if key[0] == keySelf {
			s.shared.selfID, head = r.Text(), catalogue.Revision(r.Uint())
			return r.Err()
		}
		revision := catalogue.Revision(r.Uint())
		entries, err := catalogue.Decode(r.Rest())
		for _, e := range entries {
			saved = append(saved, catalogue.Saved{Entry: e, Revision: revision})
		}
		return cmp.Or(r.Err(), err)
	})
	if err != nil {
		return fmt.Errorf("the checkpoint's catalogue: %w", err)
	}
	if sh := &s.shared; sh.enrolled() {
		sh.catalogue = catalogue.Restore(head, saved)
		sh.readDirectory()
		for _, t := range s.topics {
			entry, _ := catalogue.Find(&sh.catalogue, catalogue.Topic{Name: t.name})
			sh.place(t, entry)
		}
	}
	return nil
}
