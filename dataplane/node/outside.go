package node

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/protocol/qmq"
	"github.com/millrace/millrace/dataplane/replica/relay"
)

// Limits of the external HTTP port, where a client asks one short question every few minutes.
const (
	discoveryConns       = 1024
	discoveryTimeout     = 5 * time.Second
	discoveryHeaderBytes = 8 << 10
)

// outside is what clients of the external ports are told.
type outside struct {
	settings  atomic.Pointer[config.External]
	discovery atomic.Pointer[http.ServeMux]
}

// outsidePort is nil unless external ports are enabled.
func (n *Node) outsidePort(listen uint16, dialled func(config.ExternalAddress) uint16) *relay.Outside {
	if !n.config.External.Enabled {
		return nil
	}
	return &relay.Outside{Addr: n.port(listen), Anonymous: n.config.External.Anonymous, Locate: func(group string) (string, uint16) {
		settings := n.outside.settings.Load()
		address := settings.Address
		if group != "" {
			address = settings.Groups[group]
		}
		return address.Host, dialled(address)
	}}
}

// outsideQMQ is nil without anonymous access, since QMQ's clients have no credentials.
func (n *Node) outsideQMQ() *relay.Outside {
	if !n.config.External.Anonymous {
		return nil
	}
	return n.outsidePort(n.config.External.Ports.QMQ, func(a config.ExternalAddress) uint16 { return a.QMQ })
}

// startOutside opens the external HTTP port. It serves addresses alone, so that no metric or status leaves that way.
func (n *Node) startOutside() error {
	c := n.config.External
	if !c.Enabled {
		return nil
	}
	if n.broker != nil {
		if n.addresses.ExternalBroker = n.rocketmq.OutsideAddr(); c.Anonymous {
			n.addresses.ExternalQMQ = n.qmq.OutsideAddr()
		}
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(n.port(c.Ports.HTTP)))
	if err != nil {
		return err
	}
	n.addresses.ExternalHTTP = n.port(netip.MustParseAddrPort(listener.Addr().String()).Port())
	n.reloadOutside(n.config)
	server := &http.Server{
		Handler:     http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { n.outside.discovery.Load().ServeHTTP(w, r) }),
		ReadTimeout: discoveryTimeout, WriteTimeout: discoveryTimeout, MaxHeaderBytes: discoveryHeaderBytes,
	}
	server.SetKeepAlivesEnabled(false)
	n.own(server)
	go func() {
		if err := server.Serve(cat.RepairRequests(netutil.LimitListener(listener, discoveryConns))); !errors.Is(err, http.ErrServerClosed) {
			n.failed <- fmt.Errorf("serving the external HTTP port: %w", err)
		}
	}()
	return nil
}

// reloadOutside applies the external addresses of a valid configuration.
func (n *Node) reloadOutside(c config.Config) {
	mux, at := http.NewServeMux(), c.External.Address
	if at.QMQ != 0 && n.addresses.ExternalQMQ.IsValid() {
		mux.HandleFunc(qmq.AddressPath, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, net.JoinHostPort(at.Host, strconv.Itoa(int(at.QMQ))))
		})
	}
	if at.CAT != 0 && n.monitor != nil {
		router := cat.NewRouter(cat.RouterOptions{Advertise: at.Host, CATPort: at.CAT, HTTPPort: at.HTTP})
		router.SetRules(c.Monitor.Router)
		mux.Handle(cat.RouterPrefix, router)
	}
	n.outside.settings.Store(&c.External)
	n.outside.discovery.Store(mux)
}
