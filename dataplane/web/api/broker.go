package api

import "time"

// Brokers describes the broker groups of a cluster. A server that is alone is a cluster of one.
type Brokers struct {
	Cluster string        `json:"cluster"`
	Groups  []BrokerGroup `json:"groups"`
	Reach
}

// BrokerGroup is a set of replicas with one leader. One that did not answer has only its name, state and address.
type BrokerGroup struct {
	Name string `json:"name"`
	// State is "joining", "active", "draining" or "removed".
	State     string   `json:"state"`
	Address   string   `json:"address"`
	Reachable bool     `json:"reachable"`
	Leader    string   `json:"leader"`
	Version   string   `json:"version"`
	Term      uint64   `json:"term"`
	Members   []Member `json:"members"`
	Topics    int      `json:"topics"`
	Messages  int64    `json:"messages"`
	Rates
	Disk Disk `json:"disk"`
}

// Rates are messages a second, over about the last minute.
type Rates struct {
	SendRate    float64 `json:"sendRate"`
	DeliverRate float64 `json:"deliverRate"`
}

// ClientsQuery asks for connected clients.
type ClientsQuery struct {
	ListQuery
	// Group keeps only the clients of this group.
	Group string `json:"group,omitempty"`
}

// The roles of a Client.
const (
	RoleProducer = "producer"
	RoleConsumer = "consumer"
)

// Client is a client's part in one group.
type Client struct {
	ID string `json:"id"`
	// Protocol is "rocketmq" or "qmq".
	Protocol string `json:"protocol"`
	// Role is "producer" or "consumer".
	Role  string `json:"role"`
	Group string `json:"group"`
	// Topics are those that it is known to use.
	Topics   []string `json:"topics,omitempty"`
	Address  string   `json:"address,omitempty"`
	Language string   `json:"language,omitempty"`
	// Brokers are the broker groups that it is connected to.
	Brokers []string `json:"brokers"`
}

// Change is something that an administrator has done through the API or the console.
type Change struct {
	Time time.Time `json:"time"`
	// User is empty on a loopback server, which asks for no credentials.
	User string `json:"user"`
	// Address is where the request came from.
	Address string `json:"address"`
	// Action is such as "pause group" or "purge dead letters".
	Action string `json:"action"`
	Topic  string `json:"topic,omitempty"`
	Group  string `json:"group,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Done answers a change. A broker group that is missing gets settings and deletions when it is back, and nothing else.
type Done struct {
	// Messages is how many were sent again, purged or acknowledged.
	Messages int64 `json:"messages,omitempty"`
	Reach
}
