package broker

import "github.com/millrace/millrace/dataplane/broker/store"

// ConfirmLead returns once the state includes all that has been submitted, and is known not to be stale.
func (b *Broker) ConfirmLead() error { return b.confirmLead() }

// CountTopics is store.Store.CountTopics.
func (b *Broker) CountTopics(keep func(name string) bool) []store.TopicCount {
	return b.store.CountTopics(keep)
}

// Standings is store.Store.Standings.
func (b *Broker) Standings(survey store.Survey) ([]store.Standing, error) {
	standings, err := b.store.Standings(survey)
	return standings, b.seat.Suspect(err)
}

// Configured is store.Store.Configured.
func (b *Broker) Configured() map[string]bool { return b.store.Configured() }

// Count is store.Store.Count.
func (b *Broker) Count(queue store.QueueName, from store.Offset) int64 {
	return b.store.Count(queue, from)
}

// Browse is store.Store.Browse.
func (b *Broker) Browse(browse store.Browse) (int64, error) {
	total, err := b.store.Browse(browse)
	return total, b.seat.Suspect(err)
}

// BrowseDelayed is store.Store.BrowseDelayed.
func (b *Broker) BrowseDelayed(from int64, visit func(*store.Delayed) bool) error {
	return b.seat.Suspect(b.store.BrowseDelayed(from, visit))
}

// Holds is store.Store.Holds.
func (b *Broker) Holds(m *store.Found) bool { return b.store.Holds(m.Queue, m.Offset) }

// Fates is store.Store.Fates.
func (b *Broker) Fates(m *store.Found) []store.Fate { return b.store.Fates(m, b.nowMillis()) }

// Letters is store.Store.Letters.
func (b *Broker) Letters(topic string) (store.Bounds, int64) { return b.store.Letters(topic) }

// TopicsOf is Broker.TopicsOf, on a follower too.
func (h *Host) TopicsOf(group string) []string {
	if b := h.current.Load(); b != nil {
		return b.TopicsOf(group)
	}
	return nil
}
