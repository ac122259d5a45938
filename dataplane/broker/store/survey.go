package store

import (
	"errors"
	"maps"
	"slices"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
)

// TopicInfo describes a topic.
type TopicInfo struct {
	Name     string
	Spec     TopicSpec
	Settings catalogue.TopicSettings
}

func (t *topic) info() TopicInfo { return TopicInfo{Name: t.name, Spec: t.spec, Settings: t.settings} }

// TopicInfo describes a topic, if it exists.
func (s *Store) TopicInfo(name string) (TopicInfo, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.topics[name]; t != nil {
		return t.info(), true
	}
	return TopicInfo{}, false
}

// Topics describes every topic, in no order.
func (s *Store) Topics() []TopicInfo {
	s.mu.RLock()
	defer s.mu.RUnlock()
	infos := make([]TopicInfo, 0, len(s.topics))
	for _, t := range s.topics {
		infos = append(infos, t.info())
	}
	return infos
}

// TopicEdits rises whenever the result of Topics changes.
func (s *Store) TopicEdits() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.admin.topicEdits
}

// NextPosition returns the position that the next message will get.
func (s *Store) NextPosition() Position {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.nextPosition
}

// Growth is all that has ever joined a topic's queues.
type Growth struct {
	// Life tells the topic from earlier ones of its name.
	Life            uint32
	Messages, Bytes int64
}

func (t *topic) growth() Growth {
	g := Growth{Life: uint32(t.id)}
	for _, q := range t.queues {
		g.Messages, g.Bytes = g.Messages+int64(q.next-t.floor), g.Bytes+q.bytes
	}
	return g
}

// Growth is by name, for the topics that are named or else for all.
func (s *Store) Growth(topics ...string) map[string]Growth {
	if len(topics) == 0 {
		s.mu.RLock()
		topics = slices.Collect(maps.Keys(s.topics))
		s.mu.RUnlock()
	}
	growth := make(map[string]Growth, len(topics))
	for _, name := range topics {
		// One at a time, so that Apply never waits for long.
		s.mu.RLock()
		if t := s.topics[name]; t != nil {
			growth[name] = t.growth()
		}
		s.mu.RUnlock()
	}
	return growth
}

// Groups names, in no order, the consumer groups that have settings or a subscription.
func (s *Store) Groups() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	groups := map[string]struct{}{}
	for name, g := range s.admin.groups {
		if g.Settings.Version > 0 {
			groups[name] = struct{}{}
		}
	}
	for _, byGroup := range s.subscriptions {
		addGroups(groups, byGroup)
	}
	return slices.Collect(maps.Keys(groups))
}

func addGroups(groups map[string]struct{}, byGroup map[string]*subscription) {
	for reader, sub := range byGroup {
		if !sub.retired {
			groups[GroupOf(reader)] = struct{}{}
		}
	}
}

// GroupsOf names, in no order, the groups that subscribe to a topic.
func (s *Store) GroupsOf(topic string) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	groups := map[string]struct{}{}
	addGroups(groups, s.subscriptions[topic])
	return slices.Collect(maps.Keys(groups))
}

// StoredAt returns when the message at an offset joined its queue, in Unix milliseconds,
// or 0 if the queue does not hold it. It reads the disk.
func (s *Store) StoredAt(name QueueName, offset Offset) (int64, error) {
	q, bounds, err := s.find(name)
	if err != nil || offset < bounds.Min || offset >= bounds.Next {
		return 0, err
	}
	r, err := s.readRef(q, offset)
	if errors.Is(err, ErrExpired) {
		return 0, nil
	}
	return r.storedAt, err
}
