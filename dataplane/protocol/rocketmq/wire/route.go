package wire

import (
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
)

// Perm says what a topic's queues allow.
type Perm int32

// The bits of a Perm.
const (
	// PermInherit lets a topic be the model for auto-created ones.
	PermInherit Perm = 1
	PermWrite   Perm = 2
	PermRead    Perm = 4
)

// MasterID is the key in BrokerData.Addrs of the broker that takes sends.
const MasterID = 0

// Route answers GetRouteInfoByTopic:
//
//	{"brokerDatas":[{"brokerAddrs":{"0":"host:10911"},"brokerName":"b","cluster":"c"}],
//	 "queueDatas":[{"brokerName":"b","perm":6,"readQueueNums":4,"topicSysFlag":0,"writeQueueNums":4}],
//	 "filterServerTable":{}}
//
// It is sent without white space, which the Go client would take into a host name.
type Route struct {
	Brokers []BrokerData `json:"brokerDatas"`
	Queues  []QueueData  `json:"queueDatas"`
}

// BrokerData says where a broker group is.
type BrokerData struct {
	Addrs   map[int64]string `json:"brokerAddrs"`
	Name    string           `json:"brokerName"`
	Cluster string           `json:"cluster"`
}

// QueueData says how many of a topic's queues a broker group has.
type QueueData struct {
	BrokerName   string `json:"brokerName"`
	Perm         Perm   `json:"perm"`
	ReadQueues   int32  `json:"readQueueNums"`
	TopicSysFlag int32  `json:"topicSysFlag"`
	WriteQueues  int32  `json:"writeQueueNums"`
}

// standardJSONVersion is RocketMQ 4.9.4, the first release to read quoted broker ids.
const standardJSONVersion = 401

// WantsStandardJSON reports whether the sender of a route query reads real JSON.
func WantsStandardJSON(query *remoting.Command) bool {
	fields := query.Fields.Reader()
	return query.Version >= standardJSONVersion || fields.BoolOr("acceptStandardJsonOnly", false)
}

// Within a JSON string every quote is escaped, so only a key can match.
var quotedBrokerID = regexp.MustCompile(`([{,])"(\d+)":`)

// Encode returns the route as standard JSON, or else as old Java clients expect it,
// with bare broker ids: {0:"host:10911"}.
func (r Route) Encode(standard bool) []byte {
	body := marshal(struct {
		Route
		FilterServers struct{} `json:"filterServerTable"`
	}{Route: r})
	return BareBrokerIDs(body, !standard)
}

// BareBrokerIDs takes the quotes off the broker ids in a body, if bare is set.
func BareBrokerIDs(body []byte, bare bool) []byte {
	if !bare {
		return body
	}
	return quotedBrokerID.ReplaceAll(body, []byte("$1$2:"))
}

// DecodeRoute reads the standard form, which is what remoting.Version is sent.
func DecodeRoute(body []byte) (Route, error) { return unmarshal[Route](body, "route") }

// marshal is for this package's own types, which always encode.
func marshal(v any) []byte {
	body, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return body
}

func unmarshal[T any](body []byte, what string) (v T, err error) {
	if err := json.Unmarshal(body, &v); err != nil {
		return v, fmt.Errorf("the %s is malformed: %w", what, err)
	}
	return v, nil
}
