package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
)

// Source gives the configuration for one new connection, in either direction.
type Source func() *tls.Config

// Config returns mutual TLS that presents own and trusts the CAs in ca: two, while one replaces
// the other. It fails unless they vouch for own at the given time.
func Config(ca []byte, own Pair, now time.Time) (*tls.Config, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, errors.New("the CA holds no certificate in PEM")
	}
	cert, err := tls.X509KeyPair(own.Cert, own.Key)
	if err != nil {
		return nil, err
	}
	chain := x509.NewCertPool()
	chain.AppendCertsFromPEM(own.Cert)
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		opts := x509.VerifyOptions{DNSName: Name, Roots: roots, Intermediates: chain, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{usage}}
		if _, err := cert.Leaf.Verify(opts); err != nil {
			return nil, fmt.Errorf("the certificate must be from the CA, for %s, and good as both client and server: %w", Name, err)
		}
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{cert},
		ServerName:   Name,
		RootCAs:      roots,
		ClientCAs:    roots,
		ClientAuth:   tls.RequireAndVerifyClientCert,
		// TLS checks the name of the server alone.
		VerifyConnection:       func(s tls.ConnectionState) error { return s.PeerCertificates[0].VerifyHostname(Name) },
		SessionTicketsDisabled: true,
	}, nil
}

// rereadInterval spares a burst of connections the reading and checking of files.
const rereadInterval = time.Second

// Load reads three PEM files, and again as connections are made, so that renewing them needs
// no restart. While they do not fit together, as in the middle of that, the last good ones apply.
func Load(log logr.Logger, caFile, certFile, keyFile string) (Source, error) {
	read := func() (*tls.Config, error) {
		ca, caErr := os.ReadFile(caFile)
		cert, certErr := os.ReadFile(certFile)
		key, keyErr := os.ReadFile(keyFile)
		if err := errors.Join(caErr, certErr, keyErr); err != nil {
			return nil, err
		}
		return Config(ca, Pair{Cert: cert, Key: key}, time.Now())
	}
	config, err := read()
	if err != nil {
		return nil, fmt.Errorf("loading the peer certificate %s: %w", certFile, err)
	}
	var mu sync.Mutex
	readAt := time.Now()
	return func() *tls.Config {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) < rereadInterval {
			return config
		}
		readAt = time.Now()
		if renewed, err := read(); err != nil {
			log.Error(err, "Cannot reload the peer certificate, so the last one stays in use", "file", certFile)
		} else {
			config = renewed
		}
		return config
	}, nil
}
