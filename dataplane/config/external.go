package config

import (
	"errors"
	"fmt"
)

// External opens a second set of ports, for clients that come through a load balancer or a
// NAT and so cannot dial the addresses that others are given.
type External struct {
	Enabled bool          `yaml:"enabled"`
	Ports   ExternalPorts `yaml:"ports"`
	// Anonymous lets these clients use what access.anonymous opens. QMQ's port is opened only with it.
	Anonymous bool `yaml:"anonymous,omitempty"`
	// Address is what they dial to reach this server's ports. Until it is set, they are given the usual one.
	Address ExternalAddress `yaml:"address,omitempty"`
	// Groups holds the same for the cluster's other broker groups, by name.
	Groups map[string]ExternalAddress `yaml:"groups,omitempty"`
}

// ExternalPorts are opened on the listen address. Port 0 lets the system choose.
type ExternalPorts struct {
	// Broker is the name server too.
	Broker uint16 `yaml:"broker"`
	QMQ    uint16 `yaml:"qmq"`
	// HTTP serves only QMQ's meta address and CAT's router.
	HTTP uint16 `yaml:"http"`
}

// ExternalAddress is a host, and its ports that lead to a server. CAT's leads to the usual CAT port.
type ExternalAddress struct {
	Host   string `yaml:"host"`
	Broker uint16 `yaml:"broker,omitempty"`
	QMQ    uint16 `yaml:"qmq,omitempty"`
	CAT    uint16 `yaml:"cat,omitempty"`
	HTTP   uint16 `yaml:"http,omitempty"`
}

func (e External) validate() error {
	var problems []error
	check := func(key string, a ExternalAddress) {
		switch {
		case a == ExternalAddress{}:
		case !e.Enabled:
			problems = append(problems, fmt.Errorf("%s is set, and external.enabled is false", key))
		case !dialable(a.Host):
			problems = append(problems, fmt.Errorf("%s.host is %q, and must be a host name or an IP address that clients can dial, without a port", key, a.Host))
		case a.Broker == 0 && (a.CAT == 0 || a.HTTP == 0):
			problems = append(problems, fmt.Errorf("%s needs the ports that clients dial: broker, or for a monitor cat and http", key))
		}
	}
	check("external.address", e.Address)
	for name, address := range e.Groups {
		check("external.groups."+name, address)
	}
	return errors.Join(problems...)
}
