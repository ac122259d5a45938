package wire

import (
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
)

// Request codes of the tools, and of brokers that register with a name server.
const (
	UpdateAndCreateTopic             remoting.Code = 17
	GetAllTopicConfig                remoting.Code = 21
	UpdateBrokerConfig               remoting.Code = 25
	GetBrokerConfig                  remoting.Code = 26
	GetBrokerRuntimeInfo             remoting.Code = 28
	GetAllConsumerOffset             remoting.Code = 43
	PutKVConfig                      remoting.Code = 100
	GetKVConfig                      remoting.Code = 101
	DeleteKVConfig                   remoting.Code = 102
	RegisterBroker                   remoting.Code = 103
	UpdateAndCreateSubscriptionGroup remoting.Code = 200
	GetAllSubscriptionGroupConfig    remoting.Code = 201
	GetTopicStatsInfo                remoting.Code = 202
	GetConsumerConnectionList        remoting.Code = 203
	GetProducerConnectionList        remoting.Code = 204
	GetAllTopicList                  remoting.Code = 206
	DeleteSubscriptionGroup          remoting.Code = 207
	GetConsumeStats                  remoting.Code = 208
	DeleteTopicInBroker              remoting.Code = 215
	DeleteTopicInNameServer          remoting.Code = 216
	ResetConsumerClientOffset        remoting.Code = 220
	GetConsumerStatusFromClient      remoting.Code = 221
	InvokeBrokerToResetOffset        remoting.Code = 222
	InvokeBrokerToGetConsumerStatus  remoting.Code = 223
	GetTopicsByCluster               remoting.Code = 224
	QueryTopicConsumeByWho           remoting.Code = 300
	GetSystemTopicList               remoting.Code = 304
	GetConsumerRunningInfo           remoting.Code = 307
	ConsumeMessageDirectly           remoting.Code = 309
	ViewBrokerStatsData              remoting.Code = 315
	GetAllProducerInfo               remoting.Code = 328
	QueryTopicsByConsumer            remoting.Code = 343
	GetTopicConfig                   remoting.Code = 351
	GetSubscriptionGroupConfig       remoting.Code = 352
)

// ConsumeMsgTimeout says that a client did not answer a call that was passed on to it.
const ConsumeMsgTimeout remoting.Result = 207

// ToolsGroup is the consumer group under which the tools look at messages.
const ToolsGroup = "TOOLS_CONSUMER"

// Body is one of the bodies below, which are plain JSON.
type Body interface {
	TopicConfig | TopicConfigs | GroupConfig | GroupConfigs | Registration | ConsumerOffsets | TopicList | GroupList |
		ConsumerIDs | ClusterInfo | Connections | ProducerTable | KVTable | Stats | TopicTraits
}

// Encode returns a body's JSON.
func Encode[T Body](body T) []byte { return marshal(body) }

// A string is matched whole, so that nothing in it is taken for a key.
var stringOrBareKey = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[{,]-?\d+:`)

// Decode reads a body as Java writes it, where numbers that are keys have no quotes.
func Decode[T Body](body []byte) (T, error) {
	return unmarshal[T](stringOrBareKey.ReplaceAllFunc(body, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return fmt.Appendf(nil, `%c"%s":`, match[0], match[1:len(match)-1])
	}), "body")
}

// TopicConfig is a topic on one broker.
type TopicConfig struct {
	Name        string `json:"topicName"`
	ReadQueues  int    `json:"readQueueNums"`
	WriteQueues int    `json:"writeQueueNums"`
	Perm        Perm   `json:"perm"`
	TopicTraits
}

// TopicTraits are the parts of a TopicConfig that change nothing in Millrace.
type TopicTraits struct {
	Order      bool              `json:"order,omitempty"`
	SysFlag    int32             `json:"topicSysFlag,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
}

// Ordered reports whether the topic is marked as one whose order matters, in 4.9's way or in 5's.
func (t TopicTraits) Ordered() bool { return t.Order || t.Attributes["message.type"] == "FIFO" }

// DataVersion changes with the table beside it.
type DataVersion struct {
	Counter   uint64 `json:"counter"`
	Timestamp int64  `json:"timestamp"`
}

// TopicConfigs answers GetAllTopicConfig.
type TopicConfigs struct {
	Topics  map[string]TopicConfig `json:"topicConfigTable"`
	Version DataVersion            `json:"dataVersion"`
}

// Registration is the body of RegisterBroker.
type Registration struct {
	Topics TopicConfigs `json:"topicConfigSerializeWrapper"`
}

// GroupConfig is a consumer group's configuration. Its keys vary from release to release, and all are kept.
type GroupConfig map[string]json.RawMessage

// GroupRules are the parts of a GroupConfig that the broker acts on.
type GroupRules struct {
	Name        string `json:"groupName"`
	Consume     bool   `json:"consumeEnable"`
	Broadcast   bool   `json:"consumeBroadcastEnable"`
	MaxFailures int32  `json:"retryMaxTimes"`
}

