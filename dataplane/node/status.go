package node

import "github.com/millrace/millrace/dataplane/web/api"

// status is served only between the end of Start and the beginning of Close.
func (n *Node) status() api.Status {
	status := api.Status{Name: n.config.Name, Role: "leader", Leader: n.config.Name, Version: n.version, Ready: true}
	if n.broker != nil {
		b := n.broker.Status()
		status.Ready = b.Serving
		status.Broker = &api.BrokerStatus{
			Name: n.config.Broker.Name, Cluster: n.config.Broker.Cluster, Term: b.Term, AppliedIndex: b.Applied,
			Topics: b.Topics, Groups: b.Groups, Messages: b.Messages,
			Disk: api.Disk{UsedBytes: b.UsedBytes, FreeBytes: b.FreeBytes, Refusing: b.Refusing},
		}
	}
	if n.monitor != nil {
		status.Monitor = new(n.monitor.Status())
	}
	return status
}
