package qmq_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/node"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
)

// patience is real time, and only a failing test uses it up.
const patience = time.Minute

// server is a whole node on a disk in memory.
type server struct {
	t      testing.TB
	config config.Config
	env    env.Env
	// clock moves only when the test moves it.
	clock *clockwork.FakeClock
	node  *node.Node
}

func newServer(t *testing.T, changes ...func(*config.Config)) *server {
	t.Parallel()
	clock := clockwork.NewFakeClockAt(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	s := startServer(t, clock, changes...)
	s.clock = clock
	return s
}

func startServer(t testing.TB, clock clockwork.Clock, changes ...func(*config.Config)) *server {
	disk := vfs.NewMem()
	disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: 1 << 30})
	s := &server{t: t, config: config.Default(), env: env.Env{Clock: clock, FS: disk}}
	s.config.Ports, s.config.Monitor.Enabled, s.config.Broker.MaxDisk = config.Ports{}, false, 256<<20
	s.restart(changes...)
	t.Cleanup(s.stop)
	return s
}

func (s *server) stop() {
	if running := s.node; running != nil {
		s.node = nil
		require.NoError(s.t, running.Close())
	}
}

func (s *server) restart(changes ...func(*config.Config)) {
	s.stop()
	for _, change := range changes {
		change(&s.config)
	}
	var err error
	s.node, err = node.Start(s.env, s.config, "test")
	require.NoError(s.t, err)
}

func loopback(addr netip.AddrPort) string { return fmt.Sprint("127.0.0.1:", addr.Port()) }

func (s *server) address() string { return loopback(s.node.Addresses().QMQ) }

// http takes a key and its secret, or neither.
func (s *server) http(method, path string, login ...string) (status int, body string) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+loopback(s.node.Addresses().HTTP)+path, nil)
	require.NoError(s.t, err)
	if request.Close = true; len(login) > 0 {
		request.SetBasicAuth(login[0], login[1])
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, string(text)
}

type reply struct {
	wire.Header
	body []byte
}

// conn is a client's connection, whose replies come in the order that they were sent.
type conn struct {
	*server
	socket  net.Conn
	version wire.Version
	opaque  int32
	replies chan reply
}

func (s *server) dial() *conn {
	socket, err := net.Dial("tcp", s.address())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { socket.Close() })
	c := &conn{server: s, socket: socket, version: wire.Version9, replies: make(chan reply, 1000)}
	go func() {
		defer close(c.replies)
		for prefix := make([]byte, 4); ; {
			if _, err := io.ReadFull(socket, prefix); err != nil {
				return
			}
			payload := make([]byte, binary.BigEndian.Uint32(prefix))
			_, _ = io.ReadFull(socket, payload) // a short one does not decode
			header, body, _ := wire.Decode(payload)
			c.replies <- reply{header, body}
		}
	}()
	return c
}

func (c *conn) post(code wire.Code, body []byte) {
	header := wire.Header{Code: code, Request: code, Version: c.version}
	if c.opaque++; code != wire.CodeRegister {
		header.Opaque = c.opaque
	}
	_, err := c.socket.Write(wire.End(append(header.Begin(nil), body...)))
	require.NoError(c.t, err)
}

// await returns the next reply, and meanwhile moves the clock by steps.
func (c *conn) await(step time.Duration) reply {
	c.t.Helper()
	for deadline := time.Now().Add(patience); ; {
		select {
		case r, open := <-c.replies:
			require.True(c.t, open, "the connection has closed")
			require.True(c.t, r.Reply)
			return r
		case <-time.After(time.Millisecond):
			require.True(c.t, time.Now().Before(deadline), "no reply came")
			if step > 0 {
				c.clock.Advance(step)
			}
		}
	}
}

func (c *conn) call(code wire.Code, body []byte) reply {
	c.t.Helper()
	c.post(code, body)
	r := c.await(0)
	require.Equal(c.t, code, r.Request)
	require.Equal(c.t, c.version, r.Version)
	return r
}

