package wire

import (
	"cmp"
	"strings"
)

// The kinds of filter expression.
const (
	ExpressionTag = "TAG"
	ExpressionSQL = "SQL92"
)

// Heartbeat is the body of a HeartBeat request.
type Heartbeat struct {
	ClientID  string         `json:"clientID"`
	Producers []ProducerData `json:"producerDataSet,omitempty"`
	Consumers []ConsumerData `json:"consumerDataSet,omitempty"`
}

// ProducerData names a producer group that the client sends for.
type ProducerData struct {
	Group string `json:"groupName"`
}

// ConsumerData describes the client's part in one consumer group.
type ConsumerData struct {
	Group string `json:"groupName"`
	// ConsumeType is CONSUME_PASSIVELY (push), CONSUME_ACTIVELY (pull) or CONSUME_POP.
	ConsumeType string `json:"consumeType"`
	// MessageModel is CLUSTERING or BROADCASTING.
	MessageModel string `json:"messageModel"`
	// ConsumeFromWhere is a start rule, such as CONSUME_FROM_FIRST_OFFSET.
	ConsumeFromWhere string         `json:"consumeFromWhere"`
	Subscriptions    []Subscription `json:"subscriptionDataSet"`
}

// Broadcasts reports whether each member reads everything, and keeps its own offsets.
func (c *ConsumerData) Broadcasts() bool { return strings.EqualFold(c.MessageModel, "BROADCASTING") }

// Subscription is a consumer's filter on one topic. The tagsSet and codeSet that
// clients derive from the expression are left out: Go and Java disagree on the
// codes, and on their JSON type.
type Subscription struct {
	Topic          string `json:"topic"`
	Expression     string `json:"subString"`
	ExpressionType string `json:"expressionType"`
	// Version is in milliseconds from Java and nanoseconds from Go, so it orders
	// only the subscriptions of one client.
	Version int64 `json:"subVersion"`
}

// Encode returns the heartbeat's JSON.
func (h Heartbeat) Encode() []byte { return marshal(h) }

// DecodeHeartbeat reads a heartbeat. An expression type that Go left empty becomes
// ExpressionTag.
func DecodeHeartbeat(body []byte) (Heartbeat, error) {
	h, err := unmarshal[Heartbeat](body, "heartbeat")
	for _, consumer := range h.Consumers {
		for i := range consumer.Subscriptions {
			s := &consumer.Subscriptions[i]
			s.ExpressionType = cmp.Or(s.ExpressionType, ExpressionTag)
		}
	}
	return h, err
}

// EncodeConsumerIDs returns the answer to GetConsumerListByGroup.
func EncodeConsumerIDs(ids []string) []byte {
	return marshal(ConsumerIDs{append([]string{}, ids...)}) // never null
}
