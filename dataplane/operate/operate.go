// Package operate holds what the operator asks a server beyond Raft and its cluster. The calls
// are on the peer port, whose certificates keep the names in their answers from strangers.
package operate

import (
	"context"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// CallHealth is answered by every server, from memory.
const CallHealth = peer.Call[peer.None, Health]("operate/health")

// Health is what one server says of itself.
type Health struct {
	Name string
	// HighestFormat is the newest that it can read.
	HighestFormat int
	Broker        *Broker
	Monitor       *Monitor
}

// Broker is the health of the messaging half.
type Broker struct {
	Disk api.Disk
	// Filling is set while messages that cannot be deleted yet take much of the disk, or little of it is left.
	Filling bool
	// Holder is the largest backlog. It is known only once half the disk is used.
	Holder Holder
	// Lag is the most messages that a live group has yet to consume of one topic. Only the leader counts it.
	Lag int64
}

// Holder is the part of a topic that cannot be deleted to make room.
type Holder struct {
	Topic string
	Bytes int64
	// Group is the live group that is furthest behind. It is empty if nobody consumes the topic.
	Group string
}

// Monitor is the health of the monitoring half.
type Monitor struct {
	api.MonitorStatus
	// Period and Retention are those in use.
	Period    config.Period
	Retention config.MonitorRetention
}

// Client speaks to one server.
type Client struct {
	Peers *peer.Client
	// Address is the host:port of its peer port.
	Address string
}

// Health asks the server how it is.
func (c Client) Health(ctx context.Context) (Health, error) {
	return CallHealth.Do(ctx, c.Peers, c.Address, peer.None{})
}
