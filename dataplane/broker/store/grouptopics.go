package store

import "slices"

// topicsByGroup holds the topics of each group's subscriptions. A list that has been handed out is never changed.
type topicsByGroup map[string][]string

func (index topicsByGroup) add(sub *subscription) {
	index[sub.Group] = append(index[sub.Group], sub.Topic)
}

func (index topicsByGroup) remove(sub *subscription) {
	index[sub.Group] = slices.DeleteFunc(slices.Clone(index[sub.Group]), func(topic string) bool { return topic == sub.Topic })
	if len(index[sub.Group]) == 0 {
		delete(index, sub.Group)
	}
}

// TopicsOf returns the topics to which a group subscribes. The caller must not change the list.
func (s *Store) TopicsOf(group string) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.topicsByGroup[group]
}
