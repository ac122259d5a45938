package node

import (
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/monitor/shard"
)

// startShard joins the monitor to the other shards.
func (n *Node) startShard() error {
	if n.monitor == nil {
		return nil
	}
	n.shards = shard.NewSet(n.env.Named("shard"), shard.Options{Name: n.config.Name, Monitor: n.monitor, Port: n.peerPort, Peers: n.peers})
	n.shards.SetShards(n.config.ShardAddresses())
	if n.broker == nil && n.peerPort != nil {
		n.servePeerPort()
	}
	return nil
}

// reloadTelemetry applies the shards and the router's rules of a valid configuration.
func (n *Node) reloadTelemetry(c config.Config) {
	if n.monitor != nil {
		n.shards.SetShards(c.ShardAddresses())
		n.router.SetRules(c.Monitor.Router)
	}
}
