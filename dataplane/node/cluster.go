package node

import (
	"net"
	"slices"
	"strconv"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

func (n *Node) newCluster() *cluster.Service {
	c := n.config.Broker
	return cluster.New(n.env.Named("cluster"), cluster.Options{
		Cluster: c.Cluster, Group: c.Name, Seeds: n.config.Seeds(), Retention: c.Retention,
		Peers: n.peers, CheckTopic: rocketmq.CheckPinnable,
	})
}

// clusterAddresses needs the ports to be open.
func (n *Node) clusterAddresses() cluster.Addresses {
	host := n.config.StableHost()
	if host == "" || n.peerPort == nil {
		return cluster.Addresses{}
	}
	at := func(port uint16) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }
	return cluster.Addresses{Client: at(n.addresses.Broker.Port()), QMQ: at(n.addresses.QMQ.Port()), Peer: at(n.addresses.Peer.Port())}
}

// observers begin a term in their order, and end it in reverse. So the cluster's encloses the serving of clients.
type observers []broker.Observer

func (all observers) Lead(b *broker.Broker) {
	for _, o := range all {
		o.Lead(b)
	}
}

func (all observers) Follow(leader peer.Member) {
	for _, o := range slices.Backward(all) {
		o.Follow(leader)
	}
}
