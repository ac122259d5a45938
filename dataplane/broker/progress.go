package broker

import (
	"cmp"
	"errors"
	"slices"

	"github.com/millrace/millrace/dataplane/broker/store"
)

// QueueStatus describes one queue. Times here are in Unix milliseconds, and 0 where there is no such message.
type QueueStatus struct {
	store.QueueName
	store.Bounds
	LastStoredAt int64
}

// Queues describes a topic's queues. It reads the disk.
func (b *Broker) Queues(topic string) ([]QueueStatus, error) {
	spec, exists := b.store.Topic(topic)
	if !exists {
		return nil, store.ErrNoTopic
	}
	queues := make([]QueueStatus, spec.Queues)
	for i := range queues {
		q := &queues[i]
		q.QueueName = store.QueueName{Topic: topic, Queue: i}
		var err error
		if q.Bounds, err = b.store.Bounds(q.QueueName); err == nil {
			q.LastStoredAt, err = b.store.StoredAt(q.QueueName, q.Next-1)
		}
		if err != nil {
			return nil, b.seat.Suspect(err)
		}
	}
	return queues, nil
}

// Progress is how far a group has got in one queue.
type Progress struct {
	store.QueueName
	store.Bounds
	// Offset is the first that the group has yet to finish with.
	Offset store.Offset
	// Lag counts the messages that it has yet to finish with, and Leased those of them that consumers hold.
	Lag, Leased int64
	// WaitingSince is when the message at Offset was stored, and DoneStoredAt when the one before it was.
	WaitingSince, DoneStoredAt int64
}

// Progress covers the queues of the named topics, or else of all, that the group subscribes to. It reads the disk.
func (b *Broker) Progress(group string, topics ...string) (all []Progress, err error) {
	if len(topics) == 0 {
		topics = slices.Sorted(slices.Values(b.TopicsOf(group)))
	}
	for _, topic := range topics {
		spec, _ := b.store.Topic(topic)
		for i := range spec.Queues {
			switch p, err := b.progress(group, store.QueueName{Topic: topic, Queue: i}); {
			case err == nil:
				all = append(all, p)
			case !errors.Is(err, store.ErrNoGroup) && !errors.Is(err, store.ErrNoTopic):
				return nil, b.seat.Suspect(err)
			}
		}
	}
	return all, nil
}

func (b *Broker) progress(group string, queue store.QueueName) (p Progress, err error) {
	sub, subscribed := b.store.Subscription(group, queue)
	if !subscribed || sub.Retired {
		return p, store.ErrNoGroup
	}
	cursor, _, err := b.store.Resume(group, queue)
	if err != nil {
		return p, err
	}
	if p.Bounds, err = b.store.Bounds(queue); err != nil {
		return p, err
	}
	p.QueueName, p.Offset = queue, b.store.Ahead(queue, max(cursor.Offset, p.Min))
	p.Leased = int64(sub.Leases.Unacked)
	p.Lag = b.store.Count(queue, max(sub.Leases.Next, p.Offset)) + p.Leased
	if p.WaitingSince, err = b.store.StoredAt(queue, p.Offset); err == nil {
		p.DoneStoredAt, err = b.store.StoredAt(queue, p.Offset-1)
	}
	return p, err
}

// LiveConsumers names, in order, a group's named consumers that have been heard from lately, on any topic.
func (b *Broker) LiveConsumers(group string) (names []string) {
	for _, topic := range b.TopicsOf(group) {
		for _, c := range b.Consumers(topic, group) {
			if b.nowMillis()-c.HeardAt < b.opts.ConsumerTimeout.Milliseconds() {
				names = append(names, c.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Target says where a reset takes a group.
type Target struct {
	// Queues are all of the topic's, if none is named.
	Queues []int
	// Offset is where to go if it is set, and otherwise to the first message stored at or after
	// Millis, or to the end if there is none.
	Offset *store.Offset
	Millis int64
	// OnlyBack skips no message.
	OnlyBack bool
}

// PlanReset works out a reset, and changes nothing. It reads the disk.
func (b *Broker) PlanReset(group, topic string, target Target) (store.Reset, error) {
	if err := b.confirmLead(); err != nil {
		return store.Reset{}, err
	}
	return b.DraftReset(group, topic, target)
}

// DraftReset is PlanReset for a caller that has called ConfirmLead.
func (b *Broker) DraftReset(group, topic string, target Target) (store.Reset, error) {
	plan := store.Reset{Topic: topic, Group: group}
	spec, exists := b.store.Topic(topic)
	if !exists {
		return plan, store.ErrNoTopic
	}
	if _, subscribed := b.store.Subscription(group, store.QueueName{Topic: topic}); !subscribed && !slices.Contains(b.store.Groups(), group) {
		return plan, store.ErrNoGroup
	}
	if len(target.Queues) == 0 {
		for i := range spec.Queues {
			target.Queues = append(target.Queues, i)
		}
	}
	for _, i := range target.Queues {
		offset, err := b.aim(group, store.QueueName{Topic: topic, Queue: i}, target)
		if err != nil {
			return plan, b.seat.Suspect(err)
		}
		plan.To = append(plan.To, store.QueueOffset{Queue: i, Offset: offset})
	}
	return plan, nil
}

func (b *Broker) aim(group string, queue store.QueueName, target Target) (store.Offset, error) {
	offset, err := b.store.OffsetAt(queue, target.Millis)
	bounds, boundsErr := b.store.Bounds(queue)
	cursor, known, resumeErr := b.store.Resume(group, queue)
	if target.Offset != nil {
		offset = *target.Offset
	}
	if target.OnlyBack && known {
		offset = min(offset, cursor.Offset)
	}
	return min(max(offset, bounds.Min), bounds.Next), cmp.Or(err, boundsErr, resumeErr)
}

// Reset carries out a plan. The group's consumers may be running: each is sent to the new
// offset at its next pull, and until it asks for that offset its commits are ignored.
func (b *Broker) Reset(plans ...store.Reset) error {
	records := make([]store.Record, len(plans))
	for i, plan := range plans {
		records[i] = plan
	}
	return b.write(records...)
}

// divert answers or holds a pull that an administrator's change concerns, and reports whether it did.
func (j *pulling) divert(page *store.Page) bool {
	a := j.actors
	cursor, err := a.store.AdmitPull(j.Group, j.From, j.cohort)
	switch {
	case err != nil:
	case !cursor.Reset || j.Broadcast:
		return false
	case j.Offset == cursor.Offset:
		// The next pull will be further on, and must find the reset gone.
		taken := store.ResetTaken{Group: j.Group, Queue: j.From, Offset: j.Offset, Cohort: j.cohort}
		if err = a.intake.add(taken, waiter{confirmer: j}, maxPendingBytes); err == nil {
			a.Flush()
			return true
		}
	default:
		page.Messages, page.Next, page.Reset = page.Messages[:0], cursor.Offset, true
		page.Bounds, err = a.store.Bounds(j.From)
	}
	j.answer(page, err)
	return true
}