// Rules reads the keys of GroupRules, over the defaults.
func (c GroupConfig) Rules(defaults GroupRules) (GroupRules, error) {
	if err := json.Unmarshal(marshal(c), &defaults); err != nil {
		return defaults, fmt.Errorf("the group's configuration is malformed: %w", err)
	}
	return defaults, nil
}

// With sets the keys of GroupRules, and returns c.
func (c GroupConfig) With(rules GroupRules) GroupConfig {
	_ = json.Unmarshal(marshal(rules), &c) // an object, just encoded
	return c
}

// GroupConfigs answers GetAllSubscriptionGroupConfig.
type GroupConfigs struct {
	Groups  map[string]GroupConfig `json:"subscriptionGroupTable"`
	Version DataVersion            `json:"dataVersion"`
}

// ConsumerOffsets answers GetAllConsumerOffset. Its keys are TOPIC@GROUP, and then the queue.
type ConsumerOffsets struct {
	Offsets map[string]map[int]int64 `json:"offsetTable"`
}

// TopicList answers the requests for names of topics.
type TopicList struct {
	Topics []string `json:"topicList,omitempty"`
}

// GroupList answers QueryTopicConsumeByWho.
type GroupList struct {
	Groups []string `json:"groupList,omitempty"`
}

// ConsumerIDs answers GetConsumerListByGroup.
type ConsumerIDs struct {
	IDs []string `json:"consumerIdList"`
}

// ClusterInfo answers GetBrokerClusterInfo.
type ClusterInfo struct {
	Brokers  map[string]BrokerData `json:"brokerAddrTable"`
	Clusters map[string][]string   `json:"clusterAddrTable"`
}

// Connection is a client of a group.
type Connection struct {
	ClientID string `json:"clientId"`
	Address  string `json:"clientAddr"`
	Language string `json:"language"`
	Version  int32  `json:"version"`
}

// Connections answers GetConsumerConnectionList, and with only Clients GetProducerConnectionList.
type Connections struct {
	Clients          []Connection                  `json:"connectionSet"`
	Subscriptions    map[string]TaggedSubscription `json:"subscriptionTable,omitempty"`
	ConsumeType      string                        `json:"consumeType,omitempty"`
	MessageModel     string                        `json:"messageModel,omitempty"`
	ConsumeFromWhere string                        `json:"consumeFromWhere,omitempty"`
}

// TaggedSubscription has the tags by which the tools tell that a message was filtered out.
type TaggedSubscription struct {
	Subscription
	Tags []string `json:"tagsSet,omitempty"`
}

// ProducerTable answers GetAllProducerInfo, by group.
type ProducerTable struct {
	Producers map[string][]ProducerInfo `json:"data"`
}

// ProducerInfo is a Connection under other names.
type ProducerInfo struct {
	ClientID string `json:"clientId"`
	Address  string `json:"remoteIP"`
	Language string `json:"language"`
	Version  int32  `json:"version"`
}

// KVTable answers GetBrokerRuntimeInfo.
type KVTable struct {
	Table map[string]string `json:"table"`
}

// Stats answers ViewBrokerStatsData.
type Stats struct {
	Minute StatsItem `json:"statsMinute"`
	Hour   StatsItem `json:"statsHour"`
	Day    StatsItem `json:"statsDay"`
}

// StatsItem is a count over some time, and its rate a second.
type StatsItem struct {
	Sum  int64   `json:"sum"`
	Rate float64 `json:"tps"`
}

// QueueRow is a row of an offset table.
type QueueRow[V int64 | TopicOffsets | GroupOffsets] struct {
	Topic string
	Queue int
	Value V
}

// TopicOffsets is a queue's row in the answer to GetTopicStatsInfo.
type TopicOffsets struct {
	Min          int64 `json:"minOffset"`
	Max          int64 `json:"maxOffset"`
	LastStoredAt int64 `json:"lastUpdateTimestamp"`
}

// GroupOffsets is a queue's row in the answer to GetConsumeStats.
type GroupOffsets struct {
	Max          int64 `json:"brokerOffset"`
	Consumed     int64 `json:"consumerOffset"`
	Pulled       int64 `json:"pullOffset"`
	LastStoredAt int64 `json:"lastTimestamp"`
}

// EncodeOffsetTable writes Java's map whose keys are objects, which is not JSON. A rate may follow it, under rateKey:
//
//	{"offsetTable":{{"brokerName":"b","queueId":0,"topic":"T"}:5,{...}:7},"consumeTps":1.50}
func EncodeOffsetTable[V int64 | TopicOffsets | GroupOffsets](brokerName string, rows []QueueRow[V], rateKey string, rate float64) []byte {
	body, name := []byte(`{"offsetTable":{`), marshal(brokerName)
	for i, row := range rows {
		if i > 0 {
			body = append(body, ',')
		}
		body = fmt.Appendf(body, `{"brokerName":%s,"queueId":%d,"topic":%s}:%s`, name, row.Queue, marshal(row.Topic), marshal(row.Value))
	}
	if rateKey == "" {
		return append(body, "}}"...)
	}
	return fmt.Appendf(body, `},%q:%.2f}`, rateKey, rate)
}
