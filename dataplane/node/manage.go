package node

import (
	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/manage"
	"github.com/millrace/millrace/dataplane/web/api"
)

func (n *Node) startManaging(groups *cluster.Service) {
	// A follower checks the rights of those who ask it, too.
	n.policy.KnowGroups(n.broker.TopicsOf)
	n.managing = manage.New(n.env.Named("admin"), manage.Options{
		Cluster: groups, ClusterName: n.config.Broker.Cluster, Port: n.peerPort, Describe: n.describeGroup,
		Clients: func() []api.Client { return append(n.rocketmq.Clients(), n.qmq.Clients()...) },
	})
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
