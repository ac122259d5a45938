// Package node wires a configuration into a running server.
package node

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/backup"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/flows"
	"github.com/millrace/millrace/dataplane/manage"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/alert"
	"github.com/millrace/millrace/dataplane/monitor/shard"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/protocol/qmq"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web"
)

// Addresses are the ports that a node has opened. The others are invalid.
type Addresses struct {
	NameServer, Broker, VIP, QMQ, CAT, HTTP, Peer netip.AddrPort
	ExternalBroker, ExternalQMQ, ExternalHTTP     netip.AddrPort
}

// Node is a running server.
type Node struct {
	env      env.Env
	config   config.Config
	version  string
	listen   netip.Addr
	policy   access.Policy
	live     reloader
	registry *prometheus.Registry

	peerPort   *peer.Server
	peers      *peer.Client
	broker     *broker.Host
	rocketmq   *rocketmq.Server
	qmq        *qmq.Server
	managing   *manage.Service
	consumers  *web.Consumers
	monitor    *monitor.Monitor
	shards     *shard.Set
	flows      *flows.Reporter
	alerts     *alert.Service
	router     *cat.Router
	addresses  Addresses
	leaderView leaderView
	lag        lagView
	outside    outside
	stopping   atomic.Bool
	format     atomic.Int64
	// closeCAT may be called more than once.
	closeCAT func() error
	// failed takes an error from each HTTP port and one from the peer port.
	failed chan error
	// closers run in reverse order.
	closers []func() error
}

// Start recovers the data directory and opens the ports. When it returns, a lone server
// serves requests, and a member of a group holds them until it has found the leader.
func Start(e env.Env, c config.Config, version string) (*Node, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	n := &Node{env: e, config: c, version: version, registry: prometheus.NewRegistry(), failed: make(chan error, 3)}
	if err := n.turnOnFormat(c.Format); err != nil {
		return nil, err
	}
	n.listen, _ = c.ListenAddr()
	n.policy = access.NewPolicy(n.listen, c.Access)
	n.outside.settings.Store(&c.External)
	n.env.Metrics = n.registry
	n.registry.MustRegister(n.policy.Metrics(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for _, step := range []func() error{n.lockDataDir, n.startAccess, n.openPeerPort, n.startBroker, n.startMonitor, n.startShard, n.startFlows, n.startWeb, n.startOutside, n.serveOperator} {
		if err := step(); err != nil {
			return nil, errors.Join(err, n.Close())
		}
	}
	n.closers = append(n.closers, n.withdraw)
	return n, nil
}

// Addresses returns the ports that were opened.
func (n *Node) Addresses() Addresses { return n.addresses }

// Wait returns nil when done is closed, or the failure that has stopped the node before that.
func (n *Node) Wait(done <-chan struct{}) error {
	var brokerFailed, monitorFailed <-chan error
	if n.broker != nil {
		brokerFailed = n.broker.Failed()
	}
	if n.monitor != nil {
		monitorFailed = n.monitor.Failed()
	}
	select {
	case <-done:
		return nil
	case err := <-brokerFailed:
		return err
	case err := <-monitorFailed:
		return err
	case err := <-n.failed:
		return err
	}
}

// Close goes unready, hands the lead over, answers the requests under way, saves all state and closes the ports.
func (n *Node) Close() (err error) {
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	n.closers = nil
	return err
}

func (n *Node) own(c io.Closer) { n.closers = append(n.closers, c.Close) }

func (n *Node) path(name string) string { return n.env.FS.PathJoin(n.config.DataDir, name) }

func (n *Node) port(port uint16) netip.AddrPort { return netip.AddrPortFrom(n.listen, port) }

func (n *Node) lockDataDir() error {
	lock, err := n.env.LockDir(n.config.DataDir)
	if err != nil {
		return err
	}
	n.own(lock)
	return backup.Prepare(n.env, n.config.DataDir)
}

func (n *Node) startMonitor() (err error) {
	c := n.config.Monitor
	if !c.Enabled {
		return nil
	}
	opts := monitor.Options{Decode: cat.Decode, Period: c.Period, Retention: c.Retention, ExcludeDomains: c.ExcludeDomains, Analysis: c.Analysis, MaxBytes: int64(c.MaxDisk)}
	opts.Leaving = slices.Contains(c.Leaving, n.config.Name)
	if n.broker != nil {
		// Monitoring must never be why a send is refused.
		opts.KeepFreeBytes = n.broker.ComfortBytes()
		if opts.MaxBytes == 0 {
			volume, err := n.env.FS.GetDiskUsage(n.config.DataDir)
			if err != nil {
				return err
			}
			opts.MaxBytes = int64(volume.TotalBytes / 4)
		}
	}
	if n.monitor, err = monitor.Open(n.env.Named("monitor"), n.path(backup.MonitorDir), opts); err != nil {
		return err
	}
	n.own(n.monitor)
	server, err := cat.Listen(n.env.Named("cat"), n.port(n.config.Ports.CAT), n.monitor)
	if err != nil {
		return err
	}
	n.closeCAT = sync.OnceValue(server.Close)
	n.closers = append(n.closers, n.closeCAT)
	n.addresses.CAT = server.Addrs()[0]
	return nil
}

func (n *Node) startWeb() error {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(n.port(n.config.Ports.HTTP)))
	if err != nil {
		return err
	}
	n.addresses.HTTP = n.port(netip.MustParseAddrPort(listener.Addr().String()).Port())
	opts := web.Options{Status: n.status, Ready: n.ready, Monitor: n.monitor, Policy: n.policy, TLS: n.offeredTLS, Metrics: n.registry, Advertise: n.config.Advertise}
	opts.Sessions = n.sessionOptions()
	opts.Discovery = map[string]http.Handler{}
	if n.qmq != nil {
		opts.Discovery[qmq.AddressPath], opts.Consumers, opts.Broker = n.qmq, n.consumers, n.managing
	}
	if n.monitor != nil {
		opts.Report, opts.Trace, opts.Alerts = n.shards.Report, n.shards.Trace, n.alerts.List
		n.router = cat.NewRouter(cat.RouterOptions{Advertise: n.config.Advertise, CATPort: n.addresses.CAT.Port(), HTTPPort: n.addresses.HTTP.Port()})
		n.router.SetRules(n.config.Monitor.Router)
		opts.Discovery[cat.RouterPrefix] = n.router
	}
	opts.Backup = &backup.Source{Env: n.env, DataDir: n.config.DataDir, Server: n.config.Name, Version: n.version, Monitor: n.monitor}
	if n.broker != nil {
		opts.Backup.Seat = n.broker.Seat()
	}
	server := web.New(n.env.Named("http"), opts)
	n.own(server)
	go func() {
		if err := server.Serve(cat.RepairRequests(listener)); err != nil {
			n.failed <- fmt.Errorf("serving HTTP: %w", err)
		}
	}()
	return nil
}
