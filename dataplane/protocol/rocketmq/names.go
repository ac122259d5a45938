package rocketmq

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// maxGroupBytes leaves room for the prefix of the group's retry topic.
const maxGroupBytes = wire.MaxTopicBytes - len(wire.RetryPrefix)

var nameBytes = func() (allowed [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%-_|" {
		allowed[c] = true
	}
	return allowed
}()

func checkName[T string | []byte](kind string, name T, maxBytes int) error {
	valid := len(name) > 0 && len(name) <= maxBytes
	for i := 0; valid && i < len(name); i++ {
		valid = nameBytes[name[i]]
	}
	if !valid {
		return remoting.Errorf(wire.InvalidParameter, "%s %.130q must be 1 to %d letters, digits or any of %% - _ |, and a QMQ name has | for each dot", kind, string(name), maxBytes)
	}
	return nil
}

func checkGroup(group string) error { return checkName("group", group, maxGroupBytes) }

// reserved reports whether RocketMQ keeps a topic for itself.
func reserved(topic []byte) bool {
	switch string(topic) {
	case wire.AutoCreateTopic, "SCHEDULE_TOPIC_XXXX", "RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_TRANS_OP_HALF_TOPIC",
		wire.AbandonedTopic, "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT":
		return true
	}
	// Dead letters never expire, so only a consumer's failures make them.
	return bytes.HasPrefix(topic, []byte(wire.DeadLetterPrefix))
}

// Reserved reports whether a topic takes no sends from any protocol's producers.
func Reserved(topic []byte) bool { return reserved(topic) }

func isRetryTopic(topic string) bool { return strings.HasPrefix(topic, wire.RetryPrefix) }

// CheckGroup refuses a name that RocketMQ's clients could not consume as.
func CheckGroup(group string) error {
	if checkGroup(group) != nil {
		return fmt.Errorf("group %.130q must be 1 to %d letters, digits or any of %% - _ | .", group, maxGroupBytes) //nolint:revive,staticcheck // The dot is one of them.
	}
	return nil
}
