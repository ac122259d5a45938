package cluster_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/node"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// patience is real time, and only a failing test uses it up.
const patience = time.Minute

var lastHost atomic.Uint32

// newHost returns an address of its own, on which a server keeps the default ports across restarts.
// The process id keeps two runs on one machine apart.
func newHost(t *testing.T) string {
	host := fmt.Sprintf("127.%d.6.%d", os.Getpid()%250+1, lastHost.Add(1)%250+1)
	listener, err := net.Listen("tcp", host+":0")
	if err != nil {
		t.Skipf("SKIPPED: this system has only one loopback address: %v", err)
	}
	require.NoError(t, listener.Close())
	return host
}

// leapingClock is the real clock, which a test can set ahead.
type leapingClock struct {
	clockwork.Clock
	ahead atomic.Int64
}

func (c *leapingClock) Now() time.Time                  { return c.Clock.Now().Add(time.Duration(c.ahead.Load())) }
func (c *leapingClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// server is a whole node on a disk in memory.
type server struct {
	admin.Client
	t      *testing.T
	config config.Config
	clock  *leapingClock
	disk   *vfs.MemFS
	node   *node.Node
}

// newServer returns the only member of a group, not yet started.
func newServer(t *testing.T, group string, seeds ...*server) *server {
	s := &server{t: t, config: config.Default(), clock: &leapingClock{Clock: clockwork.NewRealClock()}}
	c := &s.config
	c.Listen, c.Broker.Name, c.Monitor.Enabled, c.Ports.HTTP = newHost(t), group, false, 0
	for _, seed := range seeds {
		c.Broker.Join = append(c.Broker.Join, seed.config.Listen)
	}
	s.Client = admin.Client{Peers: peer.NewClient(peer.Options{}), Address: c.Listen + ":7700"}
	s.wipe()
	t.Cleanup(func() {
		s.stop()
		_ = s.Peers.Close()
	})
	return s
}

// startGroup returns a group of one that takes sends.
func startGroup(t *testing.T, name string, seeds ...*server) *server {
	s := newServer(t, name, seeds...).start()
	s.awaitState(name, admin.Active)
	for _, seed := range seeds {
		seed.awaitState(name, admin.Active)
	}
	return s
}

// startReplicated returns the members of a group of three, which has no stable address.
func startReplicated(t *testing.T, name string, seeds ...*server) []*server {
	members, peers := make([]*server, 3), map[string]string{}
	for i := range members {
		members[i] = newServer(t, name, seeds...)
		c := &members[i].config
		c.Name, c.Peers = fmt.Sprint("n", i), peers
		peers[c.Name] = c.Listen
	}
	for _, s := range members {
		s.start()
	}
	t.Cleanup(func() {
		var stopping sync.WaitGroup
		for _, s := range members {
			stopping.Go(s.stop)
		}
		stopping.Wait()
	})
	for _, s := range slices.Concat(members, seeds) {
		s.awaitState(name, admin.Active)
	}
	return members
}

func (s *server) wipe() { s.setDisk(vfs.NewCrashableMem()) }

func (s *server) setDisk(disk *vfs.MemFS) {
	s.disk = disk
	disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 256 << 20, AvailBytes: 256 << 20})
}

func (s *server) start() *server {
	var err error
	s.node, err = node.Start(env.Env{Clock: s.clock, FS: s.disk}, s.config, "test")
	require.NoError(s.t, err)
	return s
}

func (s *server) stop() {
	if running := s.node; running != nil {
		s.node = nil
		assert.NoError(s.t, running.Close())
	}
}

func eventually(t *testing.T, check func(require.TestingT)) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { check(t) }, patience, 20*time.Millisecond)
}

// group returns the line of a group in this one's list.
func (s *server) group(t require.TestingT, name string) admin.Group {
	list, err := s.List(s.t.Context())
	require.NoError(t, err)
	g, _ := list.Group(name)
	return g
}

func (s *server) awaitState(name string, state admin.State) {
	s.t.Helper()
	eventually(s.t, func(t require.TestingT) { require.Equal(t, state, s.group(t, name).State) })
}

func (s *server) awaitProblem(want string) {
	s.t.Helper()
	eventually(s.t, func(t require.TestingT) {
		list, err := s.List(s.t.Context())
		require.NoError(t, err)
		require.Contains(t, list.Self().Problem, want)
	})
}

func (s *server) get(path string) []byte {
	response, err := http.Get("http://" + s.node.Addresses().HTTP.String() + path)
	require.NoError(s.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return page
}

func (s *server) metric(name string) float64 {
	page := s.get("/metrics")
	value, err := strconv.ParseFloat(string(regexp.MustCompile(`(?m)^` + name + ` (.*)`).FindSubmatch(page)[1]), 64)
	require.NoError(s.t, err)
	return value
}

type conn struct {
	*remoting.Peer[struct{}]
	t *testing.T
}

func (s *server) dial() *conn {
	p, err := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{}).Dial(s.t.Context(), new(net.Dialer).DialContext, s.config.Listen+":10911")
	require.NoError(s.t, err)
	s.t.Cleanup(func() { p.Close("test") })
	return &conn{p, s.t}
}

