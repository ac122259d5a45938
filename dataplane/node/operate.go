package node

import (
	"context"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/operate"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// lagAge spares the store a walk over every subscription at each poll, and the operator a write.
const lagAge = 30 * time.Second

// lagView is the last count of the lag.
type lagView struct {
	counting rate.Sometimes
	messages atomic.Int64
}

func (n *Node) serveOperator() error {
	if n.peerPort != nil {
		n.lag.counting.Interval = lagAge
		operate.CallHealth.Handle(n.peerPort, n.health)
	}
	if n.peerPort != nil && n.broker != nil {
		operate.CallPutTopic.Handle(n.peerPort, n.putTopic)
		operate.CallDeleteTopic.Handle(n.peerPort, n.deleteTopic)
	}
	return nil
}

func (n *Node) health(context.Context, peer.None) (operate.Health, error) {
	health := operate.Health{Name: n.config.Name, HighestFormat: peer.HighestFormat}
	if n.broker != nil {
		b := n.broker.Status()
		filling, holder := n.broker.Filling()
		health.Broker = &operate.Broker{
			Disk: api.Disk{UsedBytes: b.UsedBytes, FreeBytes: b.FreeBytes, Refusing: b.Refusing}, Filling: filling, Holder: operate.Holder(holder),
		}
		if b.Serving {
			n.lag.counting.Do(func() { n.lag.messages.Store(n.broker.Lag()) })
			health.Broker.Lag = n.lag.messages.Load()
		}
	}
	if n.monitor != nil {
		applied := n.applied().Monitor
		health.Monitor = &operate.Monitor{MonitorStatus: n.monitor.Status(), Period: applied.Period, Retention: applied.Retention}
		health.Monitor.Shard = n.shards.Status()
	}
	return health, nil
}

func (n *Node) applied() config.Config {
	n.live.mu.Lock()
	defer n.live.mu.Unlock()
	return n.live.applied.config
}

// operator has every right, like whoever holds a certificate for the peer port. Its name is for the log of changes.
var operator = access.NewPolicy(netip.IPv6Loopback(), config.Access{}).Verified("millrace-operator", netip.IPv4Unspecified())

func (n *Node) putTopic(ctx context.Context, want operate.Topic) (operate.Topic, error) {
	put := api.PutTopic{Topic: want.Name, RetryLimit: &want.RetryLimit, Pin: new(append([]string{}, want.Pin...))}
	if want.Queues > 0 {
		put.Queues = &want.Queues
	}
	is, err := n.managing.PutTopic(ctx, operator, put)
	return operate.Topic{Name: is.Name, Queues: is.WriteQueues, RetryLimit: is.RetryLimit, Pin: is.Pin}, err
}

func (n *Node) deleteTopic(ctx context.Context, name string) (none peer.None, err error) {
	if _, err := n.managing.DeleteTopic(ctx, operator, api.TopicName{Topic: name}); err != nil && api.StatusOf(err) != http.StatusNotFound {
		return none, err
	}
	return none, nil
}
