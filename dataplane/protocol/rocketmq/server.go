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
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/cutover"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/protocol/roster"
	members "github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/replica/relay"
	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/web/api"
)

// idleTimeout is RocketMQ's own. Clients send a heartbeat every 30 s.
const idleTimeout = 120 * time.Second

const (
	// committingWorkers serve each kind of request that waits for a commit, so that many share one.
	committingWorkers = 32
	// readingWorkers serve each kind that reads a message, so that several can wait for the disk.
	readingWorkers = 8
)

// Options configures a Server.
type Options struct {
	// NameServer, Broker and VIP all serve every request. Routes name Broker's port.
	NameServer, Broker, VIP netip.AddrPort
	// Advertise is the host in routes. When it is empty, each client is given the address that it dialled.
	Advertise           string
	BrokerName, Cluster string
	Policy              access.Policy
	TransactionCheck    config.TransactionCheck
	Outside             *relay.Outside
	// TLS may be nil.
	TLS func() transport.TLS
	// PeerPort and Peers carry clients between the members of a group. A lone server may have neither.
	PeerPort *members.Server
	Peers    *members.Client
	// Groups must lead whenever the Server does. Without it the broker group is alone.
	Groups Groups
	// Cutover, if set, registers the group with RocketMQ's name servers while the Server leads.
	Cutover *cutover.Link
	// Record, if set, is told of each change that a tool has made, and may block.
	Record func(*broker.Broker, access.Caller, api.Change)
}

// Server serves RocketMQ clients while its member leads, and otherwise relays them. It is a broker.Observer.
type Server struct {
	env      env.Env
	opts     Options
	endpoint *remoting.Endpoint[client]
	relay    *relay.Relay
	listener *transport.Server
	// brokerPort is known once the ports are open, which is before any route names it.
	brokerPort atomic.Uint32
	// gatherings counts the lists of consumers that wait for other groups.
	gatherings atomic.Int32
	// listening is closed when the ports are open.
	listening chan struct{}
	// poppers has the consumers that need send no heartbeat, and tables those of the last term.
	poppers *roster.Roster
	tables  atomic.Pointer[clientTables]
	// pushingBytes is the size of the replies on their way to requesters.
	pushingBytes atomic.Int64

	// broker, groups and producers belong to a term. They change only while there is no session.
	broker    *broker.Broker
	groups    *groups
	producers *producers
	// confirmation is the commit loop's buffer for replies.
	confirmation struct{ frame, ids []byte }
}

// client is what the server knows of one connection, for one term.
type client struct {
	server *Server
	visit  *relay.Visit
	policy access.Policy
	// agent is as of the last heartbeat, if there has been one.
	agent atomic.Pointer[agent]
	// verifier belongs to the event loop, like proved: the key that the last signature was right for.
	verifier wire.Verifier
	proved   string
	// storeHost is the address in message ids and records, which cannot hold a name.
	storeHost netip.AddrPort
	// submitted belongs to the event loop: the broker has records to flush.
	submitted bool
	// members, by group, and closed are guarded by groups.mu.
	members  map[string]*member
	closed   bool
	presence presence
	pops     openPops
	visitor  *roster.Visitor
}

type peer = remoting.Peer[client]

// NewServer returns a server that knows no leader, and has yet to open its ports.
func NewServer(e env.Env, opts Options) *Server {
	if opts.Groups == nil {
		opts.Groups = alone{}
	}
	if opts.Cutover != nil {
		opts.Groups = withApache{opts.Groups, opts.Cutover}
	}
	opts.TransactionCheck = opts.TransactionCheck.OrDefault()
	s := &Server{env: e, opts: opts, listening: make(chan struct{}), poppers: roster.New(e.Clock, "rocketmq")}
	s.brokerPort.Store(uint32(opts.Broker.Port()))
	s.endpoint = remoting.NewEndpoint(e, remoting.Options[client]{
		Opened:     s.opened,
		ServeHooks: []remoting.Hook[client]{{Before: admit}, {Before: resume}},
		Drained: func(p *peer) {
			if p.State.submitted {
				p.State.submitted = false
				s.broker.Flush()
			}
		},
		Closed: func(p *peer, reason transport.Reason) {
			s.groups.disconnect(p, reason == relay.ReasonMoved)
			s.producers.disconnect(p)
			p.State.visitor.Leave()
		},
	})
	s.register()
	s.relay = relay.New(e, relay.Options{Name: "rocketmq", Protocol: rules{s}, WriteHold: sendHold, Client: opts.Peers, Server: opts.PeerPort})
	return s
}

func (s *Server) opened(p *peer) {
	visit := p.Conn.(*relay.Visit)
	from := visit.Origin
	ip, err := netip.ParseAddr(from.Host)
	if err != nil {
		ip = from.Local.Addr()
	}
	p.State = client{server: s, visit: visit, policy: s.opts.Policy, storeHost: netip.AddrPortFrom(ip, from.Port)}
	p.State.visitor = s.poppers.Visitor(p.RemoteAddr())
	if from.Exposed {
		p.State.policy = s.opts.Policy.Exposed()
	}
	if from.KeysOnly {
		p.State.policy = s.opts.Policy.KeysOnly()
	}
}

// Listen opens the three ports.
func (s *Server) Listen() (err error) {
	s.listener, err = transport.Listen(s.env, transport.Options{
		Name:          "rocketmq",
		Addrs:         s.opts.Outside.Listen(s.opts.NameServer, s.opts.Broker, s.opts.VIP),
		MaxFrameBytes: remoting.MaxFrameBytes,
		TLS:           s.opts.TLS,
		IdleTimeout:   idleTimeout,
		// A reset fails a client's next write at once, and Java 4.9 overlooks an orderly close.
		ResetOn: []transport.Reason{transport.ReasonShutdown, relay.ReasonNoLeader},
	}, s.relay)
	if err == nil {
		s.brokerPort.Store(uint32(s.listener.Addrs()[1].Port()))
		close(s.listening)
	}
	return err
}

