package config

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"time"
)

const (
	day      = 24 * time.Hour
	nameRule = "%s is %q, and must be 1 to 127 letters, digits, dots, dashes or underscores"
)

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,126}$`)
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`)
)

// ListenAddr returns Listen as an address.
func (c *Config) ListenAddr() (netip.Addr, error) {
	if c.Listen == "localhost" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	addr, err := netip.ParseAddr(c.Listen)
	if err != nil {
		return addr, fmt.Errorf("listen is %q, and must be an IP address without a port, such as 127.0.0.1 or 0.0.0.0", c.Listen)
	}
	return addr.Unmap(), nil
}

// Validate names every setting that cannot work.
func (c *Config) Validate() error {
	_, err := c.ListenAddr()
	problems := []error{err, c.Access.Validate(), c.TLS.validate(), c.External.validate(), c.validatePeers(), c.validateJoin(), c.validateCutover(), c.validateTelemetry()}
	require := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	require(namePattern.MatchString(c.Name), nameRule, "name", c.Name)
	require(c.DataDir != "", "dataDir is empty")
	require(c.Advertise == "" || dialable(c.Advertise),
		"advertise is %q, and must be a host name or an IP address that clients can dial, without a port", c.Advertise)
	require(c.Broker.Enabled || c.Monitor.Enabled, "broker.enabled and monitor.enabled are both false")

	if b := c.Broker; b.Enabled {
		require(namePattern.MatchString(b.Name), nameRule, "broker.name", b.Name)
		require(namePattern.MatchString(b.Cluster), nameRule, "broker.cluster", b.Cluster)
		problems = append(problems, b.TransactionCheck.validate())
		require(b.Retention >= time.Minute, "broker.retention is %s, and must be at least 1m", b.Retention)
		require(b.ConsumerTimeout == 0 || b.ConsumerTimeout >= time.Second, "broker.consumerTimeout is %s, and must be at least 1s", b.ConsumerTimeout)
	}
	if c.Monitor.Enabled {
		problems = append(problems, c.Monitor.ValidateAnalysis())
	}
	return errors.Join(problems...)
}
