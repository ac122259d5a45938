package interop

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/process"
	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/rmq"
)

const appSecret = "s3cret-密码"

// exposedWorld has a server that listens beyond loopback, where user "app" may use the world's topic and group.
func exposedWorld(t *testing.T, flags ...string) *world {
	s := newServer(t, t.TempDir())
	w := worldAt(t, s.Host)
	users := filepath.Join(t.TempDir(), "users.yaml")
	require.NoError(t, os.WriteFile(users, fmt.Appendf(nil,
		"users: [{key: app, secret: %s, send: [%[2]s], consume: {topics: [%[2]s], groups: [%s]}}]", appSecret, w.topic, w.group), 0o600))
	config := filepath.Join(t.TempDir(), "millrace.yaml")
	require.NoError(t, os.WriteFile(config, []byte("ports: {nameServer: 0, broker: 0, vip: 0, qmq: 0, http: 0, peer: 0}\nmonitor: {enabled: false}"), 0o600))
	s.Host, s.Flags = "0.0.0.0", append(flags, "--config", config, "--users", users)
	require.NoError(t, s.Launch())
	t.Cleanup(func() {
		assert.NoError(t, s.Stop())
		assert.NotContains(t, s.Tail(), appSecret)
	})
	w.server = s
	w.eventually(func() error {
		port := regexp.MustCompile(`name server +\S+(:\d+)\n`).FindStringSubmatch(s.Tail())
		if port == nil {
			return errors.New(s.Tail())
		}
		w.nameServerPort = port[1]
		return nil
	})
	return w
}

// roundTrip sends a small, a compressed and a batch of messages, and fails each once.
func (w *world) roundTrip(c rmq.Client, security rmq.Security) {
	s := w.senderWith(c, rmq.ProducerOptions{Security: security})
	single, batch := s.sendEach(w.message(100), w.message(300_000)), w.messages(3)
	s.send(rmq.Sync, batch...)
	in := &inbox{world: w, subscribed: w.topic, arrivals: map[string][]arrival{}}
	options := rmq.ConsumerOptions{NameServer: w.nameServer(), Topic: w.topic, Group: w.group, RetryLevel: 1, Security: security}
	consumer, err := c.Consumer(options, func(d rmq.Delivery) bool {
		if d.Retries > 0 {
			in.add(d)
		}
		return d.Retries > 0
	})
	require.NoError(w.t, err)
	defer consumer.Close()
	in.await(append(single, batch...)...)
}

func TestSignatures(t *testing.T) {
	t.Parallel()
	each(t, allCodecs, func(t *testing.T, c rmq.Client) {
		w := exposedWorld(t, "--anonymous-topics", "public")
		app := rmq.Security{Key: "app", Secret: appSecret}
		for _, test := range []struct {
			security       rmq.Security
			topic, refusal string
		}{
			{rmq.Security{}, "public", ""},
			{rmq.Security{}, w.topic, "access.anonymous.topics"},
			{rmq.Security{Key: "app", Secret: "mistyped"}, w.topic, "the secret is wrong"},
			{app, "payroll", `user app may not send to topic "payroll"`},
			{rmq.Security{Key: "app", Secret: appSecret, Token: "a token"}, w.topic + "x", "user app may not"},
		} {
			m := w.message(10)
			m.Topic = test.topic
			if _, err := w.senderWith(c, rmq.ProducerOptions{Security: test.security}).try(rmq.Sync, m); test.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.refusal)
			}
		}
		w.roundTrip(c, app)
	})
}

const aloneVariable = "MILLRACE_INTEROP_ALONE"

func TestRequiredTLS(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		binary, err := millraceBinary()
		require.NoError(t, err)
		// The Go client turns TLS on for its whole process.
		if _, isGo := c.(rmq.Go); isGo && os.Getenv(aloneVariable) == "" && !*useApache {
			child := exec.Command(os.Args[0], "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
			child.Env = append(os.Environ(), aloneVariable+"=true", "MILLRACE_BIN="+binary)
			require.NoError(t, process.Run(child))
			return
		}
		// By default, no client checks whose certificate it is shown.
		certs := filepath.Join(t.TempDir(), "certs")
		require.NoError(t, process.Run(exec.Command(binary, "certs", certs)))
		w := exposedWorld(t, "--tls-mode", "required", "--tls-cert", filepath.Join(certs, "tls.crt"), "--tls-key", filepath.Join(certs, "tls.key"))
		_, err = remoting.LookUp(w.nameServer(), "TBW102")
		require.Error(t, err)
		require.Contains(t, w.server.Tail(), "tls.mode is required")
		w.roundTrip(c, rmq.Security{Key: "app", Secret: appSecret, TLS: true})
	})
}
