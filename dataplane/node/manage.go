package node

import (
	"cmp"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/manage"
	"github.com/millrace/millrace/dataplane/protocol/qmq"
	"github.com/millrace/millrace/dataplane/web"
	"github.com/millrace/millrace/dataplane/web/api"
	"github.com/millrace/millrace/dataplane/web/session"
)

func (n *Node) startManaging(groups *cluster.Service) {
	// A follower checks the rights of those who ask it, too.
	n.policy.KnowGroups(n.broker.TopicsOf)
	n.managing = manage.New(n.env.Named("admin"), manage.Options{
		Cluster: groups, ClusterName: n.config.Broker.Cluster, Port: n.peerPort, Describe: n.describeGroup,
		Clients: func() []api.Client { return append(n.rocketmq.Clients(), n.qmq.Clients()...) },
	})
	n.consumers = &web.Consumers{Parse: qmq.ParseStanding, Set: groups.SetStanding, List: groups.ListOffline, Record: n.managing.Record}
}

// sessionOptions lets servers that have the same peer key accept each other's sign-ins.
func (n *Node) sessionOptions() session.Options {
	if !n.config.PeerTLS.Enabled() {
		return session.Options{}
	}
	return session.Options{
		Port: n.peerPort, Peers: n.peers, Address: cmp.Or(n.config.ShardAddresses()[n.config.Name], n.group().Address),
		PeerKey: func() ([]byte, error) { return n.env.ReadFile(n.config.PeerTLS.Key) },
	}
}

func (n *Node) recordChange(b *broker.Broker, who access.Caller, c api.Change) {
	n.managing.RecordAt(b, who, c)
}

func (n *Node) describeGroup() api.BrokerGroup {
	b := n.broker.Status()
	return api.BrokerGroup{
		Leader: b.Leader.Name, Version: n.version, Term: b.Term, Members: DescribeMembers(b.Info, b.Progress), Topics: b.Topics, Messages: b.Messages,
		Disk: api.Disk{UsedBytes: b.UsedBytes, FreeBytes: b.FreeBytes, Refusing: b.Refusing},
	}
}
