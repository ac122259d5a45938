package rmq

import "time"

// More send modes, for one message.
const (
	// ByFlag sends to the queue whose number is the message's flag, modulo the number of queues.
	ByFlag Mode = "byFlag"
	// Reply answers a request. The message has the request's properties, and the reply's body.
	Reply Mode = "reply"
)

// Decision is what a producer says of its local transaction.
type Decision string

// The decisions, under Java's names.
const (
	Commit   Decision = "COMMIT_MESSAGE"
	Rollback Decision = "ROLLBACK_MESSAGE"
	Unknown  Decision = "UNKNOW"
)

// Decider is called, on any goroutine, once a message has been prepared, and then whenever the broker has asked.
type Decider func(message Message, asked bool) Decision

// Lookup names messages by one of a key, a producer's id and a broker's id.
type Lookup struct {
	Topic    string `json:"topic"`
	Key      string `json:"key,omitempty"`
	ID       string `json:"id,omitempty"`
	OffsetID string `json:"offsetId,omitempty"`
	// From and To go with Key.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Finder is a producer that can look messages up and recall them, as Java's can.
type Finder interface {
	Find(Lookup) ([]Delivery, error)
	// Recall needs a 5.x client.
	Recall(topic, handle string) error
}
