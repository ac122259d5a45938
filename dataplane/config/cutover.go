package config

import (
	"errors"
	"fmt"
	"strings"
)

// Cutover has the broker group join a running RocketMQ cluster, the one that is named as broker.cluster.
type Cutover struct {
	// NameServers are all of RocketMQ's, as HOST or HOST:PORT.
	NameServers []string `yaml:"nameServers,omitempty"`
	// Key and Secret are an administrator's on the RocketMQ brokers, if those ask for one.
	Key    string `yaml:"key,omitempty"`
	Secret Secret `yaml:"secret,omitempty"`
	// SecretFile names a file that holds the secret, in place of Secret.
	SecretFile string `yaml:"secretFile,omitempty"`
	// OrderedTopics are patterns of topics that are imported closed to sends, since more
	// queues would move their keys. Those that RocketMQ marks as ordered need not be listed.
	OrderedTopics []string `yaml:"orderedTopics,omitempty"`
}

// Addresses returns NameServers with a port in every address. An element may be a
// list as RocketMQ writes it, with semicolons.
func (c Cutover) Addresses() (addresses []string, err error) {
	for value := range strings.FieldsFuncSeq(strings.Join(c.NameServers, ";"), func(r rune) bool { return r == ';' || r == ' ' }) {
		address, err := withPort(value, Default().Ports.NameServer)
		if err != nil {
			return nil, fmt.Errorf("broker.cutover.nameServers: %w", err)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

func (c *Config) validateCutover() error {
	cutover := c.Broker.Cutover
	switch addresses, err := cutover.Addresses(); {
	case len(addresses) == 0:
		return err
	case !c.Broker.Enabled:
		return errors.New("broker.cutover registers a broker group, and broker.enabled is false")
	case c.StableHost() == "" || len(c.Peers) > 1 && c.Advertise == "":
		return errors.New("broker.cutover needs advertise: the one host at which RocketMQ's clients reach this group, whichever member leads")
	case (cutover.Key == "") != (cutover.Secret == "" && cutover.SecretFile == ""):
		return errors.New("broker.cutover needs both key and secret, or neither")
	}
	return nil
}

// CheckCutoverAccess refuses to draw a running cluster's clients to a group that would turn them all away.
// It is for a start only: a running server must always be able to lose its last user.
func (c *Config) CheckCutoverAccess() error {
	a := c.Access
	if len(c.Broker.Cutover.NameServers) == 0 || isLoopback(c.Listen) || len(a.Users) > 0 || a.UsersFile != "" || len(a.Anonymous.Topics) > 0 {
		return nil
	}
	return errors.New("broker.cutover brings RocketMQ's clients here, and all would be refused: " +
		"list their accounts as users (--users), or open their topics with access.anonymous.topics (--anonymous-topics)")
}
