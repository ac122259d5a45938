package node

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/transport"
)

// watchInterval is how often the files are read. Comparing what they hold, by their names,
// sees an edit, a rename and Kubernetes' swap of a link alike.
const watchInterval = 500 * time.Millisecond

// settings is a valid configuration with the content of the files that it names.
type settings struct {
	config    config.Config
	users     []config.User
	cert, key []byte
	// peerKey is read only if the administrator's secret comes from it.
	peerKey []byte
}

// reloader is the part of a Node that changes while it runs.
type reloader struct {
	mu sync.Mutex
	// started is the configuration as Start was given it.
	started config.Config
	applied settings
	tls     atomic.Pointer[transport.TLS]
	// adminFile is set while there is a generated administrator.
	adminFile string
	stale     prometheus.Gauge
}

func (n *Node) startAccess() error {
	n.live.stale = promauto.With(n.env.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "millrace_config_refused", Help: "1 while the configuration files have a fault, and older settings apply.",
	})
	s, err := n.readSettings(n.config)
	if err != nil {
		return err
	}
	n.live.started = n.config
	if cutover := &n.config.Broker.Cutover; cutover.SecretFile != "" {
		content, err := n.env.ReadFile(cutover.SecretFile)
		if err != nil {
			return fmt.Errorf("reading broker.cutover.secretFile: %w", err)
		}
		cutover.Secret = config.SecretIn(content)
	}
	return n.applyAccess(s)
}

// offeredTLS is what the client ports and HTTP offer to a new connection.
func (n *Node) offeredTLS() transport.TLS { return *n.live.tls.Load() }

func (n *Node) readSettings(c config.Config) (s settings, err error) {
	if err := c.Validate(); err != nil {
		return s, err
	}
	s.config = c
	if s.users, err = n.readUsers(c.Access); err != nil {
		return s, err
	}
	read := func(path string) (content []byte) {
		if err == nil {
			content, err = n.env.ReadFile(path)
		}
		return content
	}
	if c.TLS.Effective() != config.TLSDisabled {
		s.cert, s.key = read(c.TLS.Cert), read(c.TLS.Key)
	}
	if len(s.users) == 0 && !n.policy.Open() && n.config.PeerTLS.Enabled() {
		s.peerKey = read(n.config.PeerTLS.Key)
	}
	return s, err
}

func (n *Node) readUsers(a config.Access) ([]config.User, error) {
	var listed []config.User
	if a.UsersFile != "" {
		content, err := n.env.ReadFile(a.UsersFile)
		if err != nil {
			return nil, fmt.Errorf("reading the users file: %w", err)
		}
		if listed, err = config.ReadUsers(bytes.NewReader(content)); err != nil {
			return nil, fmt.Errorf("%s: %w", a.UsersFile, err)
		}
	}
	a.Users = slices.Concat(listed, a.Users)
	for i := range a.Users {
		if u := &a.Users[i]; u.SecretFile != "" && u.Secret == "" {
			content, err := n.env.ReadFile(u.SecretFile)
			if err != nil {
				return nil, fmt.Errorf("reading the secret of user %.130q: %w", u.Key, err)
			}
			u.Secret, u.SecretFile = config.SecretIn(content), ""
		}
	}
	return a.Users, a.Validate()
}

// applyAccess changes both users and certificates, or neither.
func (n *Node) applyAccess(s settings) (err error) {
	offer := transport.TLS{Required: s.config.TLS.Effective() == config.TLSRequired}
	if s.config.TLS.Effective() != config.TLSDisabled {
		pair, err := tls.X509KeyPair(s.cert, s.key)
		if err != nil {
			return fmt.Errorf("loading %s and %s: %w", s.config.TLS.Cert, s.config.TLS.Key, err)
		}
		offer.Config = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	}
	rights := s.config.Access
	if rights.Users, err = n.withAdministrator(s); err != nil {
		return err
	}
	n.policy.Update(rights)
	n.live.tls.Store(&offer)
	n.live.applied = s
	return nil
}

// Reload applies what can change in a running server, and reads the users and the certificate
// again. After a fault in any of them nothing has changed.
func (n *Node) Reload(c config.Config) error {
	s, err := n.readSettings(c)
	if err != nil {
		return err
	}
	return n.apply(s)
}

func (n *Node) apply(s settings) error {
	n.live.mu.Lock()
	defer n.live.mu.Unlock()
	before := n.live.applied
	if reflect.DeepEqual(before, s) {
		return nil
	}
	if err := n.turnOnFormat(s.config.Format); err != nil {
		return err
	}
	if err := n.applyAccess(s); err != nil {
		return err
	}
	if n.monitor != nil && s.config.Monitor.Enabled {
		if err := n.monitor.Configure(s.config.Monitor); err != nil {
			return err
		}
	}
	n.reloadTelemetry(s.config)
	n.reloadOutside(s.config)
	n.env.Log.Info("Reloaded the configuration", "changed", config.ChangedKeys(before.config, s.config), "users", len(s.users))
	if waiting := config.ChangedKeys(n.live.started.Fixed(), s.config.Fixed()); len(waiting) > 0 {
		n.env.Log.Info("Some changes need a restart", "keys", waiting)
	}
	return nil
}

// Watch reloads whenever load, or a file that its result names, gives something new. Call it at most once.
func (n *Node) Watch(load func() (config.Config, error)) {
	type reading struct {
		settings settings
		fault    string
	}
	var last, handled reading
	look := func() {
		c, err := load()
		var now reading
		if err == nil {
			now.settings, err = n.readSettings(c)
		}
		if err != nil {
			now = reading{fault: err.Error()}
		}
		// Two readings must agree, so that a file is not taken while it is being written.
		settled := reflect.DeepEqual(now, last)
		if last = now; !settled || reflect.DeepEqual(now, handled) {
			return
		}
		if handled = now; err == nil {
			err = n.apply(now.settings)
		}
		if n.live.stale.Set(0); err != nil {
			n.live.stale.Set(1)
			n.env.Log.Error(err, "Cannot reload the configuration, so the last good one stays in use")
		}
	}
	ticker, stop := n.env.Clock.NewTicker(watchInterval), make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer ticker.Stop()
		for {
			select {
			case <-ticker.Chan():
				look()
			case <-stop:
				return
			}
		}
	})
	n.closers = append(n.closers, func() error {
		close(stop)
		watcher.Wait()
		return nil
	})
}
