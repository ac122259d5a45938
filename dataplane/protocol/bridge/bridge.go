// Package bridge lets each family of clients consume the other's messages. A message is stored as
// it was sent, and converted as it is delivered. No conversion fails, since a consumer could
// never get past a message whose conversion did. docs/qmq.md states the mapping.
package bridge

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"

	"github.com/millrace/millrace/dataplane/broker/store"
	qmq "github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	rmq "github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// The keys under which a QMQ message has a body.
const (
	keyBody   = "body"
	keyBase64 = "bodyBase64"
	// keyCompression names the codec of a body that could not be inflated.
	keyCompression = "bodyCompression"
)

// partKey is where QMQ's clients look for a piece of a long value.
func partKey(key string, index int) string { return key + partInfix + strconv.Itoa(index) }

const partInfix = "#part"

// AppendID appends the id that applications see. A message that came without one gets
// one from its time and position.
func AppendID(dst []byte, m *store.Stored) []byte {
	if len(m.ID) > 0 {
		return append(dst, m.ID...)
	}
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], uint64(m.StoredAt))
	binary.BigEndian.PutUint64(raw[8:], uint64(m.Position))
	return hex.AppendEncode(dst, raw[:])
}

// Directive reports whether RocketMQ's brokers or clients act on a property. Those never cross.
func Directive(name string) bool {
	switch name {
	case rmq.PropertyUniqueKey, rmq.PropertyTags, rmq.PropertyWait, rmq.PropertyCluster, rmq.PropertyRegion, rmq.PropertyDelayLevel,
		rmq.PropertyDelaySeconds, rmq.PropertyDelayMillis, rmq.PropertyDeliverMillis, rmq.PropertyRetryTopic,
		rmq.PropertyOriginMessageID, rmq.PropertyRealTopic, rmq.PropertyRealQueueID, rmq.PropertyTransaction,
		rmq.PropertyProducerGroup, rmq.PropertyPopReceipt, "1ST_POP_TIME", "MIN_OFFSET", "MAX_OFFSET",
		"RECONSUME_TIME", "MAX_RECONSUME_TIMES", "CONSUME_START_TIME", "INNER_MULTI_DISPATCH", "INNER_MULTI_QUEUE_OFFSET":
		return true
	}
	return false
}

// bookkeeping reports whether QMQ's clients write a key for one delivery alone, or the broker does.
func bookkeeping(key []byte) bool {
	switch string(key) {
	case qmq.KeyCreateTime, qmq.KeyTimes, qmq.KeyGroup, qmq.KeyPullOffset, qmq.KeyCorruptData:
		return true
	}
	return false
}
