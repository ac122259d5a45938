package node

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/millrace/millrace/dataplane/backup"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

// These wait on other processes, so they run on real time whatever the Env's clock.
const (
	// unreadyTime is how long a member that is stopping goes on serving, for a load balancer to drop it.
	unreadyTime     = 2 * time.Second
	handOverTimeout = 3 * time.Second
)

// openPeerPort makes the port and its client, which stay nil on a server that can be in no group.
func (n *Node) openPeerPort() (err error) {
	if !n.config.OpensPeerPort() {
		return nil
	}
	opts := peer.Options{Log: n.env.Log.WithName("peer"), Metrics: n.env.Metrics}
	if files := n.config.PeerTLS; files.Enabled() {
		if opts.TLS, err = pki.Load(opts.Log, files.CA, files.Cert, files.Key); err != nil {
			return err
		}
	}
	if n.peerPort, err = peer.Listen(n.port(n.config.Ports.Peer), opts); err != nil {
		return err
	}
	n.own(n.peerPort)
	n.addresses.Peer = n.port(n.peerPort.Port())
	n.peers = peer.NewClient(opts)
	n.own(n.peers)
	return nil
}

func (n *Node) group() replica.Config {
	group := replica.Config{Name: n.config.Name, Peers: n.config.PeerAddresses(), Network: n.peers}
	if n.peers == nil {
		group.Network = peer.Isolated{}
	}
	// A server without peers may yet be joined by others, at the best address that it knows.
	host := n.listen.String()
	if n.listen.IsUnspecified() {
		host = cmp.Or(n.config.Advertise, "localhost")
	}
	port := cmp.Or(n.addresses.Peer.Port(), n.config.Ports.Peer)
	group.Address = cmp.Or(group.Peers[group.Name], net.JoinHostPort(host, strconv.Itoa(int(port))))
	return group
}

func (n *Node) startBroker() (err error) {
	c, ports := n.config.Broker, n.config.Ports
	if !c.Enabled {
		return nil
	}
	groups := n.newCluster()
	n.rocketmq = rocketmq.NewServer(n.env.Named("rocketmq"), rocketmq.Options{
		NameServer: n.port(ports.NameServer), Broker: n.port(ports.Broker), VIP: n.port(ports.VIP),
		Advertise: n.config.Advertise, BrokerName: c.Name, Cluster: c.Cluster, Policy: n.policy, TLS: n.offeredTLS,
		PeerPort: n.peerPort, Peers: n.peers, Groups: groups, Cutover: n.newCutover(), Record: n.recordChange,
		TransactionCheck: c.TransactionCheck, Outside: n.outsidePort(n.config.External.Ports.Broker, func(a config.ExternalAddress) uint16 { return a.Broker }),
	})
	n.newQMQ(groups)
	n.broker, err = broker.Start(n.env.Named("broker"), n.path(backup.BrokerDir), broker.Options{
		Retention: c.Retention, ConsumerTimeout: c.ConsumerTimeout, MaxDiskBytes: int64(c.MaxDisk), Observer: observers{groups, n.rocketmq, n.qmq}, Group: n.group(),
	})
	if err != nil {
		n.own(together{n.rocketmq, n.qmq})
		return err
	}
	n.own(n.broker)
	n.startManaging(groups)
	n.registry.MustRegister(raftMetrics{n.broker.Seat().Status})
	if n.peerPort != nil {
		n.servePeers()
	}
	n.own(groups)
	n.own(together{n.rocketmq, n.qmq})
	if err := n.rocketmq.Listen(); err != nil {
		return err
	}
	if err := n.qmq.Listen(); err != nil {
		return err
	}
	n.addresses.QMQ = n.qmq.Addr()
	n.addresses.NameServer, n.addresses.Broker, n.addresses.VIP = n.rocketmq.Addrs()
	groups.Start(n.clusterAddresses(), n.peerPort)
	return nil
}

func (n *Node) servePeers() {
	n.peerPort.Bind(n.broker.Seat(), n.broker.Seat())
	n.servePeerPort()
}

func (n *Node) servePeerPort() {
	n.own(n.peerPort) // again, so that no call is reading what it serves when that closes
	go func() {
		if err := n.peerPort.Serve(); err != nil {
			n.failed <- fmt.Errorf("serving the peer port: %w", err)
		}
	}()
}

// withdraw lets the rest of the group take over this member's work, while it still serves.
func (n *Node) withdraw() error {
	wasReady := n.ready()
	n.stopping.Store(true)
	if n.broker == nil || len(n.broker.Seat().Status().Members) < 2 {
		return nil
	}
	dropped := time.After(unreadyTime)
	n.handOver()
	if wasReady {
		<-dropped
		n.handOver() // another member that is stopping may have passed the lead here
	}
	return nil
}

func (n *Node) handOver() {
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	if err := n.broker.HandOver(ctx); err != nil {
		n.env.Log.Error(err, "Stopping as the leader, so the others will hold an election")
	}
}
