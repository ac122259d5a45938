package client_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client"
	"github.com/millrace/millrace/dataplane/client/clienttest"
	"github.com/millrace/millrace/dataplane/config"
)

// loopbackTLS returns the files of a certificate for 127.0.0.1, and what trusts it.
func loopbackTLS(t *testing.T) (config.TLS, *tls.Config) {
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	files := config.TLS{Mode: config.TLSRequired, Cert: filepath.Join(t.TempDir(), "tls.crt"), Key: filepath.Join(t.TempDir(), "tls.key")}
	require.NoError(t, os.WriteFile(files.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600))
	require.NoError(t, os.WriteFile(files.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	roots := x509.NewCertPool()
	roots.AddCert(donor.Certificate())
	return files, &tls.Config{RootCAs: roots}
}

func TestCredentialsOverTLS(t *testing.T) {
	t.Parallel()
	files, trust := loopbackTLS(t)
	server := clienttest.Start(t, func(c *config.Config) {
		c.Listen, c.TLS = "0.0.0.0", files
		c.Access.Users = []config.User{{Key: "app", Secret: "correct horse", Send: []string{"t"}, Consume: config.Scope{Topics: []string{"t"}, Groups: []string{"g"}}}}
	})
	var refusals atomic.Int32
	cfg := client.Config{Server: strings.Replace(server.NameServer, "0.0.0.0", "127.0.0.1", 1), Key: "app", Secret: "correct horse", TLS: trust}
	cfg.Hooks.Request = func(r client.Request) {
		if r.Err != nil && r.Code != 105 { // a route, for the topic that is not there yet
			refusals.Add(1)
		}
	}
	r := &rig{t: t, producer: client.NewProducer(cfg, client.ProducerOptions{})}
	defer r.producer.Close()
	handled := newInbox()
	stop := r.consume(cfg, client.ConsumerOptions{}, handled.handle)
	r.sendAll(numbers(100))
	requireSame(t, numbers(100), r.bodies(take(t, handled, 100)))
	require.NoError(t, stop())
	require.Zero(t, refusals.Load())

	letters := client.NewDeadLetters(cfg, client.DeadLetterOptions{Group: "g"})
	defer letters.Close()
	_, err := letters.Resend(t.Context(), client.Place{Queue: client.Queue{Broker: "millrace"}})
	require.ErrorContains(t, err, "%DLQ%g")
	require.EqualValues(t, 1, refusals.Load())

	wrongSecret, untrusted := cfg, cfg
	wrongSecret.Secret, untrusted.TLS = "wrong horse", &tls.Config{RootCAs: x509.NewCertPool()}
	for want, cfg := range map[string]client.Config{"result 16": wrongSecret, "unknown authority": untrusted} {
		_, err := client.NewConsumer(t.Context(), cfg, client.ConsumerOptions{Topic: "t", Group: "g"})
		require.ErrorContains(t, err, want)
	}
}
