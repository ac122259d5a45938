package node

import (
	"errors"
	"io"
	"sync"

	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/protocol/qmq"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq"
)

func (n *Node) newQMQ(groups *cluster.Service) {
	n.qmq = qmq.NewServer(n.env.Named("qmq"), qmq.Options{
		Addr: n.port(n.config.Ports.QMQ), Advertise: n.config.Advertise, BrokerName: n.config.Broker.Name,
		Policy: n.policy, TLS: n.offeredTLS, Reserved: rocketmq.Reserved, PeerPort: n.peerPort, Peers: n.peers, Groups: groups,
		Outside: n.outsideQMQ(),
	})
}

// together closes its members at once, since each may wait for its clients.
type together []io.Closer

func (t together) Close() error {
	errs := make([]error, len(t))
	var closing sync.WaitGroup
	for i, c := range t {
		closing.Go(func() { errs[i] = c.Close() })
	}
	closing.Wait()
	return errors.Join(errs...)
}
