package store

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/wal"
)

// origin tells a topic from earlier ones of its name. It is zero for the first.
type origin struct {
	// floor is the first offset of each queue. It lies beyond all of the earlier topics', so
	// that a consumer which still has one of their offsets skips nothing.
	floor Offset
	// since is where the earlier topics' positions end.
	since Position
}

func (o origin) encode(w codec.Writer) codec.Writer {
	return w.Int(int64(o.floor)).Uint(uint64(o.since))
}

func decodeOrigin(r *codec.Reader) origin {
	return origin{floor: Offset(r.Int()), since: Position(r.Uint())}
}

// takeOrigin is for a topic that is being made.
func (s *Store) takeOrigin(name string) origin {
	o, buried := s.admin.graves[name]
	if buried {
		delete(s.admin.graves, name)
		s.unsaved.delete(adminKey(adminGrave, name))
	}
	o.floor = max(o.floor, s.floor)
	return o
}

// PutTopic makes a topic or changes it. Queues are only ever added, since they may hold messages.
type PutTopic struct {
	Name     string
	Spec     TopicSpec
	Settings catalogue.TopicSettings
	// OnlyNew leaves alone a topic that exists, or has been deleted.
	OnlyNew bool
}

func (PutTopic) kind() recordKind { return kindPutTopic }

func (p PutTopic) encode(w codec.Writer) codec.Writer {
	return p.Settings.Encode(p.Spec.encode(w.Text(p.Name))).Bool(p.OnlyNew)
}

func decodePutTopic(r *codec.Reader) PutTopic {
	return PutTopic{Name: r.Text(), Spec: decodeTopicSpec(r), Settings: catalogue.DecodeTopicSettings(r), OnlyNew: r.Bool()}
}

func (s *Store) applyPutTopic(p PutTopic, effects *Effects) error {
	if p.OnlyNew && s.knowsTopic(p.Name) {
		return nil
	}
	t, err := s.ensureTopic([]byte(p.Name), p.Spec)
	if err != nil {
		return err
	}
	p.Settings.Version = s.nextVersion(t.settings.Version)
	t.settings = p.Settings
	t.setSpec(TopicSpec{Queues: max(t.spec.Queues, p.Spec.Queues), DeadLetters: t.spec.DeadLetters})
	s.saveTopic(t)
	s.shareTopic(t)
	s.stir(t, effects)
	return nil
}

func (s *Store) knowsTopic(name string) bool {
	_, buried := s.admin.graves[name]
	return buried || s.topics[name] != nil
}

// KnowsTopic reports whether a topic exists, or has been deleted.
func (s *Store) KnowsTopic(name string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.knowsTopic(name)
}

// DeleteTopic deletes a topic, if there is one, with its messages and subscriptions, throughout the cluster.
type DeleteTopic struct{ Name string }

func (DeleteTopic) kind() recordKind                     { return kindDeleteTopic }
func (d DeleteTopic) encode(w codec.Writer) codec.Writer { return w.Text(d.Name) }

func (s *Store) applyDeleteTopic(name string, effects *Effects) {
	t := s.topics[name]
	if t == nil {
		return
	}
	s.dropTopic(t, effects)
	if c := &s.shared.catalogue; s.shared.enrolled() {
		entry, _ := catalogue.Find(c, catalogue.Topic{Name: name})
		publish(s, catalogue.Topic{Name: name, Deleted: entry.Deleted.Next(s.clock, c.Directory())})
	}
}

// dropTopic leaves its timers to StaleTimers, and its messages to Reclaim.
func (s *Store) dropTopic(t *topic, effects *Effects) {
	s.stir(t, effects)
	for _, sub := range s.subscriptions[t.name] {
		s.removeSubscription(sub)
	}
	grave := origin{since: s.nextPosition}
	for _, q := range t.queues {
		// A read that is under way then finds its messages expired, and not lost.
		q.min, q.recent, q.unsaved = q.next, recentRefs{}, false
		grave.floor = max(grave.floor, q.next)
	}
	for _, prefix := range []byte{keyTopic, keyQueue, keyGaps, keyBlock} {
		s.unsaved.deleteRange(binary.BigEndian.AppendUint32([]byte{prefix}, uint32(t.id)), binary.BigEndian.AppendUint32([]byte{prefix}, uint32(t.id)+1))
	}
	s.uncacheTopic(t)
	delete(s.topics, t.name)
	delete(s.topicsByID, t.id)
	s.bury(t.name, grave)
	s.admin.deletions++
	s.admin.topicEdits++
	s.admin.vacatedBefore = s.applied.Record
	s.saveSweeps()
}

