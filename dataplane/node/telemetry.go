package node

import (
	"context"
	"sync"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/monitor/alert"
	"github.com/millrace/millrace/dataplane/monitor/shard"
)

// startShard joins the monitor to the other shards, and starts its part in alerting.
func (n *Node) startShard() (err error) {
	if n.monitor == nil {
		return nil
	}
	n.shards = shard.NewSet(n.env.Named("shard"), shard.Options{Name: n.config.Name, Monitor: n.monitor, Port: n.peerPort, Peers: n.peers})
	n.shards.SetShards(n.config.ShardAddresses())
	n.alerts, err = alert.Open(n.env.Named("alert"), alert.Options{File: n.path("monitor/alerts.json"), Monitor: n.monitor, Shards: n.shards})
	if err != nil {
		return err
	}
	n.alerts.Configure(n.config.Monitor.Alerts)
	if n.broker == nil && n.peerPort != nil {
		n.servePeerPort()
	}
	n.runUntilClose(n.alerts.Run)
	return nil
}

func (n *Node) runUntilClose(run func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	n.closers = append(n.closers, func() error {
		stop()
		running.Wait()
		return nil
	})
}

// reloadTelemetry applies the shards, the router's rules and the alerts of a valid configuration.
func (n *Node) reloadTelemetry(c config.Config) {
	if n.monitor != nil {
		n.shards.SetShards(c.ShardAddresses())
		n.router.SetRules(c.Monitor.Router)
		n.alerts.Configure(c.Monitor.Alerts)
	}
}
