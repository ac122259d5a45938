package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// PeerTLS names the PEM files for mutual TLS on the peer port. They are read again when they change.
type PeerTLS struct {
	CA   string `yaml:"ca"`
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
}

// PeerTLSIn names the files that `millrace certs` writes in dir.
func PeerTLSIn(dir string) PeerTLS {
	return PeerTLS{CA: filepath.Join(dir, "ca.crt"), Cert: filepath.Join(dir, "tls.crt"), Key: filepath.Join(dir, "tls.key")}
}

// Enabled reports whether any file is named.
func (t PeerTLS) Enabled() bool { return t != PeerTLS{} }

// PeerAddress turns HOST or HOST:PORT into host:port. Without a port it takes this server's own.
func (c *Config) PeerAddress(value string) (string, error) {
	return withPort(value, cmp.Or(c.Ports.Peer, Default().Ports.Peer))
}

func withPort(value string, usual uint16) (string, error) {
	host, port, err := net.SplitHostPort(value)
	if err != nil {
		host, port = strings.Trim(value, "[]"), strconv.Itoa(int(usual))
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || !dialable(host) {
		return "", fmt.Errorf("%q is not a host such as 10.0.0.5, or a host and port such as 10.0.0.5:%d", value, usual)
	}
	return net.JoinHostPort(host, port), nil
}

// PeerAddresses returns Peers with a port in every address. c must be valid.
func (c *Config) PeerAddresses() map[string]string { return c.withPeerPorts(c.Peers) }

func (c *Config) withPeerPorts(members map[string]string) map[string]string {
	addresses := make(map[string]string, len(members))
	for name, value := range members {
		addresses[name], _ = c.PeerAddress(value)
	}
	return addresses
}

// OpensPeerPort is false where the port would be open to callers who have proved nothing.
func (c *Config) OpensPeerPort() bool { return c.PeerTLS.Enabled() || isLoopback(c.Listen) }

func dialable(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return !addr.IsUnspecified()
	}
	return hostPattern.MatchString(host)
}

func isLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

func (c *Config) validatePeers() error {
	if t := c.PeerTLS; t.Enabled() && (t.CA == "" || t.Cert == "" || t.Key == "") {
		return errors.New("peerTLS needs all of ca, cert and key")
	}
	if len(c.Peers) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(c.Peers))
	local, err := c.validateMembers("peer", c.Peers)
	switch {
	case err != nil:
		return err
	case !c.Broker.Enabled:
		return errors.New("peers form a broker group, and broker.enabled is false")
	case c.Peers[c.Name] == "":
		return fmt.Errorf("name is %q, and must be one of the peers, %s: say which this server is with --name", c.Name, strings.Join(names, ", "))
	case !local && !c.PeerTLS.Enabled():
		return errors.New("a group beyond loopback needs mutual TLS: run `millrace certs DIR` once, copy DIR to every member, and add --peer-certs DIR (peerTLS in the file)")
	}
	return nil
}
