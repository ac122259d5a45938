// Package wire holds RocketMQ's codes and body formats, for the server and the
// client alike. It does no I/O and knows no delivery rule. Integers are big-endian,
// and times are milliseconds since the epoch.
package wire

import (
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
)

// Request codes.
const (
	SendMessage              remoting.Code = 10
	PullMessage              remoting.Code = 11
	QueryConsumerOffset      remoting.Code = 14
	UpdateConsumerOffset     remoting.Code = 15
	SearchOffsetByTimestamp  remoting.Code = 29
	GetMaxOffset             remoting.Code = 30
	GetMinOffset             remoting.Code = 31
	HeartBeat                remoting.Code = 34
	UnregisterClient         remoting.Code = 35
	ConsumerSendMsgBack      remoting.Code = 36
	GetConsumerListByGroup   remoting.Code = 38
	NotifyConsumerIDsChanged remoting.Code = 40
	LockBatchMQ              remoting.Code = 41
	UnlockBatchMQ            remoting.Code = 42
	CheckClientConfig        remoting.Code = 46
	GetRouteInfoByTopic      remoting.Code = 105
	GetBrokerClusterInfo     remoting.Code = 106
	SendMessageV2            remoting.Code = 310
	SendBatchMessage         remoting.Code = 320
	LitePullMessage          remoting.Code = 361
)

// Results, beyond the general ones of package remoting.
const (
	MessageIllegal            remoting.Result = 13
	ServiceNotAvailable       remoting.Result = 14
	NoPermission              remoting.Result = 16
	TopicNotExist             remoting.Result = 17
	PullNotFound              remoting.Result = 19
	PullRetryImmediately      remoting.Result = 20
	PullOffsetMoved           remoting.Result = 21
	QueryNotFound             remoting.Result = 22
	SubscriptionParseFailed   remoting.Result = 23
	SubscriptionNotExist      remoting.Result = 24
	SubscriptionNotLatest     remoting.Result = 25
	SubscriptionGroupNotExist remoting.Result = 26
	InvalidParameter          remoting.Result = 29
	ConsumerNotOnline         remoting.Result = 206
	FlowControl               remoting.Result = 215
)

// PullFlag is the sysFlag field of a pull.
type PullFlag int32

// The bits of a PullFlag.
const (
	PullCommitOffset PullFlag = 0x1
	PullMayWait      PullFlag = 0x2
	// PullSubscription says that the request's own subscription applies, and not
	// the one from the group's heartbeats.
	PullSubscription PullFlag = 0x4
	PullLite         PullFlag = 0x10
)

// Names with a meaning.
const (
	// AutoCreateTopic lends its route to a producer whose topic does not exist yet.
	AutoCreateTopic  = "TBW102"
	RetryPrefix      = "%RETRY%"
	DeadLetterPrefix = "%DLQ%"
)

// Limits that RocketMQ's clients assume.
const (
	// MaxBodyBytes bounds a message's body, or a whole batch.
	MaxBodyBytes       = 4 << 20
	MaxPropertiesBytes = 32767
	// MaxTopicBytes is the longest topic that every client can read in a record.
	MaxTopicBytes = 127
)

var delayLevels = [...]time.Duration{
	0, time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute, 5 * time.Minute,
	6 * time.Minute, 7 * time.Minute, 8 * time.Minute, 9 * time.Minute, 10 * time.Minute,
	20 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour,
}

// Delay returns the wait of a delay level: none below 1, and that of 18 above it.
func Delay(level int) time.Duration { return delayLevels[min(max(level, 0), len(delayLevels)-1)] }
