package node_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/node"
	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

// newCertificate returns a server's certificate, and what a client needs to trust it.
func newCertificate(t *testing.T) (own pki.Pair, ca []byte, trust *tls.Config) {
	authority, err := pki.NewCA(time.Now())
	require.NoError(t, err)
	own, err = pki.Issue(authority, time.Now(), time.Hour)
	require.NoError(t, err)
	trust = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: pki.Name, MinVersion: tls.VersionTLS12}
	trust.RootCAs.AppendCertsFromPEM(authority.Cert)
	return own, authority.Cert, trust
}

// httpCode returns 0 if there is no answer. Without trust it uses plain HTTP.
func httpCode(n *node.Node, trust *tls.Config, key, secret, path string) int {
	scheme := "https://"
	if trust == nil {
		scheme = "http://"
	}
	request, _ := http.NewRequest(http.MethodGet, scheme+local(n.Addresses().HTTP)+path, nil)
	if key != "" {
		request.SetBasicAuth(key, secret)
	}
	response, err := (&http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

const shopReport = "/api/v1/reports/transaction?domain=shop"

// mount replaces the files under dir/data as the kubelet does, by swapping a link.
func mount(t *testing.T, dir string, files map[string]string) {
	version := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(version, name), []byte(content), 0o600))
	}
	require.NoError(t, os.Symlink(version, filepath.Join(dir, "next")))
	require.NoError(t, os.Rename(filepath.Join(dir, "next"), filepath.Join(dir, "data")))
}

func TestChangedFilesApplyAndBadOnesDoNot(t *testing.T) {
	dir, clock := t.TempDir(), clockwork.NewFakeClock()
	at := func(name string) string { return filepath.Join(dir, "data", name) }
	first, _, trustFirst := newCertificate(t)
	second, _, trustSecond := newCertificate(t)
	const users = "users: [{key: reader, secret: %s, reports: [shop]}]"
	files := map[string]string{"config": "", "users": fmt.Sprintf(users, "secret-1"), "cert": string(first.Cert), "key": string(first.Key)}
	mount(t, dir, files)
	load := func() (config.Config, error) {
		_, c := setUp()
		c.Listen, c.DataDir, c.Broker.Enabled = "0.0.0.0", filepath.Join(dir, "state"), false
		c.Access.UsersFile, c.TLS = at("users"), config.TLS{Cert: at("cert"), Key: at("key")}
		text, _ := os.ReadFile(at("config"))
		err := c.Read(bytes.NewReader(text))
		return c, err
	}
	var mu sync.Mutex
	var log strings.Builder
	e := env.System()
	e.Clock, e.Log = clock, funcr.New(func(_, line string) {
		mu.Lock()
		defer mu.Unlock()
		log.WriteString(line)
	}, funcr.Options{})
	c, _ := load()
	n := start(t, e, c)
	n.Watch(load)
	change := func(name, content, logged string) {
		t.Helper()
		files[name] = content
		mount(t, dir, files)
		require.Eventually(t, func() bool {
			clock.Advance(500 * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			return strings.Contains(log.String(), logged)
		}, time.Minute, time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		require.NotContains(t, log.String(), "secret-")
		log.Reset()
	}
	require.Equal(t, 200, httpCode(n, trustFirst, "reader", "secret-1", shopReport))

	change("users", fmt.Sprintf(users, "secret-2"), "Reloaded")
	require.Equal(t, 401, httpCode(n, nil, "reader", "secret-1", shopReport))
	change("users", fmt.Sprintf(users, "*secret-3"), "must be in quotes")
	change("users", "", "lists no users")
	require.Equal(t, 200, httpCode(n, nil, "reader", "secret-2", shopReport))
	_, metrics := get(t, n, "/metrics")
	require.Contains(t, string(metrics), "millrace_config_refused 1")

	change("users", "users: [{key: reader, reports: [shop], secretFile: "+at("secret")+"}]", "reading the secret of user")
	change("secret", "secret-4\r\n", "Reloaded")
	change("cert", string(second.Cert), "does not match")
	require.Equal(t, 200, httpCode(n, trustFirst, "reader", "secret-4", shopReport))
	change("key", string(second.Key), "Reloaded")
	require.Equal(t, 200, httpCode(n, trustSecond, "reader", "secret-4", shopReport))
	require.Zero(t, httpCode(n, trustFirst, "reader", "secret-4", shopReport))

	change("config", "monitor: {period: {duration: 7m}}", "whole minutes that divide a day")
	change("config", "monitor: {period: {duration: 5m}}", `"changed"=["monitor.period.duration"]`)
	change("config", "acess: {}", "unknown key")
	change("config", "{access: {anonymous: {reports: [shop]}}, tls: {mode: Required}, name: other}", `need a restart" "keys"=["name"]`)
	require.Equal(t, 200, httpCode(n, trustSecond, "", "", shopReport))
	require.Equal(t, 403, httpCode(n, nil, "", "", shopReport))
	for _, path := range []string{"/readyz", "/cat/s/router?domain=shop&ip=10.0.0.1&op=json"} {
		require.Equal(t, 200, httpCode(n, nil, "", "", path))
	}
}

func administratorOf(t *testing.T, n *node.Node) string {
	file, err := os.Open(n.AdministratorFile())
	require.NoError(t, err)
	defer file.Close()
	info, err := file.Stat()
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode())
	admin, err := config.ReadCredentials(file)
	require.NoError(t, err)
	require.Equal(t, 200, httpCode(n, nil, admin.Key, string(admin.Secret), shopReport))
	return string(admin.Secret)
}

func TestAServerWithoutUsersMakesAnAdministrator(t *testing.T) {
	e, c := setUp()
	require.Empty(t, start(t, e, c).AdministratorFile(), "not on loopback")
	c.Listen, c.Broker.Enabled = "0.0.0.0", false
	secretIn := func(dir string) string {
		c.DataDir = dir
		n := start(t, env.System(), c)
		defer n.Close()
		return administratorOf(t, n)
	}
	dir := t.TempDir()
	secret := secretIn(dir)
	require.Equal(t, secret, secretIn(dir), "it outlasts a restart")
	require.NotEqual(t, secret, secretIn(t.TempDir()))

	own, ca, _ := newCertificate(t)
	certs := t.TempDir()
	mount(t, certs, map[string]string{"ca.crt": string(ca), "tls.crt": string(own.Cert), "tls.key": string(own.Key)})
	c.PeerTLS = config.PeerTLSIn(filepath.Join(certs, "data"))
	secret = secretIn(dir)
	require.Equal(t, secret, secretIn(t.TempDir()), "the members of a group have the same")

	n := start(t, env.System(), c)
	c.Access.Users = []config.User{{Key: "own", Secret: "secret-1"}}
	require.NoError(t, n.Reload(c))
	require.Equal(t, 401, httpCode(n, nil, "admin", secret, shopReport), "it ends when there are users")
}
