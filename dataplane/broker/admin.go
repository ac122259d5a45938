package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
)

// Limits on what an administrator sets.
const (
	MaxQueues = 1024
	// MaxExtraBytes bounds a note, and the Extra of a topic's or a group's settings.
	MaxExtraBytes = 4096
)

// ErrBadSetting marks a change that breaks a limit.
var ErrBadSetting = errors.New("the setting is not allowed")

func checkExtra(extra string) error {
	if len(extra) > MaxExtraBytes {
		return fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrBadSetting, len(extra), MaxExtraBytes)
	}
	return nil
}

// CheckTopic refuses a topic that breaks a limit. Names are the protocols' matter.
func CheckTopic(t store.PutTopic) error {
	if t.Spec.Queues < 1 || t.Spec.Queues > MaxQueues || t.Settings.WriteQueues < 0 || t.Settings.WriteQueues > t.Spec.Queues {
		return fmt.Errorf("%w: topic %s must have 1 to %d queues", ErrBadSetting, t.Name, MaxQueues)
	}
	return checkExtra(t.Settings.Extra)
}

// PutTopics makes or changes topics throughout the cluster. Like every change below, it
// returns when that is durable in this broker group.
func (b *Broker) PutTopics(topics ...store.PutTopic) error {
	var records []store.Record
	for _, t := range topics {
		if err := CheckTopic(t); err != nil {
			return err
		}
		if !t.OnlyNew || !b.store.KnowsTopic(t.Name) {
			before, _ := b.store.TopicInfo(t.Name)
			t.Settings.MaxFailures = before.Settings.MaxFailures
			records = append(records, t)
		}
	}
	return b.write(records...)
}

// EditTopic is PutTopics that also sets MaxFailures, which that leaves alone.
func (b *Broker) EditTopic(t store.PutTopic) error {
	if err := CheckTopic(t); err != nil {
		return err
	}
	return b.write(t)
}

// RetryLimit returns a group's limit on retries, or the topic's if that is lower.
func (b *Broker) RetryLimit(topic string, limit int32) int32 {
	if t, _ := b.store.TopicInfo(topic); t.Settings.MaxFailures > 0 {
		return min(limit, t.Settings.MaxFailures)
	}
	return limit
}

// DeleteTopic deletes a topic with its messages, delayed ones too, and its subscriptions.
// One that does not exist is no error.
func (b *Broker) DeleteTopic(name string) error { return b.write(store.DeleteTopic{Name: name}) }

// TopicInfo describes a topic, if it exists.
func (b *Broker) TopicInfo(name string) (store.TopicInfo, bool) { return b.store.TopicInfo(name) }

// Topics describes every topic, in order of name.
func (b *Broker) Topics() []store.TopicInfo {
	topics := b.store.Topics()
	slices.SortFunc(topics, func(a, b store.TopicInfo) int { return strings.Compare(a.Name, b.Name) })
	return topics
}

// TopicEdits rises whenever the result of Topics changes.
func (b *Broker) TopicEdits() uint64 { return b.store.TopicEdits() }

// PutGroups gives consumer groups their settings.
func (b *Broker) PutGroups(groups ...store.PutGroup) error {
	records := make([]store.Record, len(groups))
	for i, g := range groups {
		if err := checkExtra(g.Settings.Extra); err != nil {
			return err
		}
		g.Settings.Leased = b.GroupSettings(g.Name).Leased
		records[i] = g
	}
	return b.write(records...)
}

// SetLeasing decides whether a group is told to consume a topic by lease. PutGroups leaves that alone.
func (b *Broker) SetLeasing(group, topic string, leases bool) error {
	settings := b.GroupSettings(group)
	topics := slices.DeleteFunc(strings.Fields(settings.Leased), func(t string) bool { return t == topic })
	if leases {
		topics = append(topics, topic)
	}
	settings.Leased = strings.Join(topics, " ")
	if err := checkExtra(settings.Leased); err != nil {
		return err
	}
	return b.write(store.PutGroup{Name: group, Settings: settings})
}

// DeleteGroup drops a group's settings and its hold on messages, and with purge its offsets.
// A group that still has consumers is back at their next heartbeat.
func (b *Broker) DeleteGroup(name string, purge bool) error {
	return b.write(store.DeleteGroup{Name: name, Purge: purge, Retention: b.opts.Retention})
}

// GroupSettings returns a group's settings, whose Version is 0 if it has been given none.
func (b *Broker) GroupSettings(group string) catalogue.ConsumerSettings {
	return b.store.GroupSettings(group)
}

// Groups names, in order, the consumer groups that have settings or a subscription.
func (b *Broker) Groups() []string { return slices.Sorted(slices.Values(b.store.Groups())) }

// GroupsOf names, in order, the groups that subscribe to a topic.
func (b *Broker) GroupsOf(topic string) []string {
	return slices.Sorted(slices.Values(b.store.GroupsOf(topic)))
}

// PutNote keeps a value for a protocol's own tools, in this broker group alone. An empty one deletes the key.
func (b *Broker) PutNote(key, value string) error {
	if err := checkExtra(key + value); err != nil {
		return err
	}
	return b.write(store.Note{Key: key, Value: value})
}

// Note returns what PutNote has kept.
func (b *Broker) Note(key string) string { return b.store.Note(key) }

// Vitals are the figures of the whole broker.
type Vitals struct {
	UsedBytes, FreeBytes, PendingBytes int64
	// OldestStoredAt, in Unix milliseconds, may be a minute behind. It is 0 if there is no message.
	OldestStoredAt int64
	NextPosition   store.Position
	// Stored and Delivered count from LeadingSince.
	LeadingSince      time.Time
	Stored, Delivered Count
}

// Vitals takes time in proportion to the number of queues.
func (b *Broker) Vitals() Vitals {
	t := b.traffic.Load()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.catchUp(b.store)
	return Vitals{
		UsedBytes: b.room.used.Load(), FreeBytes: b.room.free.Load(), PendingBytes: b.intake.pending(),
		OldestStoredAt: b.oldestStoredAt.Load(), NextPosition: b.store.NextPosition(),
		LeadingSince: t.began, Stored: t.find(Flow{}).count(), Delivered: t.find(Flow{Kind: Delivered}).count(),
	}
}

// sweepTimers deletes the delayed messages of deleted topics.
func (b *Broker) sweepTimers() error {
	if !b.leading() {
		return nil
	}
	return b.store.SweepTimers(b.write)
}
