package store

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/codec"
)

// ErrNoGroup means that a group has neither settings nor a subscription.
var ErrNoGroup = errors.New("the consumer group does not exist")

// PutGroup gives a consumer group its settings.
type PutGroup struct {
	Name     string
	Settings catalogue.ConsumerSettings
}

func (PutGroup) kind() recordKind                     { return kindPutGroup }
func (p PutGroup) encode(w codec.Writer) codec.Writer { return p.Settings.Encode(w.Text(p.Name)) }

func (s *Store) applyPutGroup(p PutGroup, effects *Effects) error {
	g, known := s.admin.groups[p.Name]
	if !known && len(s.admin.groups) >= MaxConfiguredGroups {
		return ErrTooManyGroups
	}
	p.Settings.Version = s.nextVersion(g.Settings.Version)
	if !p.Settings.Paused && !g.Settings.Paused {
		effects = nil
	}
	g.Name, g.Settings = p.Name, p.Settings
	s.keepGroup(g, effects)
	return nil
}

// keepGroup stirs the group's consumers, unless effects is nil.
func (s *Store) keepGroup(g catalogue.ConsumerGroup, effects *Effects) {
	if s.shared.enrolled() {
		g = publish(s, g)
	}
	s.admin.groups[g.Name] = g
	s.unsaved.set(adminKey(adminGroup, g.Name), catalogue.Encode(nil, g))
	if effects == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.subscriptions)) {
		if t := s.topics[name]; t != nil && s.subscriptions[name][g.Name] != nil {
			s.stir(t, effects)
		}
	}
}

// DeleteGroup drops a consumer group's settings and its hold on messages, throughout the cluster.
type DeleteGroup struct {
	Name string
	// Purge drops its offsets too. Without it, they are there if the group comes back.
	Purge bool
	// Retention is the broker's.
	Retention time.Duration
}

func (DeleteGroup) kind() recordKind { return kindDeleteGroup }

func (d DeleteGroup) encode(w codec.Writer) codec.Writer {
	return w.Text(d.Name).Bool(d.Purge).Int(int64(d.Retention))
}

func decodeDeleteGroup(r *codec.Reader) DeleteGroup {
	return DeleteGroup{Name: r.Text(), Purge: r.Bool(), Retention: time.Duration(r.Int())}
}

func (s *Store) applyDeleteGroup(d DeleteGroup) {
	known := s.admin.groups[d.Name]
	g := catalogue.ConsumerGroup{Name: d.Name, Deleted: known.Deleted.Next(s.clock, s.shared.catalogue.Directory()), Purged: d.Purge}
	if s.dropSubscriptions(g, d.Retention) == 0 && known.Settings.Version == 0 {
		return
	}
	if s.shared.enrolled() {
		s.keepGroup(g, nil)
		return
	}
	// A lone group has nobody to tell.
	delete(s.admin.groups, d.Name)
	s.unsaved.delete(adminKey(adminGroup, d.Name))
}

// dropSubscriptions removes a deleted group's subscriptions, or retires them: they then count
// as silent for longer than the retention time.
func (s *Store) dropSubscriptions(g catalogue.ConsumerGroup, retention time.Duration) (dropped int) {
	for _, byGroup := range s.subscriptions {
		for _, sub := range byGroup {
			if sub.Group != g.Name && GroupOf(sub.Group) != g.Name {
				continue
			}
			if dropped++; g.Purged {
				s.removeSubscription(sub)
				continue
			}
			sub.retired, sub.seenAt = true, min(sub.seenAt, s.clock-(retention+retention/8).Milliseconds())
			for _, t := range sub.tracks {
				if !t.holding {
					t.seenAt = min(t.seenAt, sub.seenAt)
				}
			}
			s.unsaved.subscriptions[sub] = struct{}{}
			s.forgetShared(sub)
		}
	}
	return dropped
}

// SplitReader takes apart the name of a subscription. Each member of a broadcast group has its own, as
// GROUP@MEMBER. Two "@" together are part of a name: QMQ's broadcast groups are called HOST@@HASH.
func SplitReader(reader string) (group, member string) {
	if at := strings.IndexByte(strings.ReplaceAll(reader, "@@", "__"), '@'); at >= 0 {
		return reader[:at], reader[at+1:]
	}
	return reader, ""
}

// GroupOf returns the group behind the name of a subscription.
func GroupOf(reader string) string {
	group, _ := SplitReader(reader)
	return group
}

func (s *Store) absorbConsumerGroup(entry catalogue.ConsumerGroup, effects *Effects) error {
	known, exists := s.admin.groups[entry.Name]
	if !exists && entry.Settings.Version > 0 && len(s.admin.groups) >= MaxConfiguredGroups {
		return ErrTooManyGroups
	}
	entry = publish(s, entry)
	if entry.Deleted.Befalls(s.shared.selfID, known.Deleted) {
		s.dropSubscriptions(entry, s.shared.self.Retention)
	}
	if entry.Settings.Paused == known.Settings.Paused {
		effects = nil
	}
	s.keepGroup(entry, effects)
	return nil
}

func (s *Store) shareConsumerGroups() {
	for _, name := range slices.Sorted(maps.Keys(s.admin.groups)) {
		publish(s, s.admin.groups[name])
	}
}

// superseded reports whether a subscription was last seen before its topic or its group was deleted.
func (s *Store) superseded(sub catalogue.Subscription) bool {
	topic, _ := catalogue.Find(&s.shared.catalogue, catalogue.Topic{Name: sub.Topic})
	deletedAt := max(topic.Deleted.At, s.admin.groups[GroupOf(sub.Group)].Deleted.At)
	return deletedAt > 0 && sub.SeenAt <= deletedAt
}

// GroupSettings returns a group's settings, whose Version is 0 if it has been given none.
func (s *Store) GroupSettings(group string) catalogue.ConsumerSettings {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.admin.groups[group].Settings
}
