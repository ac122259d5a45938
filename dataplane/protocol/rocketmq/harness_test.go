package rocketmq_test

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/node"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// patience is real time, and only a failing test uses it up.
const patience = time.Minute

// server is a whole node on a disk in memory, with a clock that only the test moves.
type server struct {
	t      *testing.T
	config config.Config
	clock  *clockwork.FakeClock
	disk   *vfs.MemFS
	node   *node.Node
}

func newServer(t *testing.T, changes ...func(*config.Config)) *server {
	t.Parallel()
	s := &server{t: t, config: config.Default(), clock: clockwork.NewFakeClockAt(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)), disk: vfs.NewMem()}
	s.config.Ports, s.config.Monitor.Enabled = config.Ports{}, false
	s.setAvailable(256 << 20)
	s.start(changes...)
	t.Cleanup(s.stop)
	return s
}

func (s *server) setAvailable(bytes uint64) {
	s.disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 256 << 20, AvailBytes: bytes})
}

func (s *server) start(changes ...func(*config.Config)) {
	for _, change := range changes {
		change(&s.config)
	}
	var err error
	s.node, err = node.Start(env.Env{Clock: s.clock, FS: s.disk}, s.config, "test")
	require.NoError(s.t, err)
}

func (s *server) stop() { require.NoError(s.t, s.node.Close()) }

func (s *server) restart(changes ...func(*config.Config)) {
	s.stop()
	s.start(changes...)
}

func (s *server) runUntil(step time.Duration, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "gave up waiting")
		s.clock.Advance(step)
	}
}

// conn is a client's connection.
type conn struct {
	*remoting.Peer[struct{}]
	t      *testing.T
	header remoting.HeaderType
	// key, if set, signs each request, with itself twice as the secret.
	key string
	// notices takes the group of each notice to rebalance.
	notices chan string
}

func loopback(addr netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), addr.Port())
}

func (s *server) brokerAddr() netip.AddrPort { return loopback(s.node.Addresses().Broker) }

func (s *server) dial() *conn { return s.dialPort(s.brokerAddr()) }

func (s *server) dialPort(addr netip.AddrPort) *conn {
	c := &conn{t: s.t, notices: make(chan string, 100)}
	endpoint := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{})
	endpoint.HandleInline(func(_ *remoting.Peer[struct{}], notice *remoting.Command) error {
		c.notices <- field(notice, "consumerGroup")
		return nil
	}, wire.NotifyConsumerIDsChanged)
	var err error
	c.Peer, err = endpoint.Dial(s.t.Context(), new(net.Dialer).DialContext, loopback(addr).String())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { c.Close("test") })
	return c
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
		panic("unreachable")
	}
}

// fields are printed with %v. A nil one is left out.
type fields map[string]any

type request struct {
	code   remoting.Code
	fields fields
	body   []byte
}

func (r request) with(changes fields) request {
	r.fields = maps.Clone(r.fields)
	maps.Copy(r.fields, changes)
	return r
}

func (r request) as(code remoting.Code) request {
	r.code = code
	return r
}

// start delivers nil if the connection closes first.
func (c *conn) start(r request) <-chan *remoting.Command {
	command := &remoting.Command{Code: r.code, Header: c.header, Body: r.body}
	for key, value := range r.fields {
		if value != nil {
			command.Fields = append(command.Fields, remoting.String(key, fmt.Sprint(value)))
		}
	}
	if c.key != "" {
		wire.Sign(command, c.key, c.key+c.key)
	}
	replies := make(chan *remoting.Command, 1)
	require.NoError(c.t, c.CallAsync(command, patience, func(reply *remoting.Command, err error) {
		if err == nil {
			reply = reply.Clone()
		}
		replies <- reply
	}))
	return replies
}

func (c *conn) call(r request) *remoting.Command {
	c.t.Helper()
	reply := receive(c.t, c.start(r))
	require.NotNil(c.t, reply, "the connection closed")
	return reply
}

