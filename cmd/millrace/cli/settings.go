package cli

import (
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/millrace/millrace/dataplane/config"
)

var portFlags = []struct {
	name, usage string
	field       func(*config.Config) *uint16
}{
	{"namesrv-port", "RocketMQ name server port", func(c *config.Config) *uint16 { return &c.Ports.NameServer }},
	{"broker-port", "RocketMQ broker port", func(c *config.Config) *uint16 { return &c.Ports.Broker }},
	{"vip-port", "RocketMQ VIP channel port, which clients expect 2 below the broker's", func(c *config.Config) *uint16 { return &c.Ports.VIP }},
	{"qmq-port", "QMQ meta server and broker port", func(c *config.Config) *uint16 { return &c.Ports.QMQ }},
	{"cat-port", "CAT ingest port", func(c *config.Config) *uint16 { return &c.Ports.CAT }},
	{"http-port", "HTTP port", func(c *config.Config) *uint16 { return &c.Ports.HTTP }},
	{"peer-port", "port for the members of a group", func(c *config.Config) *uint16 { return &c.Ports.Peer }},
}

// settings lays the flags of `run` over the configuration file, and that over the defaults.
type settings struct {
	flags     *pflag.FlagSet
	file      string
	overrides []func(*config.Config)
}

func newSettings(flags *pflag.FlagSet) *settings {
	s := &settings{flags: flags}
	flags.SortFlags = false
	flags.StringVar(&s.file, "config", "", "configuration `FILE`, in YAML")
	bind(s, flags.String, "data-dir", "`DIR` for all stored data", func(c *config.Config) *string { return &c.DataDir })
	bind(s, flags.String, "listen", "IP address on which every port is opened", func(c *config.Config) *string { return &c.Listen })
	bind(s, flags.String, "advertise", "`HOST` that clients are told to dial (default: the one they dialled)", func(c *config.Config) *string { return &c.Advertise })
	bind(s, flags.String, "name", "this server's name", func(c *config.Config) *string { return &c.Name })
	bind(s, s.peersFlag, "peers", "the members of this server's group, itself included, as `NAME=HOST[:PORT],...`", func(c *config.Config) *map[string]string { return &c.Peers })
	bind(s, s.certsFlag, "peer-certs", certsUsage, func(c *config.Config) *config.PeerTLS { return &c.PeerTLS })
	bind(s, flags.String, "group", "`NAME` of this server's broker group, as routes give it", func(c *config.Config) *string { return &c.Broker.Name })
	bind(s, flags.String, "cluster", "`NAME` of the cluster of groups", func(c *config.Config) *string { return &c.Broker.Cluster })
	bind(s, flags.StringSlice, "join", "other groups of the cluster, as `HOST[:PORT],...`", func(c *config.Config) *[]string { return &c.Broker.Join })
	bind(s, flags.Duration, "retention", "how long messages are kept", func(c *config.Config) *time.Duration { return &c.Broker.Retention })
	bind(s, flags.Duration, "period", "length of a report period", func(c *config.Config) *time.Duration { return &c.Monitor.Period.Duration })
	bind(s, flags.Duration, "period-grace", "how long after its end a period is sealed", func(c *config.Config) *time.Duration { return &c.Monitor.Period.Grace })
	bind(s, flags.String, "users", "`FILE` of users and their rights", func(c *config.Config) *string { return &c.Access.UsersFile })
	bind(s, flags.String, "tls-cert", "PEM `FILE` of the certificate for clients and HTTP", func(c *config.Config) *string { return &c.TLS.Cert })
	bind(s, flags.String, "tls-key", "PEM `FILE` of that certificate's key", func(c *config.Config) *string { return &c.TLS.Key })
	bind(s, flags.String, "tls-mode", "`MODE`: disabled, permissive (the default with a certificate) or required", func(c *config.Config) *string { return (*string)(&c.TLS.Mode) })
	bind(s, flags.StringSlice, "anonymous-topics", "topic patterns open to anybody, when listening beyond loopback",
		func(c *config.Config) *[]string { return &c.Access.Anonymous.Topics })
	bind(s, flags.StringSlice, "anonymous-reports", "domain patterns whose reports are open to anybody, when listening beyond loopback",
		func(c *config.Config) *[]string { return &c.Access.Anonymous.Reports })
	for _, port := range portFlags {
		bind(s, flags.Uint16, port.name, port.usage, port.field)
	}
	return s
}

// bind defines a flag that, if it is given, overrides one field.
func bind[T any](s *settings, define func(name string, value T, usage string) *T, name, usage string, field func(*config.Config) *T) {
	value := define(name, *field(new(config.Default())), usage)
	s.overrides = append(s.overrides, func(c *config.Config) {
		if s.flags.Changed(name) {
			*field(c) = *value
		}
	})
}

// peersFlag refuses a repeated name, of which pflag's own maps keep the last.
func (s *settings) peersFlag(name string, _ map[string]string, usage string) *map[string]string {
	peers := map[string]string{}
	s.flags.Func(name, usage, func(list string) error {
		for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
			member, host, ok := strings.Cut(item, "=")
			if _, repeated := peers[member]; !ok || repeated {
				return fmt.Errorf("%q must be NAME=HOST with a name of its own, as in n0=10.0.0.5,n1=10.0.0.6", item)
			}
			peers[member] = host
		}
		return nil
	})
	return &peers
}

const certsUsage = "`DIR` from \"millrace certs\", for mutual TLS on the peer port"

func (s *settings) certsFlag(name string, files config.PeerTLS, usage string) *config.PeerTLS {
	s.flags.Func(name, usage, func(dir string) error {
		files = config.PeerTLSIn(dir)
		return nil
	})
	return &files
}

func (s *settings) resolve() (config.Config, error) {
	c := config.Default()
	if s.file != "" {
		file, err := os.Open(s.file)
		if err != nil {
			return c, err
		}
		defer file.Close()
		if err := c.Read(file); err != nil {
			return c, fmt.Errorf("%s: %w", s.file, err)
		}
	}
	for _, override := range s.overrides {
		override(&c)
	}
	return c, nil
}
