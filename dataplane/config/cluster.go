package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
)

// StableHost is the host at which other groups, and their clients, reach this group. It
// is empty if the server listens on every address and advertises none.
func (c *Config) StableHost() string {
	if host := cmp.Or(c.Advertise, c.Listen); dialable(host) {
		return host
	}
	return ""
}

// Seeds returns Broker.Join with a port in every address. c must be valid.
func (c *Config) Seeds() (seeds []string) {
	for _, value := range c.Broker.Join {
		address, _ := c.PeerAddress(value)
		seeds = append(seeds, address)
	}
	return seeds
}

func (c *Config) validateJoin() error {
	if len(c.Broker.Join) == 0 {
		return nil
	}
	local := isLoopback(c.Listen)
	for _, value := range c.Broker.Join {
		address, err := c.PeerAddress(value)
		if err != nil {
			return fmt.Errorf("broker.join: %w", err)
		}
		host, _, _ := net.SplitHostPort(address)
		local = local && isLoopback(host)
	}
	switch {
	case !c.Broker.Enabled:
		return errors.New("broker.join makes a broker group part of a cluster, and broker.enabled is false")
	case c.StableHost() == "":
		return fmt.Errorf("listen is %s, so broker.join needs advertise: the host at which other groups and their clients reach this group", c.Listen)
	case !local && !c.PeerTLS.Enabled():
		return errors.New("a cluster beyond loopback needs mutual TLS: run `millrace certs DIR` once, copy DIR to every member of every group, and add --peer-certs DIR (peerTLS in the file)")
	}
	return nil
}
