package interop

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/loopback"
	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/internal/server"
)

const (
	// patience covers the slowest recovery of a client: a pull that times out, a
	// heartbeat or route poll, and a rebalance, at 30, 30 and 20 s.
	patience = 2 * time.Minute
	// queues is how many an auto-created topic has.
	queues = 4
)

// A world is one scenario's broker, with a topic and a group named after it, and
// a record of all that it has sent.
type world struct {
	t            *testing.T
	host         string
	topic, group string
	// nameServerPort is set if the system has chosen it.
	nameServerPort string
	// server is nil under -apache.
	server *server.Server
	ledger ledger
}

// newWorld is for scenarios that any RocketMQ broker must pass.
func newWorld(t *testing.T) *world {
	if !*useApache {
		return newMillraceWorld(t, t.TempDir())
	}
	host, err := apacheHost()
	require.NoError(t, err)
	return worldAt(t, host)
}

// newMillraceWorld is for scenarios that need Millrace's process, files or metrics.
// It fails the test unless the server stops cleanly at the end.
func newMillraceWorld(t *testing.T, dataDir string, flags ...string) *world {
	s := newServer(t, dataDir)
	s.Flags = flags
	require.NoError(t, s.Start(t.Context()))
	t.Cleanup(func() {
		assert.NoError(t, s.Stop(), "stop the server")
		if t.Failed() {
			t.Logf("the server's output ends:\n%s", s.Tail())
		}
	})
	w := worldAt(t, s.Host)
	w.server = s
	return w
}

func worldAt(t *testing.T, host string) *world {
	name := strings.ReplaceAll(t.Name(), "/", "-")
	return &world{t: t, host: host, topic: name, group: name + "-group"}
}

// newServer returns a server with an address of its own, not yet started.
func newServer(t *testing.T, dataDir string) *server.Server {
	if *useApache {
		t.Skip("needs Millrace's own process")
	}
	path, err := millraceBinary()
	require.NoError(t, err)
	host, release, err := loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(release)
	return &server.Server{Binary: path, Host: host, DataDir: dataDir, LogPath: filepath.Join(t.TempDir(), "server.log")}
}

// restart ends the server with SIGTERM or SIGKILL, and starts it again.
func (w *world) restart(signal os.Signal) {
	w.t.Helper()
	if signal == os.Kill {
		w.server.Kill()
	} else {
		require.NoError(w.t, w.server.Stop())
	}
	require.NoError(w.t, w.server.Start(w.t.Context()))
}

func (w *world) nameServer() string { return w.host + cmp.Or(w.nameServerPort, server.NameServerPort) }

// dial opens a bare connection for the rest of the test.
func (w *world) dial(port string) *remoting.Conn {
	w.t.Helper()
	conn, err := remoting.Dial(w.host + port)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { conn.Close() })
	return conn
}

// eventually fails the test with check's last error if patience runs out first.
func (w *world) eventually(check func() error) {
	w.t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			w.t.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func (w *world) awaitRoute(topic string) (route remoting.Route) {
	w.t.Helper()
	w.eventually(func() (err error) {
		route, err = remoting.LookUp(w.nameServer(), topic)
		return err
	})
	return route
}

// awaitCommits waits until the group has committed the end of every queue. After
// that its consumers get nothing more, so a test can say what they did not get.
func (w *world) awaitCommits(group string) {
	w.t.Helper()
	conn := w.dial(server.BrokerPort)
	w.eventually(func() error { return w.committed(conn, group) })
}

func (w *world) committed(conn *remoting.Conn, group string) error {
	for queue := range queues {
		end, endErr := conn.MaxOffset(w.topic, queue)
		offset, offsetErr := conn.CommittedOffset(group, w.topic, queue)
		if err := errors.Join(endErr, offsetErr); err != nil {
			return err
		}
		if offset != end {
			return fmt.Errorf("group %s has committed offset %d in queue %d, which ends at %d", group, offset, queue, end)
		}
	}
	return nil
}

// A sender is a producer whose sends go into the world's ledger.
type sender struct {
	*world
	producer rmq.Sender
}

func (w *world) sender(c rmq.Client) sender {
	w.t.Helper()
	return w.senderWith(c, rmq.ProducerOptions{})
}

func (w *world) senderWith(c rmq.Client, options rmq.ProducerOptions) sender {
	w.t.Helper()
	options.NameServer = w.nameServer()
	producer, err := c.Producer(options)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { assert.NoError(w.t, producer.Close()) })
	return sender{w, producer}
}

// try may be called from any goroutine.
func (s sender) try(mode rmq.Mode, messages ...rmq.Message) (rmq.Receipt, error) {
	s.ledger.record(messages)
	// Java gives a route query 3 s, which a cold JVM on a busy machine can exceed. Nothing has been sent then.
	for attempt := 1; ; attempt++ {
		receipt, err := s.producer.Send(mode, messages...)
		if err == nil || attempt == 3 || !strings.Contains(err.Error(), "No route info") {
			return receipt, err
		}
	}
}

func (s sender) send(mode rmq.Mode, messages ...rmq.Message) rmq.Receipt {
	s.t.Helper()
	receipt, err := s.try(mode, messages...)
	require.NoError(s.t, err)
	return receipt
}

// sendEach sends the messages one at a time, and returns them.
func (s sender) sendEach(messages ...rmq.Message) []rmq.Message {
	s.t.Helper()
	for _, message := range messages {
		s.send(rmq.Sync, message)
	}
	return messages
}

// subscribe starts a consumer, by default of the world's topic and group.
func (w *world) subscribe(c rmq.Client, options rmq.ConsumerOptions) *inbox {
	w.t.Helper()
	return w.subscribeWith(c, options, func(rmq.Delivery) bool { return true })
}

func (w *world) subscribeWith(c rmq.Client, options rmq.ConsumerOptions, verdict rmq.Listener) *inbox {
	w.t.Helper()
	options.NameServer = w.nameServer()
	if options.Topic == "" {
		options.Topic = w.topic
	}
	if options.Group == "" {
		options.Group = w.group
	}
	stored := options.Topic
	if options.Namespace != "" {
		stored = options.Namespace + "%" + stored
	}
	w.awaitRoute(stored) // The Go client will not start without it.
	in := &inbox{world: w, subscribed: options.Topic, arrivals: map[string][]arrival{}}
	consumer, err := c.Consumer(options, func(delivery rmq.Delivery) bool {
		in.add(delivery)
		return verdict(delivery)
	})
	require.NoError(w.t, err)
	in.close = sync.OnceFunc(func() {
		assert.NoError(w.t, consumer.Close())
		assert.NoError(w.t, in.firstFault())
	})
	w.t.Cleanup(in.close)
	return in
}