func (c *conn) expect(want remoting.Result, r request) *remoting.Command {
	c.t.Helper()
	reply := c.call(r)
	require.Equal(c.t, want, reply.Result(), "request %d %.300s: %s", r.code, fmt.Sprint(r.fields), reply.Remark)
	return reply
}

func (c *conn) ok(r request) *remoting.Command {
	c.t.Helper()
	return c.expect(remoting.Success, r)
}

func field(c *remoting.Command, key string) string {
	value, _ := c.Fields.Get(key)
	return string(value)
}

func properties(pairs ...string) (p wire.Properties) {
	for i := 0; i < len(pairs); i += 2 {
		p = wire.AppendProperty(p, pairs[i], pairs[i+1])
	}
	return p
}

// send is to queue 0, and makes its topic.
func send(topic, body string, pairs ...string) request {
	return request{wire.SendMessageV2, fields{
		"a": "producers", "b": topic, "c": wire.AutoCreateTopic, "d": 4, "e": 0, "f": 0, "g": 1, "h": 0, "i": string(properties(pairs...)),
	}, []byte(body)}
}

func batch(topic string, items ...wire.BatchItem) request {
	r := send(topic, "").as(wire.SendBatchMessage).with(fields{"m": true})
	for _, item := range items {
		r.body = wire.AppendBatchItem(r.body, &item)
	}
	return r
}

// onQueue is by group g, about queue 0.
func onQueue(code remoting.Code, topic string) request {
	return request{code: code, fields: fields{"consumerGroup": "g", "topic": topic, "queueId": 0}}
}

func pull(topic string, offset int) request {
	return onQueue(wire.PullMessage, topic).with(fields{"queueOffset": offset, "maxMsgNums": 4096, "sysFlag": 0, "commitOffset": 0, "subVersion": 0})
}

func longPull(topic string, offset int) request {
	return pull(topic, offset).with(fields{"sysFlag": wire.PullMayWait, "suspendTimeoutMillis": 15_000})
}

func commit(topic string, offset int) request {
	return onQueue(wire.UpdateConsumerOffset, topic).with(fields{"commitOffset": offset})
}

func route(topic string) request { return onQueue(wire.GetRouteInfoByTopic, topic) }

func sendBack(locator int64) request {
	return request{code: wire.ConsumerSendMsgBack, fields: fields{"group": "g", "offset": locator, "delayLevel": 0}}
}

// pushConsumer is in group g.
func pushConsumer(topic, expression string) wire.ConsumerData {
	return wire.ConsumerData{
		Group: "g", ConsumeType: "CONSUME_PASSIVELY", MessageModel: "CLUSTERING", ConsumeFromWhere: "CONSUME_FROM_LAST_OFFSET",
		Subscriptions: []wire.Subscription{{Topic: topic, Expression: cmp.Or(expression, "*")}},
	}
}

func heartbeat(client string, consumers ...wire.ConsumerData) request {
	return request{code: wire.HeartBeat, body: wire.Heartbeat{ClientID: client, Consumers: consumers}.Encode()}
}

func records(t *testing.T, reply *remoting.Command) (all []wire.Record) {
	for rest := reply.Body; len(rest) > 0; {
		var r wire.Record
		var err error
		rest, err = r.Decode(rest)
		require.NoError(t, err)
		all = append(all, r)
	}
	return all
}

func bodies(t *testing.T, reply *remoting.Command) (all []string) {
	for _, r := range records(t, reply) {
		all = append(all, string(r.Body))
	}
	return all
}

func (c *conn) read(r request) []string { return bodies(c.t, c.ok(r)) }

func (c *conn) record(topic string, offset int) wire.Record {
	c.t.Helper()
	return records(c.t, c.ok(pull(topic, offset)))[0]
}

func (c *conn) offset(code remoting.Code, topic string) string {
	c.t.Helper()
	return field(c.ok(onQueue(code, topic)), "offset")
}

// arrival moves the clock until there is a message at offset.
func (s *server) arrival(c *conn, topic string, offset int) wire.Record {
	s.t.Helper()
	s.runUntil(time.Second, func() bool { return c.call(pull(topic, offset)).Result() == remoting.Success })
	return c.record(topic, offset)
}
