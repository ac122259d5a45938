package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/millrace/millrace/dataplane/config"
)

// security is how a command proves itself to a server, and the server to it. No flag
// takes a secret, since other users of a machine can read command lines.
type security struct {
	credentialsFile, caFile string
	useTLS                  bool
}

func (s *security) define(flags *pflag.FlagSet) {
	flags.StringVar(&s.credentialsFile, "credentials", "", "`FILE` with a user's key and secret (or set MILLRACE_CREDENTIALS, or MILLRACE_KEY and MILLRACE_SECRET)")
	flags.BoolVar(&s.useTLS, "tls", false, "use TLS, and trust the system's CAs")
	flags.StringVar(&s.caFile, "tls-ca", "", "use TLS, and trust the CAs in this PEM `FILE` (or set MILLRACE_TLS_CA)")
}

// credentials are empty for an anonymous caller.
func (s *security) credentials() (config.Credentials, error) {
	c := config.Credentials{Key: os.Getenv("MILLRACE_KEY"), Secret: config.Secret(os.Getenv("MILLRACE_SECRET"))}
	if s.credentialsFile == "" && c != (config.Credentials{}) {
		if c.Key == "" || c.Secret == "" {
			return c, errors.New("set both MILLRACE_KEY and MILLRACE_SECRET, or neither")
		}
		return c, nil
	}
	path := cmp.Or(s.credentialsFile, os.Getenv("MILLRACE_CREDENTIALS"))
	if path == "" {
		return c, nil
	}
	file, err := os.Open(path) //nolint:gosec // The user names their own file.
	if err != nil {
		return c, err
	}
	defer file.Close()
	if c, err = config.ReadCredentials(file); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// tlsConfig is nil for a plain connection. It expects the host that the user has named
// also of the brokers in routes, which may give only their addresses.
func (s *server) tlsConfig() (c *tls.Config, err error) {
	path := cmp.Or(s.caFile, os.Getenv("MILLRACE_TLS_CA"))
	if s.useTLS || path != "" {
		c = &tls.Config{ServerName: s.host, MinVersion: tls.VersionTLS12}
	}
	if path == "" {
		return c, nil
	}
	ca, err := os.ReadFile(path) //nolint:gosec // The user names their own file.
	if c.RootCAs = x509.NewCertPool(); err == nil && !c.RootCAs.AppendCertsFromPEM(ca) {
		err = fmt.Errorf("%s holds no certificate in PEM", path)
	}
	return c, err
}