func (c *conn) register(reg wire.Register) wire.Route {
	c.t.Helper()
	r := c.call(wire.CodeRegister, reg.Append(nil))
	require.Equal(c.t, wire.Success, r.Code)
	route, err := wire.DecodeRoute(r.body, c.version)
	require.NoError(c.t, err)
	return route
}

// message takes its pairs as KEY=VALUE.
func message(subject, id string, pairs ...string) wire.Message {
	m := wire.Message{Subject: []byte(subject), ID: []byte(id), CreatedAt: 1234}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		m.Pairs = store.AppendPair(m.Pairs, key, value)
	}
	return m
}

func tagged(m wire.Message, tags ...string) wire.Message {
	for _, tag := range tags {
		m.Tags = append(m.Tags, []byte(tag))
	}
	return m
}

func due(m wire.Message, at time.Time) wire.Message {
	m.Delayed, m.DueAt = true, at.UnixMilli()
	return m
}

func (c *conn) encode(messages ...wire.Message) (body []byte) {
	for _, m := range messages {
		body = m.AppendSent(body, c.version)
	}
	return body
}

func (c *conn) results(body []byte) []wire.Result {
	c.t.Helper()
	r := c.call(wire.CodeSend, body)
	require.Equal(c.t, wire.Success, r.Code)
	results, err := wire.DecodeResults(r.body)
	require.NoError(c.t, err)
	return results
}

func (c *conn) send(messages ...wire.Message) {
	c.t.Helper()
	require.Empty(c.t, c.results(c.encode(messages...)))
}

// consumer keeps its sequence as a client does.
type consumer struct {
	*conn
	wire.Pull
}

func (s *server) consumer(subject, group, id string) *consumer {
	c := &consumer{conn: s.dial(), Pull: wire.Pull{Consumer: wire.Consumer{Subject: subject, Group: group, ID: id}, Count: 50, Begin: -1, Last: -1}}
	c.refresh()
	return c
}

func (c *consumer) refresh() wire.Route {
	return c.register(wire.Register{Consumer: c.Consumer, Role: wire.RoleConsumer})
}

func (c *consumer) ask(wait time.Duration) {
	c.TimeoutMillis = wait.Milliseconds()
	c.post(wire.CodePull, c.Append(nil, c.version))
}

func (c *consumer) take(r reply) []wire.Message {
	c.t.Helper()
	if r.Code == wire.NoMessage {
		return nil
	}
	require.Equal(c.t, wire.Success, r.Code)
	first, messages, err := wire.DecodeDelivery(r.body)
	require.NoError(c.t, err)
	require.NotEmpty(c.t, messages)
	if c.Last >= 0 {
		require.Equal(c.t, c.Last+1, first)
	}
	c.Last = first + int64(len(messages)) - 1
	return messages
}

// pull does not wait.
func (c *consumer) pull() []wire.Message {
	c.t.Helper()
	c.ask(0)
	return c.take(c.await(0))
}

// next moves the clock until there are messages.
func (c *consumer) next(step time.Duration) (messages []wire.Message) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); len(messages) == 0; {
		require.True(c.t, time.Now().Before(deadline), "no message came")
		c.ask(2500 * time.Millisecond)
		messages = c.take(c.await(step))
	}
	return messages
}

func (c *consumer) ack(first, last int64) wire.Code {
	c.t.Helper()
	return c.call(wire.CodeAck, (&wire.Ack{Consumer: c.Consumer, First: first, Last: last}).Append(nil, c.version)).Code
}

func ids(messages []wire.Message) (all []string) {
	for _, m := range messages {
		all = append(all, string(m.ID))
	}
	return all
}

func pairsOf(m wire.Message) map[string]string {
	pairs := map[string]string{}
	for key, value := range store.Pairs(m.Pairs).All() {
		pairs[string(key)] = string(value)
	}
	return pairs
}
