package node

import (
	"net"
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
	return cluster.Addresses{Client: at(n.addresses.Broker.Port()), Peer: at(n.addresses.Peer.Port())}
}

// observer has the cluster's term begin before clients are served, and end after.
type observer struct{ cluster, clients broker.Observer }

func (o observer) Lead(b *broker.Broker) {
	o.cluster.Lead(b)
	o.clients.Lead(b)
}

func (o observer) Follow(leader peer.Member) {
	o.clients.Follow(leader)
	o.cluster.Follow(leader)
}
