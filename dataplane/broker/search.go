package broker

import "github.com/millrace/millrace/dataplane/broker/store"

// Limits on one search. One that asks for more gets this much.
const (
	MaxFoundMessages = 64
	MaxFoundBytes    = 4 << 20
)

// Search returns the newest messages of a topic that have an id or a key, newest first. It reads the disk.
func (b *Broker) Search(search store.Search) ([]store.Found, error) {
	search.MaxMessages = min(max(search.MaxMessages, 1), MaxFoundMessages)
	search.MaxBytes = min(search.MaxBytes, MaxFoundBytes)
	found, err := b.store.Search(search)
	return found, b.seat.Suspect(err)
}

// EarliestStoredAt returns when a queue's oldest message was stored, in Unix milliseconds, or 0 if it has none. It reads the disk.
func (b *Broker) EarliestStoredAt(queue store.QueueName) (int64, error) {
	bounds, err := b.store.Bounds(queue)
	if err != nil {
		return 0, err
	}
	millis, err := b.store.StoredAt(queue, bounds.Min)
	return millis, b.seat.Suspect(err)
}
