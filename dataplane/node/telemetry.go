package node

import (
	"context"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/flows"
	"github.com/millrace/millrace/dataplane/monitor/alert"
	"github.com/millrace/millrace/dataplane/monitor/shard"
)

// startShard joins the monitor to the other shards, and starts its part in alerting.
func (n *Node) startShard() (err error) {
	if n.monitor == nil {
		return nil
	}
	n.shards = shard.NewSet(n.env.Named("shard"), shard.Options{Name: n.config.Name, Monitor: n.monitor, Port: n.peerPort, Peers: n.peers, Withdraw: n.withdrawShard})
	n.shards.SetLeaving(n.config.Monitor.Leaving)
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
	n.runUntilClose(n.shards.Run)
	return nil
}

// withdrawShard lets a load balancer drop the shard, and then sends its clients to the others.
func (n *Node) withdrawShard(ctx context.Context) {
	select {
	case <-time.After(unreadyTime):
	case <-ctx.Done():
	}
	_ = n.closeCAT() // Close reports a failure
}

// startFlows has the broker report its traffic.
func (n *Node) startFlows() error {
	if n.broker == nil {
		return nil
	}
	opts := flows.Options{Broker: n.broker, Server: n.config.Name}
	if n.monitor != nil {
		opts.Local = n.monitor.Append
	}
	n.flows = flows.New(n.env.Named("flows"), opts, n.config.Broker.Flows)
	n.runUntilClose(n.flows.Run)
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

// reloadTelemetry applies the shards, the router's rules, the alerts and the flows of a valid configuration.
func (n *Node) reloadTelemetry(c config.Config) {
	if n.broker != nil {
		n.flows.Configure(c.Broker.Flows)
	}
	if n.monitor != nil {
		n.shards.SetShards(c.ShardAddresses())
		n.shards.SetLeaving(c.Monitor.Leaving)
		n.router.SetRules(c.Monitor.Router)
		n.alerts.Configure(c.Monitor.Alerts)
	}
}
