package broker

import (
	"errors"
	"fmt"

	"github.com/millrace/millrace/dataplane/broker/store"
)

// DeadLetters lists up to count of a topic's dead letters from an offset on, and about
// MaxPullBytes at most. An empty list is the last. It reads the disk.
func (b *Broker) DeadLetters(topic string, from store.Offset, count int) ([]store.Stored, error) {
	var page store.Page
	query := store.Query{From: store.QueueName{Topic: topic}, Offset: from, MaxMessages: min(max(count, 1), MaxPullMessages), MaxBytes: MaxPullBytes}
	err := b.store.ReadDeadLetters(query, &page)
	return page.Messages, b.seat.Suspect(err)
}

// SendAgain moves dead letters to a retry topic, with their failures forgotten. Each moves
// once, however often it is named. It returns how many did, and why the first of the others did not.
func (b *Broker) SendAgain(deadTopic, retryTopic string, offsets []store.Offset) (moved int, refusal error) {
	var page store.Page
	done := make(awaited, len(offsets))
	submitted := 0
	for _, offset := range offsets {
		err := b.store.ReadDeadLetters(store.Query{From: store.QueueName{Topic: deadTopic}, Offset: offset, MaxMessages: 1}, &page)
		if err == nil && (len(page.Messages) == 0 || page.Messages[0].Offset != offset) {
			err = fmt.Errorf("%w at offset %d", store.ErrNoDeadLetter, offset)
		}
		if err == nil {
			err = b.revive(deadTopic, retryTopic, page.Messages[0], done)
		}
		if err == nil {
			submitted++
		} else if refusal == nil {
			refusal = b.seat.Suspect(err)
		}
		if err != nil && !errors.Is(err, store.ErrNoDeadLetter) {
			break
		}
	}
	b.Flush()
	for range submitted {
		if err := <-done; err == nil {
			moved++
		} else if refusal == nil {
			refusal = err
		}
	}
	return moved, refusal
}

func (b *Broker) revive(deadTopic, retryTopic string, m store.Stored, done awaited) error {
	m.Failures = 0
	send := &store.Send{Topic: []byte(retryTopic), AnyQueue: true, Create: store.TopicSpec{Queues: 1}, Messages: []store.Message{m.Message}}
	size, err := b.check(send)
	if err == nil {
		err = b.room.admitCopy(nil, size)
	}
	if err == nil {
		err = b.intake.add(store.Revive{Topic: deadTopic, Offset: m.Offset, Send: send}, waiter{confirmer: done}, maxPendingSendBytes)
		b.Flush()
	}
	return err
}

// PurgeLetters deletes some of a topic's dead letters, and returns how many were there. It needs no room.
func (b *Broker) PurgeLetters(topic string, offsets []store.Offset) (purged int, refusal error) {
	done := make(awaited, len(offsets))
	submitted := 0
	for _, offset := range offsets {
		if refusal = b.intake.add(store.Purge{Topic: topic, Offset: offset}, waiter{confirmer: done}, maxPendingBytes); refusal != nil {
			break
		}
		submitted++
	}
	b.Flush()
	for range submitted {
		if err := <-done; err == nil {
			purged++
		} else if refusal == nil && !errors.Is(err, store.ErrNoDeadLetter) {
			refusal = err
		}
	}
	return purged, refusal
}

// PurgeAllLetters is PurgeLetters for all that are there now.
func (b *Broker) PurgeAllLetters(topic string) (int64, error) {
	bounds, count := b.store.Letters(topic)
	if count == 0 {
		return 0, nil
	}
	if err := b.write(store.Purge{Topic: topic, Offset: bounds.Next - 1, AndOlder: true}); err != nil {
		return 0, err
	}
	return count, nil
}
