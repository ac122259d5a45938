package api

import "time"

// TopicsQuery asks for topics.
type TopicsQuery struct {
	ListQuery
	// Internal adds the topics that hold retries and dead letters.
	Internal bool `json:"internal,omitempty"`
}

// TopicName names a topic.
type TopicName struct {
	Topic string `json:"topic"`
}

// Topic is a topic, summed over the cluster.
type Topic struct {
	Name string `json:"name"`
	// Queues is how many each broker group has.
	Queues int `json:"queues"`
	// Messages is how many are stored now.
	Messages int64 `json:"messages"`
	Rates
	// Groups counts the consumer groups, and Lag is that of the one furthest behind on each broker group.
	Groups int   `json:"groups"`
	Lag    int64 `json:"lag"`
	// NoSend and NoConsume are set while it is closed to producers, or to consumers.
	NoSend    bool `json:"noSend,omitempty"`
	NoConsume bool `json:"noConsume,omitempty"`
}

// TopicDetail is one topic in full.
type TopicDetail struct {
	Topic
	// WriteQueues is how many of the queues producers are offered.
	WriteQueues int `json:"writeQueues"`
	// RetryLimit, unless 0, is the most retries that any group makes of its messages.
	RetryLimit int `json:"retryLimit"`
	// Pin names the only broker groups that take its sends. With none, all do.
	Pin           []string       `json:"pin,omitempty"`
	QueueStates   []Queue        `json:"queueStates"`
	Subscriptions []Subscription `json:"subscriptions"`
	Reach
}

// Queue is one of a topic's queues on one broker group.
type Queue struct {
	Broker string `json:"broker"`
	Queue  int    `json:"queue"`
	// MinOffset is the first that it holds, and NextOffset the one that its next message gets.
	MinOffset    int64     `json:"minOffset"`
	NextOffset   int64     `json:"nextOffset"`
	Messages     int64     `json:"messages"`
	LastStoredAt time.Time `json:"lastStoredAt,omitzero"`
}

// PutTopic makes a topic or changes it. What it leaves out stays as it is, so it may be repeated.
type PutTopic struct {
	Topic string `json:"topic,omitempty"`
	// Queues is 4 for a new topic by default. With fewer than before, the others take no more sends and are still consumed.
	Queues *int `json:"queues,omitempty"`
	// RetryLimit is the most retries that any group makes of its messages, and 0 for no limit but the group's own.
	RetryLimit *int `json:"retryLimit,omitempty"`
	// Pin names the only broker groups that take its sends. An empty list lifts the pin.
	Pin       *[]string `json:"pin,omitempty"`
	NoSend    *bool     `json:"noSend,omitempty"`
	NoConsume *bool     `json:"noConsume,omitempty"`
}
