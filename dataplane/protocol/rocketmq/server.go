// Package rocketmq turns RocketMQ's requests into calls on the broker. One server
// is both name server and broker, since their request codes do not overlap.
package rocketmq

import (
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/transport"
)

// idleTimeout is RocketMQ's own. Clients send a heartbeat every 30 s.
const idleTimeout = 120 * time.Second

// Options configures a Server.
type Options struct {
	// NameServer, Broker and VIP all serve every request. Routes name Broker's port.
	NameServer, Broker, VIP netip.AddrPort
	// Advertise is the host in routes. When it is empty, each client is given the address that it dialled.
	Advertise           string
	BrokerName, Cluster string
	Policy              access.Policy
}

// Server serves RocketMQ clients.
type Server struct {
	env      env.Env
	opts     Options
	broker   *broker.Broker
	groups   *groups
	endpoint *remoting.Endpoint[client]
	listener *transport.Server
	// brokerPort is known once the ports are open, which is before any route names it.
	brokerPort atomic.Uint32
	// advertisedIP is invalid unless Options.Advertise is an IP address.
	advertisedIP netip.Addr

	// confirmation is the commit loop's buffer for replies.
	confirmation struct{ frame, ids []byte }

	stop    chan struct{}
	sweeper sync.WaitGroup
}

// client is what the server knows of one connection.
type client struct {
	server *Server
	// submitted belongs to the event loop: the broker has records to flush.
	submitted bool
	// members, by group, and closed are guarded by groups.mu.
	members map[string]*member
	closed  bool
}

type peer = remoting.Peer[client]

// Listen opens the three ports and serves b on them.
func Listen(e env.Env, opts Options, b *broker.Broker) (*Server, error) {
	s := &Server{env: e, opts: opts, broker: b, groups: newGroups(e.Clock, b), stop: make(chan struct{})}
	s.advertisedIP, _ = netip.ParseAddr(opts.Advertise)
	s.brokerPort.Store(uint32(opts.Broker.Port()))
	s.endpoint = remoting.NewEndpoint(e, remoting.Options[client]{
		Opened: func(p *peer) { p.State.server = s },
		Drained: func(p *peer) {
			if p.State.submitted {
				p.State.submitted = false
				b.Flush()
			}
		},
		Closed: func(p *peer, _ transport.Reason) { s.groups.disconnect(p) },
	})
	s.register()
	var err error
	s.listener, err = transport.Listen(e, transport.Options{
		Name:          "rocketmq",
		Addrs:         []netip.AddrPort{opts.NameServer, opts.Broker, opts.VIP},
		MaxFrameBytes: remoting.MaxFrameBytes,
		IdleTimeout:   idleTimeout,
	}, s.endpoint)
	if err != nil {
		s.endpoint.Close()
		return nil, err
	}
	s.brokerPort.Store(uint32(s.listener.Addrs()[1].Port()))
	s.sweeper.Go(func() { s.groups.sweepUntil(s.stop) })
	return s, nil
}

func (s *Server) register() {
	e := s.endpoint
	e.HandleInline(s.send, wire.SendMessage, wire.SendMessageV2, wire.SendBatchMessage)
	e.HandleInline(s.pull, wire.PullMessage, wire.LitePullMessage)
	e.HandleInline(s.commitOffset, wire.UpdateConsumerOffset)
	e.HandleInline(s.route, wire.GetRouteInfoByTopic)
	e.HandleInline(s.consumerList, wire.GetConsumerListByGroup)
	// One worker, so that a client's leaving cannot overtake its heartbeat.
	e.Handle(remoting.Executor{}, s.membership, wire.HeartBeat, wire.UnregisterClient)
	// Java 4.9 takes any error for "no offset", and then skips to the end.
	e.Handle(remoting.Executor{Workers: 8, WhenFull: remoting.CloseConnection}, s.resumeOffset, wire.QueryConsumerOffset)
	e.Handle(remoting.Executor{Workers: 2}, s.queueOffset, wire.GetMinOffset, wire.GetMaxOffset, wire.SearchOffsetByTimestamp)
	e.Handle(remoting.Executor{Workers: 4}, s.sendBack, wire.ConsumerSendMsgBack)
}

// Addrs returns the addresses that were opened.
func (s *Server) Addrs() (nameServer, broker, vip netip.AddrPort) {
	addrs := s.listener.Addrs()
	return addrs[0], addrs[1], addrs[2]
}

// Close sends the replies that are ready and closes every connection. Drain the broker first.
func (s *Server) Close() error {
	close(s.stop)
	s.sweeper.Wait()
	s.endpoint.Close()
	return s.listener.Close()
}

// storeHost is the address in message ids and records, which cannot hold a name.
func (s *Server) storeHost(p *peer) netip.AddrPort {
	ip := s.advertisedIP
	if !ip.IsValid() {
		ip = p.LocalAddr().Addr()
	}
	return netip.AddrPortFrom(ip, uint16(s.brokerPort.Load()))
}

// refusal gives an error of the broker the result that makes clients do the right thing.
func refusal(err error) error {
	result := wire.ServiceNotAvailable // which synchronous sends retry, unlike SystemBusy
	switch {
	case err == nil:
		return nil
	case errors.Is(err, broker.ErrIllegal):
		result = wire.MessageIllegal
	case errors.Is(err, store.ErrNoTopic):
		result = wire.TopicNotExist
	case errors.Is(err, store.ErrNoQueue):
		result = wire.InvalidParameter
	case errors.Is(err, store.ErrNoMessage):
		result = remoting.SystemError
	}
	return &remoting.Error{Result: result, Remark: err.Error()}
}