// OutsideAddr returns the Outside port, once Listen has opened it.
func (s *Server) OutsideAddr() netip.AddrPort {
	<-s.listening // a connection may come before Listen has returned
	return s.listener.Addrs()[3]
}

// Lead serves clients from b, with the members that it remembers.
func (s *Server) Lead(b *broker.Broker) {
	s.relay.Lead(func() func() {
		s.broker, s.groups, s.producers = b, newGroups(s.env.Clock, b), newProducers()
		s.tables.Store(&clientTables{s.groups, s.producers})
		s.opts.Policy.KnowGroups(b.TopicsOf)
		s.opts.Groups.ShareConsumers(s.groups.sharers)
		s.opts.Groups.TakeReplies(s.producers.takeReply)
		var sweeper sync.WaitGroup
		stop := make(chan struct{})
		sweeper.Go(func() { s.groups.sweepUntil(stop) })
		endCutover := s.beginCutover()
		sweeper.Go(func() { s.checkBackUntil(stop) })
		return func() {
			endCutover()
			close(stop)
			sweeper.Wait()
			s.endpoint.Settle()
			b.Settle()
		}
	})
}

// Follow relays clients to leader, or holds their requests while none is known.
func (s *Server) Follow(leader members.Member) { s.relay.Follow(leader) }

// Ready reports whether clients are served, here or by the leader.
func (s *Server) Ready() bool { return s.relay.Ready() }

func (s *Server) register() {
	e := s.endpoint
	e.HandleInline(s.send, wire.SendMessage, wire.SendMessageV2, wire.SendBatchMessage)
	e.HandleInline(s.pull, wire.PullMessage, wire.LitePullMessage)
	e.HandleInline(s.commitOffset, wire.UpdateConsumerOffset)
	e.HandleInline(s.route, wire.GetRouteInfoByTopic)
	e.HandleInline(s.consumerList, wire.GetConsumerListByGroup)
	// A client's leaving must not overtake its heartbeat. A new leader gets every connection's at once.
	e.Handle(remoting.Executor{Workers: committingWorkers, PerConnection: true, QueueLength: 50_000}, s.membership, wire.HeartBeat, wire.UnregisterClient)
	// Java 4.9 takes any error for "no offset", and then skips to the end.
	e.Handle(remoting.Executor{Workers: committingWorkers, WhenFull: remoting.CloseConnection}, s.resumeOffset, wire.QueryConsumerOffset)
	e.Handle(remoting.Executor{Workers: committingWorkers}, s.queueOffset, wire.GetMinOffset, wire.GetMaxOffset, wire.SearchOffsetByTimestamp)
	e.Handle(remoting.Executor{Workers: readingWorkers}, s.sendBack, wire.ConsumerSendMsgBack)
	s.registerAdmin()
	e.HandleInline(s.reply, wire.SendReplyMessage, wire.SendReplyMessageV2)
	// One worker, so that a producer's messages are published in the order in which it commits them.
	e.Handle(remoting.Executor{QueueLength: 50_000}, s.endTransaction, wire.EndTransaction)
	e.Handle(remoting.Executor{}, s.lock, wire.LockBatchMQ, wire.UnlockBatchMQ)
	e.Handle(remoting.Executor{Workers: committingWorkers}, s.recall, wire.RecallMessage)
	e.Handle(remoting.Executor{}, s.checkSubscription, wire.CheckClientConfig)
	e.Handle(remoting.Executor{Workers: readingWorkers}, s.queryMessage, wire.QueryMessage)
	e.Handle(remoting.Executor{Workers: readingWorkers}, s.viewMessage, wire.ViewMessageByID)
	e.Handle(remoting.Executor{}, s.earliestTime, wire.GetEarliestStoreTime)
	s.registerPop()
	e.Handle(remoting.Executor{Workers: 2}, s.listDeadLetters, wire.ListDeadLetters)
	e.Handle(remoting.Executor{Workers: 2}, s.resendDeadLetters, wire.ResendDeadLetters)
}

// Addrs returns the addresses that were opened.
func (s *Server) Addrs() (nameServer, broker, vip netip.AddrPort) {
	addrs := s.listener.Addrs()
	return addrs[0], addrs[1], addrs[2]
}

// Close answers the requests under way and closes every connection. Call it before the broker closes.
func (s *Server) Close() error {
	defer s.endpoint.Close()
	if s.listener == nil {
		s.relay.Close()
		return nil
	}
	s.listener.StopAccepting()
	s.relay.Close()
	return s.listener.Close()
}

// refusal gives an error of the broker the result that makes clients do the right thing.
func refusal(err error) error {
	result := wire.ServiceNotAvailable // which synchronous sends retry, unlike SystemBusy
	switch {
	case err == nil:
		return nil
	case deposed(err):
		return relay.ReasonMoved
	case errors.Is(err, broker.ErrIllegal):
		result = wire.MessageIllegal
	case errors.Is(err, store.ErrNoTopic):
		result = wire.TopicNotExist
	case errors.Is(err, store.ErrForbidden):
		result = wire.NoPermission
	case errors.Is(err, store.ErrNoGroup):
		result = wire.SubscriptionGroupNotExist
	case errors.Is(err, store.ErrNoQueue), errors.Is(err, broker.ErrBadSetting):
		result = wire.InvalidParameter
	case errors.Is(err, store.ErrNoMessage):
		result = remoting.SystemError
	}
	return &remoting.Error{Result: result, Remark: err.Error()}
}