// insist repeats check on a new connection, since a loaded machine can bring an election at any time.
func (s *server) insist(check func(require.TestingT, *conn)) {
	s.t.Helper()
	eventually(s.t, func(t require.TestingT) {
		c := s.dial()
		defer c.Close("test")
		check(t, c)
	})
}

// command takes fields as keys and values, printed with %v.
func command(code remoting.Code, body []byte, pairs ...any) *remoting.Command {
	c := &remoting.Command{Code: code, Body: body}
	for i := 0; i < len(pairs); i += 2 {
		c.Fields = append(c.Fields, remoting.String(fmt.Sprint(pairs[i]), fmt.Sprint(pairs[i+1])))
	}
	return c
}

func (c *conn) call(request *remoting.Command) (*remoting.Command, error) {
	reply, err := c.Call(c.t.Context(), request, patience)
	if err != nil {
		return nil, err
	}
	return reply, reply.Err()
}

func (c *conn) ok(request *remoting.Command) *remoting.Command {
	c.t.Helper()
	reply, err := c.call(request)
	require.NoError(c.t, err)
	return reply
}

// refused checks for the result that synchronous sends retry.
func (c *conn) refused(request *remoting.Command, why string) {
	c.t.Helper()
	reply, err := c.call(request)
	require.ErrorContains(c.t, err, why)
	require.Equal(c.t, wire.ServiceNotAvailable, reply.Result())
}

// sendTo makes its topic with this many queues, and takes the last.
func sendTo(topic string, queues int, body string, properties ...string) *remoting.Command {
	var p wire.Properties
	for i := 0; i < len(properties); i += 2 {
		p = wire.AppendProperty(p, properties[i], properties[i+1])
	}
	return command(wire.SendMessageV2, []byte(body), "b", topic, "c", wire.AutoCreateTopic, "d", queues, "e", queues-1, "f", 0, "g", 1, "h", 0, "i", string(p))
}

func send(topic, body string, properties ...string) *remoting.Command {
	return sendTo(topic, 1, body, properties...)
}

func sendDelayed(topic, body string, dueAt time.Time) *remoting.Command {
	return send(topic, body, "TIMER_DELIVER_MS", fmt.Sprint(dueAt.UnixMilli()))
}

// onQueue is by group g, about queue 0.
func onQueue(code remoting.Code, topic string, pairs ...any) *remoting.Command {
	return command(code, nil, append(pairs, "consumerGroup", "g", "topic", topic, "queueId", 0)...)
}

func heartbeat(client, topic string) *remoting.Command {
	return heartbeatAs("CLUSTERING", client, topic)
}

func heartbeatAs(model, client, topic string) *remoting.Command {
	return command(wire.HeartBeat, wire.Heartbeat{ClientID: client, Consumers: []wire.ConsumerData{{
		Group: "g", ConsumeType: "CONSUME_PASSIVELY", MessageModel: model, ConsumeFromWhere: "CONSUME_FROM_LAST_OFFSET",
		Subscriptions: []wire.Subscription{{Topic: topic, Expression: "*"}},
	}}}.Encode())
}

func (c *conn) records(topic string, offset int) (all []wire.Record) {
	reply, _ := c.call(onQueue(wire.PullMessage, topic, "queueOffset", offset, "maxMsgNums", 4096, "sysFlag", 0, "subVersion", 0))
	if reply == nil {
		return nil
	}
	for rest := reply.Body; len(rest) > 0; {
		var r wire.Record
		var err error
		rest, err = r.Decode(rest)
		require.NoError(c.t, err)
		all = append(all, r)
	}
	return all
}

// bodies returns all of queue 0.
func (c *conn) bodies(topic string) (all []string) {
	for records := c.records(topic, 0); len(records) > 0; records = c.records(topic, len(all)) {
		for _, r := range records {
			all = append(all, string(r.Body))
		}
	}
	return all
}

// route is a word for each group: its name, r and w with their counts of queues, and ? if it has no address.
func (c *conn) route(topic string) string {
	reply, err := c.call(onQueue(wire.GetRouteInfoByTopic, topic, "acceptStandardJsonOnly", true))
	if err != nil {
		return err.Error()
	}
	route, err := wire.DecodeRoute(reply.Body)
	require.NoError(c.t, err)
	var words []string
	for _, q := range route.Queues {
		word, away := fmt.Sprint(q.BrokerName, ":r", q.ReadQueues), "?"
		if q.Perm&wire.PermWrite != 0 {
			word += fmt.Sprint("w", q.WriteQueues)
		}
		for _, b := range route.Brokers {
			if b.Name == q.BrokerName && strings.HasSuffix(b.Addrs[wire.MasterID], ":10911") {
				away = ""
			}
		}
		words = append(words, word+away)
	}
	return strings.Join(words, " ")
}

func awaitRoute(t *testing.T, topic, want string, at ...*server) {
	t.Helper()
	for _, s := range at {
		s.insist(func(t require.TestingT, c *conn) { require.Equal(t, want, c.route(topic), "at %s", s.config.Listen) })
	}
}
