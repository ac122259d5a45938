package broker

import (
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
)

const censusInterval = 10 * time.Second

// figures are for the metrics. Anybody may ask for those, so they are worked out by a chore.
type figures struct {
	topics, messages, deadLetters int64
	store.Arrears
	takenAt int64
}

// takeCensus also spares the next Standings most of its reads. A follower's figures are 0, so that members can be summed.
func (b *Broker) takeCensus() error {
	f := figures{takenAt: b.nowMillis()}
	defer b.census.Store(&f)
	if !b.leading() {
		return nil
	}
	for _, t := range b.store.CountTopics(func(string) bool { return true }) {
		if f.topics, f.messages = f.topics+1, f.messages+t.Messages; t.Spec.DeadLetters {
			f.deadLetters += t.Messages
		}
	}
	standings, err := b.store.Standings(store.Survey{})
	for i := range standings {
		f.Add(standings[i].Arrears)
	}
	return err
}

func (b *Broker) figures() figures {
	if f := b.census.Load(); f != nil {
		return *f
	}
	return figures{}
}

func (b *Broker) lagSeconds() int64 {
	if f := b.figures(); f.WaitingSince > 0 {
		return max(f.takenAt-f.WaitingSince, 0) / 1000
	}
	return 0
}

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