// bury keeps as many graves as there may be topics.
func (s *Store) bury(name string, grave origin) {
	graves := s.admin.graves
	if len(graves) >= MaxTopics {
		oldest := slices.MinFunc(slices.Sorted(maps.Keys(graves)), func(a, b string) int { return int(graves[a].since - graves[b].since) })
		s.takeOrigin(oldest)
	}
	graves[name] = grave
	s.unsaved.set(adminKey(adminGrave, name), grave.encode(nil))
}

// Vacated returns the end of the part of the log in which deleted topics have left gaps.
func (s *Store) Vacated() wal.Address {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.admin.vacatedBefore
}

func (s *Store) saveSweeps() {
	s.unsaved.set(adminKey(adminSweeps, ""), codec.Writer{}.Uint(s.admin.deletions).Uint(s.admin.swept))
}

// orphaned reports whether the topic for which a message took a position has been deleted since.
func (s *Store) orphaned(topic []byte, position Position) bool {
	t := s.topics[string(topic)]
	return t == nil || position < t.since
}

type timersSwept uint64

func (timersSwept) kind() recordKind                     { return kindTimersSwept }
func (t timersSwept) encode(w codec.Writer) codec.Writer { return w.Uint(uint64(t)) }

// sweptPerWrite keeps the deletion of many timers from holding up sends.
const sweptPerWrite = 4096

// SweepTimers has write apply the records that delete the timers of deleted topics. It reads
// every timer, but only after a deletion.
func (s *Store) SweepTimers(write func(...Record) error) error {
	s.mu.Lock()
	deletions := s.admin.deletions
	if deletions == s.admin.swept {
		s.mu.Unlock()
		return nil
	}
	err := s.save()
	s.mu.Unlock()
	if err != nil {
		return err
	}
	var receipts []Record
	err = kv.Scan(s.db, []byte{keyTimer}, []byte{keyTimer + 1}, func(_, value []byte) error {
		head, _, err := decodeSend(value)
		s.mu.RLock()
		orphaned := s.orphaned(head.topic, head.fires)
		s.mu.RUnlock()
		if err != nil || !orphaned {
			return err
		}
		if receipts = append(receipts, Receipt{dueAt: head.dueAt, timer: head.fires}); len(receipts) == sweptPerWrite {
			err, receipts = write(receipts...), receipts[:0]
		}
		return err
	})
	if err != nil {
		return err
	}
	return write(append(receipts, timersSwept(deletions))...)
}

// absorbTopic brings this group's topic in line with the catalogue, once that includes entry.
func (s *Store) absorbTopic(entry catalogue.Topic, effects *Effects) error {
	known, _ := catalogue.Find(&s.shared.catalogue, entry)
	t := s.topics[entry.Name]
	if t == nil && entry.Queues > 0 && len(s.topics) >= MaxTopics {
		return ErrTooManyTopics
	}
	entry = publish(s, entry)
	if t != nil && entry.Deleted.Befalls(s.shared.selfID, known.Deleted) {
		s.dropTopic(t, effects)
	}
	t, err := s.ensureTopic([]byte(entry.Name), TopicSpec{Queues: entry.Queues, DeadLetters: entry.DeadLetters})
	if err != nil {
		return nil //nolint:nilerr // The entry is a tombstone.
	}
	spec := TopicSpec{Queues: max(entry.Queues, t.spec.Queues), DeadLetters: entry.DeadLetters || t.spec.DeadLetters}
	if spec != t.spec || entry.Settings != t.settings {
		t.settings = entry.Settings
		t.setSpec(spec)
		s.saveTopic(t)
		s.stir(t, effects)
	}
	// A topic that outlives a deletion, since it came to the cluster later, is made again.
	s.shareTopic(t)
	return nil
}
