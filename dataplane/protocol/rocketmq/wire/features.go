package wire

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
)

// Request codes of lookups, transactions, replies and recalls.
const (
	QueryMessage          remoting.Code = 12
	GetEarliestStoreTime  remoting.Code = 32
	ViewMessageByID       remoting.Code = 33
	EndTransaction        remoting.Code = 37
	CheckTransactionState remoting.Code = 39
	SendReplyMessage      remoting.Code = 324
	SendReplyMessageV2    remoting.Code = 325
	PushReplyMessage      remoting.Code = 326
	RecallMessage         remoting.Code = 370
)

// IllegalOperation is the result of a recall that has come too late.
const IllegalOperation remoting.Result = 604

// Topics and properties of those features.
const (
	TraceTopic = "RMQ_SYS_TRACE_TOPIC"
	// ReplyTopicSuffix follows the cluster's name.
	ReplyTopicSuffix = "_REPLY_TOPIC"
	// AbandonedTopic takes the transactions that no check has decided.
	AbandonedTopic = "TRANS_CHECK_MAX_TIME_TOPIC"

	PropertyCheckAfterSeconds = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	PropertyChecks            = "TRANSACTION_CHECK_TIMES"
	// Without a PropertyRegion in a message, Java 5.x does not trace its consumption.
	PropertyRegion  = "MSG_REGION"
	DefaultRegion   = "DefaultRegion"
	PropertyReplyTo = "REPLY_TO_CLIENT"
)

// MessageQueue names a queue of one broker.
type MessageQueue struct {
	BrokerName string `json:"brokerName"`
	QueueID    int32  `json:"queueId"`
	Topic      string `json:"topic"`
}

// LockRequest is the body of LockBatchMQ and UnlockBatchMQ.
type LockRequest struct {
	Group    string         `json:"consumerGroup"`
	ClientID string         `json:"clientId"`
	Queues   []MessageQueue `json:"mqSet"`
}

// DecodeLockRequest reads one.
func DecodeLockRequest(body []byte) (LockRequest, error) {
	return unmarshal[LockRequest](body, "lock request")
}

// EncodeLocked returns the answer to LockBatchMQ.
func EncodeLocked(queues []MessageQueue) []byte {
	return marshal(struct {
		Queues []MessageQueue `json:"lockOKMQSet"`
	}{append([]MessageQueue{}, queues...)}) // never null
}

// DecodeClientConfig returns the subscription in the body of CheckClientConfig.
func DecodeClientConfig(body []byte) (Subscription, error) {
	config, err := unmarshal[struct {
		Subscription Subscription `json:"subscriptionData"`
	}](body, "subscription")
	config.Subscription.ExpressionType = cmp.Or(config.Subscription.ExpressionType, ExpressionTag)
	return config.Subscription, err
}

// RecallHandle names a delayed message. It is URL-safe Base64 of these, with spaces between
// them. Clients read the first five, and the locator is this broker's addition.
//
//	v1 | topic | broker name | due time | message id | locator
type RecallHandle struct {
	Topic, BrokerName string
	DueMillis         int64
	ID                string
	Locator           int64
}

// Encode returns the handle as text.
func (h RecallHandle) Encode() []byte {
	return base64.URLEncoding.AppendEncode(nil, fmt.Appendf(nil, "v1 %s %s %d %s %d", h.Topic, h.BrokerName, h.DueMillis, h.ID, h.Locator))
}

var errBadHandle = errors.New("the recall handle is not one that this broker has made")

// DecodeRecallHandle reads what Encode wrote.
func DecodeRecallHandle(text []byte) (h RecallHandle, err error) {
	raw, err := base64.URLEncoding.AppendDecode(nil, text)
	parts := strings.Split(string(raw), " ")
	if err != nil || len(parts) < 6 || parts[0] != "v1" {
		return h, errBadHandle
	}
	last := len(parts) - 1
	due, dueErr := strconv.ParseInt(parts[3], 10, 64)
	locator, err := strconv.ParseInt(parts[last], 10, 64)
	if dueErr != nil || err != nil {
		return h, errBadHandle
	}
	return RecallHandle{Topic: parts[1], BrokerName: parts[2], DueMillis: due, ID: strings.Join(parts[4:last], " "), Locator: locator}, nil
}
