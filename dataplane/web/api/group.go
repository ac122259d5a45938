package api

import "time"

// GroupName names a consumer group.
type GroupName struct {
	Group string `json:"group"`
}

// Backlog is what a group has yet to finish with.
type Backlog struct {
	// Lag counts the messages, with those that its filter will pass over.
	Lag int64 `json:"lag"`
	// LagSeconds is the age of the oldest of them.
	LagSeconds float64 `json:"lagSeconds"`
	// Leased counts those of them that have been handed out by lease.
	Leased int64 `json:"leased"`
}

// Group is a consumer group, summed over its topics and the cluster.
type Group struct {
	Name   string `json:"name"`
	Paused bool   `json:"paused"`
	// Topics leaves out those that hold its retries.
	Topics int `json:"topics"`
	// Clients counts its RocketMQ and QMQ consumers.
	Clients int `json:"clients"`
	Backlog
	// DeliverRate is messages a second, over about the last minute.
	DeliverRate float64 `json:"deliverRate"`
	DeadLetters int64   `json:"deadLetters"`
}

// GroupDetail is one consumer group in full.
type GroupDetail struct {
	Group
	Subscriptions []Subscription `json:"subscriptions"`
	// Members is empty unless the caller may administer the group.
	Members []Client `json:"members"`
	Reach
}

// Subscription is a group's standing with one topic.
type Subscription struct {
	Topic string `json:"topic"`
	Group string `json:"group"`
	// Filter is the tags or the condition that it last subscribed with.
	Filter string `json:"filter,omitempty"`
	// Mode is "offset", "lease" or "broadcast".
	Mode   string `json:"mode"`
	Paused bool   `json:"paused"`
	// SeenAt is about when the group last consumed or subscribed.
	SeenAt time.Time `json:"seenAt"`
	Backlog
	DeliverRate float64 `json:"deliverRate"`
	// Queues are left out of a topic's answer, and of a group's that would have over 10,000.
	Queues []QueueProgress `json:"queues,omitempty"`
}

// QueueProgress is how far a group has got in one queue.
type QueueProgress struct {
	Broker string `json:"broker"`
	Queue  int    `json:"queue"`
	// Offset is the first that the group has yet to finish with.
	Offset     int64 `json:"offset"`
	NextOffset int64 `json:"nextOffset"`
	Backlog
}

// DeleteGroup drops a group's settings and its hold on messages. Its dead letters stay.
type DeleteGroup struct {
	Group string `json:"group"`
	// KeepOffsets lets it go on where it was, if it comes back within 30 days.
	KeepOffsets bool `json:"keepOffsets,omitempty"`
}

// Reset moves a group. It takes one of To and Offset.
type Reset struct {
	Group string `json:"group,omitempty"`
	// Topic is by default every topic of the group; for "latest" those of its retries too.
	Topic string `json:"topic,omitempty"`
	// To is "earliest", "latest", which skips all that waits, or a time in RFC 3339.
	To string `json:"to,omitempty"`
	// Offset needs Topic and Queue, and in a cluster of several groups Broker.
	Offset *int64 `json:"offset,omitempty"`
	// Broker and Queue keep the reset to one broker group, and to one queue.
	Broker string `json:"broker,omitempty"`
	Queue  *int   `json:"queue,omitempty"`
	// Preview changes nothing.
	Preview bool `json:"preview,omitempty"`
}

// ResetPlan is what a reset has done, or would do.
type ResetPlan struct {
	Preview bool `json:"preview"`
	// Skipped counts the messages that the group will not get, and Repeated those that it will get again.
	Skipped  int64  `json:"skipped"`
	Repeated int64  `json:"repeated"`
	Moves    []Move `json:"moves"`
	Reach
}

// Move is a reset's part in one queue.
type Move struct {
	Broker string `json:"broker"`
	Topic  string `json:"topic"`
	Queue  int    `json:"queue"`
	// Member is set for a broadcast consumer, which has offsets of its own.
	Member    string `json:"member,omitempty"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	LagBefore int64  `json:"lagBefore"`
	LagAfter  int64  `json:"lagAfter"`
}

// DeadLetterQueue counts what a group has given up on.
type DeadLetterQueue struct {
	Group string `json:"group"`
	// Subject is set for a QMQ group, which keeps its dead letters by subject.
	Subject  string    `json:"subject,omitempty"`
	Messages int64     `json:"messages"`
	Oldest   time.Time `json:"oldest"`
}

// DeadLettersQuery asks for a group's dead letters, oldest first. Its search looks at ids, keys, tags, topics and bodies.
type DeadLettersQuery struct {
	ListQuery
	Group string `json:"group"`
	// Subject keeps only those of one of a QMQ group's subjects.
	Subject string `json:"subject,omitempty"`
}

// DeadLetterChoice names some of a group's dead letters. It takes one of Refs and All.
type DeadLetterChoice struct {
	Group string `json:"group,omitempty"`
	// Subject keeps only those of one of a QMQ group's subjects.
	Subject string `json:"subject,omitempty"`
	// Refs are 1,000 at most. Any that have gone already are passed over.
	Refs []string `json:"refs,omitempty"`
	// All takes every one that is there now.
	All bool `json:"all,omitempty"`
}
