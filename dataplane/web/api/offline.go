package api

// Offline answers /api/v1/qmq/offline.
type Offline struct {
	Consumers []OfflineConsumer `json:"consumers"`
}

// OfflineConsumer is a QMQ consumer that gets no messages of a topic. Without a Client, it is the whole group.
type OfflineConsumer struct {
	Topic  string `json:"topic"`
	Group  string `json:"group"`
	Client string `json:"client,omitempty"`
}
