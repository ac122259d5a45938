// Package qmq turns QMQ's requests into calls on the broker. One port is meta server,
// broker and delay server, since their request codes do not overlap.
package qmq

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/roster"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/replica/relay"
	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/web/api"
)

// AddressPath is the URL that applications are configured with.
const AddressPath = "/meta/address"

const (
	// maxFrameBytes holds Java's batch of 30 messages at 1 MiB each, and is within what a member relays.
	maxFrameBytes = transport.MaxStreamFrameBytes - 1<<20
	// idleTimeout outlasts the clients' own, so that no close of ours crosses a register request.
	idleTimeout = 5 * time.Minute
)

// Groups is what a cluster.Service knows.
type Groups interface {
	Route(topic string, queues int) ([]cluster.Place, error)
	Offline(topic, group, client string) bool
}

// Options configures a Server.
type Options struct {
	Addr netip.AddrPort
	// Advertise is the host in routes. When it is empty, each client is given the address that it dialled.
	Advertise  string
	Outside    *relay.Outside
	BrokerName string
	Policy     access.Policy
	TLS        func() transport.TLS
	// Reserved reports whether another protocol keeps a topic for itself.
	Reserved func(topic []byte) bool
	// PeerPort and Peers carry clients between the members of a group. A lone server may have neither.
	PeerPort *peer.Server
	Peers    *peer.Client
	// Groups must lead whenever the Server does.
	Groups Groups
}

// Server serves QMQ clients while its member leads, and otherwise relays them. It is a broker.Observer.
type Server struct {
	env      env.Env
	opts     Options
	metrics  *metrics
	relay    *relay.Relay
	roster   *roster.Roster
	listener *transport.Server
	// port is known once it is open, which is before any route names it.
	port atomic.Uint32
	// waiting counts the requests that hold a goroutine or a timer here.
	waiting atomic.Int32

	// broker belongs to a term, and changes only while there is no session.
	broker *broker.Broker
	// subscribing counts the term's registrations that wait for a commit.
	subscribing sync.WaitGroup
}

// NewServer returns a server that knows no leader, and has yet to open its port.
func NewServer(e env.Env, opts Options) *Server {
	s := &Server{env: e, opts: opts, metrics: newMetrics(e), roster: roster.New(e.Clock, "qmq")}
	s.port.Store(uint32(opts.Addr.Port()))
	s.relay = relay.New(e, relay.Options{Name: "qmq", Protocol: rules{s}, WriteHold: sendHold, Client: opts.Peers, Server: opts.PeerPort})
	return s
}

// Listen opens the port.
func (s *Server) Listen() (err error) {
	s.listener, err = transport.Listen(s.env, transport.Options{
		Name: "qmq", Addrs: s.opts.Outside.Listen(s.opts.Addr), MaxFrameBytes: maxFrameBytes, IdleTimeout: idleTimeout, TLS: s.opts.TLS,
	}, s.relay)
	if err == nil {
		s.port.Store(uint32(s.Addr().Port()))
	}
	return err
}

// Addr returns the address that was opened.
func (s *Server) Addr() netip.AddrPort { return s.listener.Addrs()[0] }

// OutsideAddr returns the Outside port, which must be open.
func (s *Server) OutsideAddr() netip.AddrPort { return s.listener.Addrs()[1] }

// Lead serves clients from b.
func (s *Server) Lead(b *broker.Broker) {
	s.relay.Lead(func() func() {
		s.broker = b
		return func() {
			s.subscribing.Wait()
			b.SettleWrites() // a pull that is left open goes to the next leader
		}
	})
}

// Follow relays clients to leader, or holds their requests while none is known.
func (s *Server) Follow(leader peer.Member) { s.relay.Follow(leader) }

// Clients lists those that have sent or pulled lately. Only a leader has any.
func (s *Server) Clients() []api.Client { return s.roster.Clients() }

// Ready reports whether clients are served, here or by the leader.
func (s *Server) Ready() bool { return s.relay.Ready() }

// Close answers the requests under way and closes every connection. Call it before the broker closes.
func (s *Server) Close() error {
	if s.listener == nil {
		s.relay.Close()
		return nil
	}
	s.listener.StopAccepting()
	s.relay.Close()
	return s.listener.Close()
}

// ServeHTTP answers AddressPath with the host:port of this server's meta server.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host := s.opts.Advertise
	if reached, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && host == "" {
		host = reached.IP.String()
	}
	if ip, _ := netip.ParseAddr(host); ip.Is6() {
		http.Error(w, "QMQ's clients cannot read an IPv6 address: give the server a host name with --advertise", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprint(w, joinAddress(host, uint16(s.port.Load())))
}

func joinAddress(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// maxWaiting bounds Server.waiting.
const maxWaiting = 100_000

// beginWait must be followed by endWait, unless it fails.
func (s *Server) beginWait() error {
	if s.waiting.Add(1) > maxWaiting {
		s.endWait()
		return relay.ReasonFull
	}
	return nil
}

func (s *Server) endWait() { s.waiting.Add(-1) }
