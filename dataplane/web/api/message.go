package api

import "time"

// MessagesQuery finds messages, newest first. With ID or Key it uses the index, and otherwise
// goes through Topic by time. Its search looks at ids, keys, tags and bodies.
type MessagesQuery struct {
	ListQuery
	// Topic may be left out with ID or Key.
	Topic string `json:"topic,omitempty"`
	// ID is a message's id, its ref, or RocketMQ's offset id.
	ID string `json:"id,omitempty"`
	// Key is one of its keys, or anything that ID takes.
	Key string `json:"key,omitempty"`
	// From and To bound the time of storing. To is exclusive.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// DelaysQuery asks for the messages that are not due yet, soonest first. Its search looks at ids, keys, tags, topics and bodies.
type DelaysQuery struct {
	ListQuery
	Topic string `json:"topic,omitempty"`
	// From leaves out those that are due before it.
	From time.Time `json:"from,omitzero"`
}

// MessageRef names one stored message.
type MessageRef struct {
	Ref string `json:"ref"`
}

// Message is a message without its body.
type Message struct {
	// Ref names this copy of it in the cluster. A delayed message has none until it is due.
	Ref string `json:"ref,omitempty"`
	// ID is the producer's name for it, which its retries and dead letters share.
	ID    string `json:"id"`
	Topic string `json:"topic"`
	// Origin is where a retry or a dead letter was first sent.
	Origin string   `json:"origin,omitempty"`
	Broker string   `json:"broker"`
	Queue  int      `json:"queue"`
	Offset int64    `json:"offset"`
	Tags   []string `json:"tags,omitempty"`
	Keys   []string `json:"keys,omitempty"`
	// StoredAt is when it joined its queue. A delayed message has DueAt instead.
	StoredAt time.Time `json:"storedAt,omitzero"`
	DueAt    time.Time `json:"dueAt,omitzero"`
	// Failures counts the deliveries that failed before this one.
	Failures int `json:"failures"`
	// Bytes is the size of its body as it is stored.
	Bytes int `json:"bytes"`
	// Preview is the start of a body that is text, and not compressed.
	Preview string `json:"preview,omitempty"`
}

// Content is the rest of a message. It has Body if that is UTF-8, and otherwise BodyBase64.
type Content struct {
	Body       string            `json:"body,omitempty"`
	BodyBase64 []byte            `json:"bodyBase64,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	// Compressed is set if the body could not be decompressed, and is given as it is stored.
	Compressed bool `json:"compressed,omitempty"`
	// BornAt is by the producer's clock, and BornHost its address.
	BornAt   time.Time `json:"bornAt,omitzero"`
	BornHost string    `json:"bornHost,omitempty"`
}

// MessageDetail is one message in full.
type MessageDetail struct {
	Message
	Content
	Fates []Fate `json:"fates"`
	Reach
}

// The states of a Fate.
const (
	FateWaiting  = "waiting"
	FateLeased   = "leased"
	FateRetrying = "retrying"
	FateDead     = "dead"
	FateConsumed = "consumed"
	FateFiltered = "filtered"
	FateSkipped  = "skipped"
)

// Fate is what one group has done with a message.
type Fate struct {
	Group string `json:"group"`
	// Member is set for a broadcast consumer.
	Member string `json:"member,omitempty"`
	// State is "waiting", "leased", "retrying", "dead", "filtered", "skipped" if the group has consumed
	// nothing of the queue and begins after it, or "consumed", which is also what a reset past it leaves.
	State string `json:"state"`
	// Consumer is the QMQ consumer that holds it.
	Consumer string `json:"consumer,omitempty"`
	// Until is when its lease ends, or its retry is due.
	Until    time.Time `json:"until,omitzero"`
	Failures int       `json:"failures"`
	// Ref names its dead letter or its last retry.
	Ref string `json:"ref,omitempty"`
}

// Send is one message for a topic, which is made if need be.
type Send struct {
	Topic string   `json:"topic"`
	Tag   string   `json:"tag,omitempty"`
	Keys  []string `json:"key,omitempty"`
	// Properties are each NAME=VALUE.
	Properties []string `json:"property,omitempty"`
	// Delay holds it back, for up to two years.
	Delay Duration `json:"delay,omitempty"`
	Body  []byte   `json:"-"`
}

// Pull takes messages by lease. Each comes again unless it is acknowledged in time.
type Pull struct {
	Topic string `json:"topic,omitempty"`
	Group string `json:"group"`
	// Max is 1 by default, and 1,000 at most.
	Max int `json:"max,omitempty"`
	// Wait is how long to wait for a message, 25s at most.
	Wait Duration `json:"wait,omitempty"`
	// Hold is the time to acknowledge in: 30s by default, and 24h at most.
	Hold Duration `json:"hold,omitempty"`
	// Start is where a new group begins: "earliest", which is the default, or "latest".
	Start string `json:"start,omitempty"`
	// Filter is tags with || between them.
	Filter string `json:"filter,omitempty"`
}

// Pulled answers a Pull.
type Pulled struct {
	Messages []Delivery `json:"messages"`
	Reach
}

// Delivery is a message on lease.
type Delivery struct {
	// Receipt is what acknowledges it.
	Receipt string `json:"receipt"`
	Message
	Content
}

// Ack finishes with messages that were pulled.
type Ack struct {
	Topic    string   `json:"topic,omitempty"`
	Group    string   `json:"group"`
	Receipts []string `json:"receipts"`
}

// Extend sets leases to end Hold from now: to have longer, or to try again after a back-off.
type Extend struct {
	Ack
	// Hold is 24h at most. With 0s the messages go back untried, which is no failure.
	Hold Duration `json:"hold"`
}
