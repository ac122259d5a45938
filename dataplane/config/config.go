// Package config describes the server's configuration file. The operator writes
// the file from these same types.
package config

import "time"

// Config is everything that `millrace run` can be told.
type Config struct {
	// Name identifies this server in its group and in status output.
	Name    string `yaml:"name"`
	DataDir string `yaml:"dataDir"`
	// Listen is the IP address on which every port is opened.
	Listen string `yaml:"listen"`
	// Advertise is the host that routes hand to clients. When it is empty, each
	// client is given the address that it dialled.
	Advertise string   `yaml:"advertise"`
	Ports     Ports    `yaml:"ports"`
	Broker    Broker   `yaml:"broker"`
	Monitor   Monitor  `yaml:"monitor"`
	Access    Access   `yaml:"access"`
	TLS       TLS      `yaml:"tls,omitempty"`
	External  External `yaml:"external,omitempty"`
	// Peers are the members of this server's broker group, itself included, as HOST or
	// HOST:PORT by name. They found the group or lead to it, and never remove a member.
	Peers   map[string]string `yaml:"peers,omitempty"`
	PeerTLS PeerTLS           `yaml:"peerTLS,omitempty"`
	// Format is the disk and peer format to write. Zero is the first, whatever the release.
	Format int `yaml:"format,omitempty"`
}

// Ports are TCP ports. Port 0 lets the system choose.
type Ports struct {
	NameServer uint16 `yaml:"nameServer"`
	Broker     uint16 `yaml:"broker"`
	VIP        uint16 `yaml:"vip"`
	QMQ        uint16 `yaml:"qmq"`
	CAT        uint16 `yaml:"cat"`
	HTTP       uint16 `yaml:"http"`
	Peer       uint16 `yaml:"peer"`
}

// Broker configures messaging.
type Broker struct {
	Enabled bool `yaml:"enabled"`
	// Name is the broker group's name in routes.
	Name    string `yaml:"name"`
	Cluster string `yaml:"cluster"`
	// Join lists other groups of the cluster, as HOST or HOST:PORT of their peer port. A new
	// group takes no sends until one that is in the cluster has answered, or all have.
	// The group's own address may be among them.
	Join []string `yaml:"join,omitempty"`
	// Retention is how long consumed messages are kept, and how long a silent
	// group still counts as live.
	Retention time.Duration `yaml:"retention"`
	// ConsumerTimeout is how long a QMQ consumer may be silent before its messages go to others.
	ConsumerTimeout time.Duration `yaml:"consumerTimeout,omitempty"`
	// MaxDisk bounds the broker's files. Zero leaves the volume as the bound.
	MaxDisk Bytes   `yaml:"maxDisk"`
	Flows   Flows   `yaml:"flows,omitempty"`
	Cutover Cutover `yaml:"cutover,omitempty"`
	// TransactionCheck is for RocketMQ's transactional messages.
	TransactionCheck TransactionCheck `yaml:"transactionCheck,omitempty"`
}

// Monitor configures monitoring.
type Monitor struct {
	Enabled   bool             `yaml:"enabled"`
	Period    Period           `yaml:"period"`
	Retention MonitorRetention `yaml:"retention"`
	// ExcludeDomains are patterns whose trees are counted as refused.
	ExcludeDomains []string `yaml:"excludeDomains"`
	Analysis       `yaml:",inline"`
	// MaxDisk bounds the monitor's files. Zero means the volume, or a quarter of
	// it when the broker runs too.
	MaxDisk Bytes `yaml:"maxDisk"`
	// Shards are the monitors that answer as one, this one included, as HOST or
	// HOST:PORT of their peer port by name.
	Shards map[string]string `yaml:"shards,omitempty"`
	// Leaving names shards that are to hand their reports and traces to the others.
	Leaving []string     `yaml:"leaving,omitempty"`
	Router  []RouterRule `yaml:"router,omitempty"`
	Alerts  Alerts       `yaml:"alerts,omitempty"`
}

// Period says how time is cut into reports.
type Period struct {
	Duration    time.Duration `yaml:"duration"`
	Ahead       time.Duration `yaml:"ahead"`
	Grace       time.Duration `yaml:"grace"`
	MaxLateness time.Duration `yaml:"maxLateness"`
	// TimeZone is the IANA name of the zone in which days begin. Empty means UTC.
	TimeZone string `yaml:"timeZone,omitempty"`
}

// MonitorRetention says how long raw trees and reports are kept.
type MonitorRetention struct {
	Traces  time.Duration `yaml:"traces"`
	Reports time.Duration `yaml:"reports"`
}

// Default returns the configuration of `millrace run` without flags.
func Default() Config {
	return Config{
		Name:    "n0",
		DataDir: "data",
		Listen:  "127.0.0.1",
		Ports:   Ports{NameServer: 9876, Broker: 10911, VIP: 10909, QMQ: 20881, CAT: 2280, HTTP: 8080, Peer: 7700},
		Broker:  Broker{Enabled: true, Name: "millrace", Cluster: "DefaultCluster", Retention: 72 * time.Hour, ConsumerTimeout: time.Minute},
		Monitor: Monitor{
			Enabled:   true,
			Period:    Period{Duration: time.Hour, Ahead: 3 * time.Minute, Grace: 3 * time.Minute, MaxLateness: 24 * time.Hour},
			Retention: MonitorRetention{Traces: 24 * time.Hour, Reports: 90 * 24 * time.Hour},
		},
	}
}
