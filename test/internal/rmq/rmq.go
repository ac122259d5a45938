// Package rmq puts RocketMQ's official clients behind one interface, so that a
// scenario is written once. It holds the Go client; interop/java holds Java's.
package rmq

import "time"

// SendTimeout replaces the clients' 3 s, which a busy test machine can exceed.
const SendTimeout = 15 * time.Second

// Client makes producers and consumers. Each has connections and a client id of
// its own, as if it ran in a separate process.
type Client interface {
	Producer(ProducerOptions) (Producer, error)
	// TransactionProducer makes each of its sends a transaction.
	TransactionProducer(ProducerOptions, Decider) (Sender, error)
	Consumer(ConsumerOptions, Listener) (Consumer, error)
}

// Producer is a Sender that can also make requests.
type Producer interface {
	Sender
	// Request sends a message, and returns the reply.
	Request(Message) (Message, error)
}

// Sender sends messages. It is safe for concurrent use.
type Sender interface {
	// Send sends one message, or several as a batch, and waits for the outcome,
	// which in OneWay mode is an empty receipt. Any status but SEND_OK is an error.
	Send(mode Mode, messages ...Message) (Receipt, error)
	Close() error
}

// Consumer is a running consumer.
type Consumer interface {
	Close() error
}

// Listener handles a delivery, on any goroutine. Returning false asks for the
// message again later.
type Listener func(Delivery) (consumed bool)

// Mode chooses among a client's send calls.
type Mode string

// The send modes.
const (
	Sync   Mode = "sync"
	Async  Mode = "async"
	OneWay Mode = "oneway"
)

// Start says where a group without committed offsets begins.
type Start string

// The starting points. The zero value means FromFirst.
const (
	FromFirst     Start = "CONSUME_FROM_FIRST_OFFSET"
	FromLast      Start = "CONSUME_FROM_LAST_OFFSET"
	FromTimestamp Start = "CONSUME_FROM_TIMESTAMP"
)

// Security is a client's ACL credentials, if it has any, and whether it uses TLS.
type Security struct {
	Key    string `json:"key,omitempty"`
	Secret string `json:"secret,omitempty"`
	Token  string `json:"token,omitempty"`
	// TLS, in the Go client, holds from then on for the whole process.
	TLS bool `json:"tls"`
}

// ProducerOptions configure a producer.
type ProducerOptions struct {
	// NameServer is ip:port. The Go client takes a DNS name only as http://name:port.
	NameServer string   `json:"nameServer"`
	Security   Security `json:"security"`
	// Group is "producers" if it is empty.
	Group     string `json:"group,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Trace has the client record each send in the trace topic.
	Trace bool `json:"trace"`
	// VIP uses the broker's VIP port. The Go client has no such channel.
	VIP bool `json:"vip"`
	// OwnTimeout keeps the client's 3 s for a send, in place of SendTimeout.
	OwnTimeout bool `json:"ownTimeout"`
}

// ConsumerOptions configure a consumer.
type ConsumerOptions struct {
	NameServer string   `json:"nameServer"`
	Security   Security `json:"security"`
	Group      string   `json:"group"`
	Topic      string   `json:"topic"`
	Namespace  string   `json:"namespace,omitempty"`
	Trace      bool     `json:"trace"`
	// Ordered consumes each queue in order, under its lock.
	Ordered bool `json:"ordered"`
	// BrokerBalances has the broker assign queues, or tell the consumer to pop. BatchAcks then acks
	// all that was popped, by the batch call. Only Java 5.x has them.
	BrokerBalances bool `json:"brokerBalances"`
	BatchAcks      bool `json:"batchAcks"`
	// SQL is a condition, in place of Tags.
	SQL string `json:"sql,omitempty"`
	// Tags is an expression such as "a || b". Empty matches everything.
	Tags      string `json:"tags,omitempty"`
	Broadcast bool   `json:"broadcast"`
	From      Start  `json:"from,omitempty"`
	// Timestamp goes with FromTimestamp. Clients keep whole seconds of it.
	Timestamp time.Time `json:"timestamp,omitzero"`
	// RetryLevel is the delay level that a failing listener asks for. Zero lets
	// the broker choose.
	RetryLevel int `json:"retryLevel"`
	// MaxRetries is how often a message is retried before it is a dead letter.
	// Zero keeps the default.
	MaxRetries int `json:"maxRetries"`
	// LitePull polls, with Java's lite pull consumer or Go's pull consumer, instead of a push consumer,
	// and ignores the listener's answer.
	LitePull bool `json:"litePull"`
	// Assign has a Java lite pull consumer take every queue by itself, and seek to Timestamp.
	Assign bool `json:"assign"`
}

// Message is what an application sends.
type Message struct {
	Topic string   `json:"topic"`
	Tag   string   `json:"tag,omitempty"`
	Keys  []string `json:"keys,omitempty"`
	Flag  int32    `json:"flag"`
	// Properties may hold system properties such as DELAY. Those of a delivery
	// include whatever the clients and the broker added.
	Properties map[string]string `json:"properties,omitempty"`
	Body       []byte            `json:"body"`
}

// Receipt confirms a send. For a batch it describes the first message.
type Receipt struct {
	// ID is the id that the producer made.
	ID string `json:"id"`
	// OffsetID is the id that the broker made. A batch's are joined by commas.
	OffsetID string `json:"offsetId"`
	Broker   string `json:"broker"`
	Queue    int    `json:"queue"`
	Offset   int64  `json:"offset"`
	// RecallHandle comes with a timed message, and only Java 5.x passes it on.
	RecallHandle string `json:"recallHandle"`
}

// Delivery is a message as a consumer sees it.
type Delivery struct {
	Message      Message `json:"message"`
	Receipt      Receipt `json:"receipt"`
	Retries      int     `json:"retries"`
	BornMillis   int64   `json:"bornMillis"`
	StoredMillis int64   `json:"storedMillis"`
	// BornHost is the IP address from which the broker saw the message come.
	BornHost string `json:"bornHost"`
}
