package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"
)

// Limits of the settings in this file.
const (
	MaxShards = 64
	// MinSample keeps well clear of zero, which crashes the host process of a C client.
	MinSample = 0.0001
)

// RouterRule tells the CAT clients of some domains how much to send. The first rule that matches applies.
type RouterRule struct {
	// Domains are patterns, in which "*" stands for any run of characters.
	Domains []string `yaml:"domains"`
	// Sample is the share of trees that are sent whole, from MinSample to 1, the default.
	// Clients tally the rest, so counts stay exact.
	Sample *float64 `yaml:"sample,omitempty"`
	// Block tells the clients to send nothing.
	Block bool `yaml:"block,omitempty"`
}

// Flows says where a broker reports its own message flows.
type Flows struct {
	// Monitor is the HOST or HOST:PORT of a monitor's CAT port. When it is empty the flows
	// go to this server's own monitor, if that is enabled.
	Monitor string `yaml:"monitor,omitempty"`
	// Domain is the domain of the reports, "millrace" by default.
	Domain string `yaml:"domain,omitempty"`
	// Interval is the time between reports, 5s by default.
	Interval time.Duration `yaml:"interval,omitempty"`
}

// WithDefaults fills in what was left out, the monitor's port included. f must be valid.
func (f Flows) WithDefaults() Flows {
	if f.Monitor != "" {
		f.Monitor, _ = withPort(f.Monitor, Default().Ports.CAT)
	}
	f.Domain, f.Interval = cmp.Or(f.Domain, "millrace"), cmp.Or(f.Interval, 5*time.Second)
	return f
}

// ShardAddresses returns Monitor.Shards with a port in every address. c must be valid.
func (c *Config) ShardAddresses() map[string]string { return c.withPeerPorts(c.Monitor.Shards) }

// validateTelemetry checks the shards, the router, the alerts and the flows.
func (c *Config) validateTelemetry() error {
	problems := []error{c.validateShards(), c.validateLeaving(), c.Broker.Flows.validate(), c.Monitor.Alerts.Validate()}
	for i, rule := range c.Monitor.Alerts.Rules {
		if running, needed := c.Monitor.Analyzers, rule.Kind.Analyzer(); len(running) > 0 && !slices.Contains(running, needed) {
			problems = append(problems, fmt.Errorf("monitor.alerts.rules[%d] reads the %s report, and monitor.analyzers lacks it", i, needed))
		}
	}
	for i, rule := range c.Monitor.Router {
		if len(rule.Domains) == 0 {
			problems = append(problems, fmt.Errorf(`monitor.router[%d] names no domains: write ["*"] for all`, i))
		}
		if s := rule.Sample; s != nil && !(*s >= MinSample && *s <= 1) {
			problems = append(problems, fmt.Errorf("monitor.router[%d].sample is %v, and must be from %v to 1: to have nothing sent, write block: true", i, *s, MinSample))
		}
	}
	return errors.Join(problems...)
}

func (c *Config) validateShards() error {
	shards := c.Monitor.Shards
	if len(shards) == 0 {
		return nil
	}
	local, err := c.validateMembers("shard", shards)
	switch {
	case err != nil:
		return err
	case !c.Monitor.Enabled:
		return errors.New("monitor.shards is set, and monitor.enabled is false")
	case len(shards) > MaxShards:
		return fmt.Errorf("monitor.shards has %d entries, and the limit is %d", len(shards), MaxShards)
	case shards[c.Name] == "":
		return fmt.Errorf("name is %q, and must be one of monitor.shards, %s: say which this server is with --name", c.Name, strings.Join(slices.Sorted(maps.Keys(shards)), ", "))
	case !local && !c.PeerTLS.Enabled():
		return errors.New("shards beyond loopback need mutual TLS: run `millrace certs DIR` once, copy DIR to every shard, and add --peer-certs DIR (peerTLS in the file)")
	}
	return nil
}

func (c *Config) validateLeaving() error {
	staying := maps.Clone(c.Monitor.Shards)
	for _, name := range c.Monitor.Leaving {
		if c.Monitor.Shards[name] == "" {
			return fmt.Errorf("monitor.leaving names %.64q, which must stay in monitor.shards until it has handed over", name)
		}
		if delete(staying, name); len(staying) == 0 {
			return errors.New("monitor.leaving names every shard, and one must stay to take their data")
		}
	}
	return nil
}

// validateMembers checks peer ports by name, and reports whether they and this server are all on loopback.
func (c *Config) validateMembers(noun string, members map[string]string) (local bool, err error) {
	owners, local := map[string]string{}, isLoopback(c.Listen)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		address, err := c.PeerAddress(members[name])
		switch {
		case !namePattern.MatchString(name):
			return false, fmt.Errorf(nameRule, "a name in "+noun+"s", name)
		case err != nil:
			return false, fmt.Errorf("%s %s: %w", noun, name, err)
		case owners[address] != "":
			return false, fmt.Errorf("%ss %s and %s have the same address, %s", noun, owners[address], name, address)
		}
		host, _, _ := net.SplitHostPort(address)
		owners[address], local = name, local && isLoopback(host)
	}
	return local, nil
}

func (f Flows) validate() error {
	if _, err := withPort(f.Monitor, Default().Ports.CAT); f.Monitor != "" && err != nil {
		return fmt.Errorf("broker.flows.monitor: %w", err)
	}
	if f.Domain != "" && !namePattern.MatchString(f.Domain) {
		return fmt.Errorf(nameRule, "broker.flows.domain", f.Domain)
	}
	if f.Interval != 0 && (f.Interval < 100*time.Millisecond || f.Interval > time.Minute) {
		return fmt.Errorf("broker.flows.interval is %s, and must be from 100ms to 1m", f.Interval)
	}
	return nil
}
