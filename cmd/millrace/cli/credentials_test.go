package cli_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/node"
)

func TestCredentialsAndTLS(t *testing.T) {
	write := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, content, 0o600))
		return path
	}
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	c := config.Default()
	c.Listen, c.DataDir, c.Ports, c.Broker.MaxDisk = "0.0.0.0", t.TempDir(), config.Ports{}, 256<<20
	c.Advertise = "localhost" // so routes name a host that the certificate does not, as a ClusterIP is
	c.TLS = config.TLS{
		Mode: config.TLSRequired,
		Cert: write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})),
		Key:  write(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
	n, err := node.Start(env.System(), c, "test")
	require.NoError(t, err)
	defer n.Close()
	broker := shell{t, fmt.Sprint("127.0.0.1:", n.Addresses().NameServer.Port())}
	web := shell{t, fmt.Sprint("127.0.0.1:", n.Addresses().HTTP.Port())}
	report := []string{"report", "transaction", "--domain", "shop"}

	require.ErrorContains(t, web.try("", report...).err, "tls.mode is required")
	require.ErrorContains(t, web.try("", append(report, "--tls")...).err, "certificate")
	t.Setenv("MILLRACE_TLS_CA", c.TLS.Cert)
	require.ErrorContains(t, web.try("", report...).err, "closed to anonymous callers")
	require.ErrorContains(t, broker.try("", "send", "t", "a").err, "closed to anonymous callers")
	require.ErrorContains(t, broker.try("", "send", "t", "a").err, "--credentials FILE")

	t.Setenv("MILLRACE_CREDENTIALS", n.AdministratorFile())
	web.run("", report...)
	broker.run("", "send", "t", "a")
	t.Setenv("MILLRACE_KEY", "admin")
	require.ErrorContains(t, web.try("", report...).err, "set both")
	t.Setenv("MILLRACE_SECRET", "mistyped")
	require.ErrorContains(t, web.try("", report...).err, "the secret is wrong")
	require.ErrorContains(t, broker.try("", "send", "t", "b").err, "the secret is wrong")
	require.Equal(t, "a\n", broker.run("", "tail", "t", "--from-beginning", "--count", "1", "--credentials", n.AdministratorFile()))
	require.ErrorContains(t, web.try("", append(report, "--credentials", write([]byte("admin:secret")))...).err, "the file has key and secret")
}
