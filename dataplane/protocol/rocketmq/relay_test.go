package rocketmq_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/replica/relay"
	"github.com/millrace/millrace/dataplane/transport"
)

// stage lets a test say who leads, and when. One broker stands for the state that a group shares.
type stage struct {
	*server
	env    env.Env
	host   *broker.Host
	broker *broker.Broker
	last   peer.ID
}

func (s *stage) Lead(b *broker.Broker) { s.broker = b }
func (*stage) Follow(peer.Member)      {}

func newStage(t *testing.T) *stage {
	t.Parallel()
	s := &stage{server: &server{t: t, clock: clockwork.NewFakeClock(), disk: vfs.NewMem()}}
	s.setAvailable(256 << 20)
	s.env = env.Env{Clock: s.clock, FS: s.disk}
	var err error
	s.host, err = broker.Start(s.env, "data", broker.Options{Retention: time.Hour, Observer: s, Group: replica.Config{Name: "n0", Address: "n0"}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.host.Close()) })
	return s
}

// seat is a member's RocketMQ server and peer port.
type seat struct {
	*rocketmq.Server
	peer.Member
	port *peer.Server
	addr netip.AddrPort
}

func (s *stage) openPort() *seat {
	port, err := peer.Listen(netip.MustParseAddrPort("127.0.0.1:0"), peer.Options{})
	require.NoError(s.t, err)
	go func() { _ = port.Serve() }()
	s.t.Cleanup(func() { _ = port.Close() })
	s.last++
	return &seat{port: port, Member: peer.Member{ID: s.last, Address: fmt.Sprint("127.0.0.1:", port.Port())}}
}

func (s *stage) seat(changes ...func(*rocketmq.Options)) *seat {
	m, anyPort := s.openPort(), netip.MustParseAddrPort("127.0.0.1:0")
	opts := rocketmq.Options{
		NameServer: anyPort, Broker: anyPort, VIP: anyPort, BrokerName: "b", Policy: access.NewPolicy(anyPort.Addr(), config.Access{}),
		PeerPort: m.port, Peers: peer.NewClient(peer.Options{}),
	}
	for _, change := range changes {
		change(&opts)
	}
	m.Server = rocketmq.NewServer(s.env, opts)
	require.NoError(s.t, m.Listen())
	_, m.addr, _ = m.Addrs()
	s.t.Cleanup(func() { require.NoError(s.t, m.Close()) })
	return m
}

func (s *stage) elect(leader *seat, others ...*seat) {
	for _, m := range others {
		m.Follow(leader.Member)
	}
	leader.Lead(s.broker)
}

// deafLeader answers heartbeats and nothing else, and reports each request.
func (s *stage) deafLeader() (*seat, <-chan *remoting.Command) {
	m, requests := s.openPort(), make(chan *remoting.Command, 100)
	endpoint := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{})
	endpoint.HandleDefault(func(p *remoting.Peer[struct{}], r *remoting.Command) error {
		if requests <- r.Clone(); r.Code == wire.HeartBeat {
			p.Reply(r.Ticket(), nil)
		}
		return nil
	})
	peer.Stream[relay.Origin]("relay/rocketmq").Handle(m.port, func(context.Context, relay.Origin) (func(net.Conn), error) {
		return func(socket net.Conn) {
			p, _ := endpoint.Dial(context.Background(), func(context.Context, string, string) (net.Conn, error) { return socket, nil }, "")
			<-p.Done()
		}, nil
	})
	return m, requests
}

// await moves the clock a little, for the relay's pauses, until there is a reply.
func (s *stage) await(replies <-chan *remoting.Command) *remoting.Command {
	s.t.Helper()
	for limit := s.clock.Now().Add(500 * time.Millisecond); len(replies) == 0 && s.clock.Now().Before(limit); time.Sleep(20 * time.Millisecond) {
		s.clock.Advance(5 * time.Millisecond)
	}
	return receive(s.t, replies)
}

func TestARelayedClientKeepsItsAddresses(t *testing.T) {
	s := newStage(t)
	leader, follower := s.seat(), s.seat(func(o *rocketmq.Options) { o.Advertise = "follower.example" })
	s.elect(leader, follower)
	c := s.dialPort(follower.addr)
	c.ok(send("t", "a"))
	record := c.record("t", 0)
	require.Equal(t, c.LocalAddr(), record.BornHost)
	require.Equal(t, follower.addr, record.StoreHost)
	require.Contains(t, string(c.ok(route("t")).Body), fmt.Sprint("follower.example:", follower.addr.Port()))
}

func TestALeaderOnLoopbackDoesNotTrustAnExposedMembersClients(t *testing.T) {
	s := newStage(t)
	policy := func(listen string) func(*rocketmq.Options) {
		return func(o *rocketmq.Options) {
			o.Policy = access.NewPolicy(netip.MustParseAddr(listen), config.Access{Anonymous: config.Anonymous{Topics: []string{"open"}}})
		}
	}
	local, exposed := s.seat(policy("127.0.0.1")), s.seat(policy("0.0.0.0"))
	s.elect(local, exposed)
	s.dialPort(local.addr).ok(send("secret", "a"))
	c := s.dialPort(exposed.addr)
	c.ok(send("open", "a"))
	c.expect(wire.NoPermission, send("secret", "a"))
	c.expect(wire.NoPermission, pull("secret", 0))
}

func TestWhatADeadLeaderLeftOpenIsSentAgainInOrder(t *testing.T) {
	s := newStage(t)
	m := s.seat()
	first, heardByFirst := s.deafLeader()
	second, heardBySecond := s.deafLeader()
	m.Follow(first.Member)
	c := s.dialPort(m.addr)
	c.ok(heartbeat("c1", pushConsumer("t", "")))
	parked := c.start(longPull("t", 0).with(fields{"sysFlag": wire.PullMayWait | wire.PullCommitOffset, "commitOffset": 7}))
	for range 2 {
		receive(t, heardByFirst)
	}
	s.clock.Advance(10 * time.Second)
	var sends []<-chan *remoting.Command
	for i := range 20 {
		sends = append(sends, c.start(send("t", strconv.Itoa(i))))
		receive(t, heardByFirst)
	}

	require.NoError(t, first.port.Close())
	m.Follow(second.Member)
	require.Equal(t, wire.HeartBeat, s.await(heardBySecond).Code)
	again := receive(t, heardBySecond)
	waited, _ := strconv.Atoi(field(again, "millraceWaitedMillis"))
	require.InDelta(t, 10_500, waited, 500)
	for i := range sends {
		require.Equal(t, strconv.Itoa(i), string(receive(t, heardBySecond).Body))
	}

	// The second never dies, and is only replaced.
	s.elect(m)
	for i, replies := range sends {
		require.Equal(t, strconv.Itoa(i), field(s.await(replies), "queueOffset"))
	}
	require.NotNil(t, s.await(parked))
	require.Equal(t, []string{"c1"}, c.members())
}

func TestAnElectionHoldsRequestsAndRefusesOnlySends(t *testing.T) {
	s := newStage(t)
	m := s.seat()
	s.elect(m)
	c := s.dialPort(m.addr)
	c.ok(send("t", "a"))
	c.ok(heartbeat("c1", pushConsumer("t", "")))
	c.ok(commit("t", 1))

	m.Follow(peer.Member{})
	offset, list := c.start(onQueue(wire.QueryConsumerOffset, "t")), c.start(onQueue(wire.GetConsumerListByGroup, "t"))
	pulled, refused := c.start(pull("t", 0)), c.start(send("t", "refused"))
	began := s.clock.Now()
	for len(refused) == 0 && s.clock.Since(began) < 1900*time.Millisecond {
		time.Sleep(50 * time.Millisecond)
		s.clock.Advance(50 * time.Millisecond)
	}
	require.GreaterOrEqual(t, s.clock.Since(began), 1700*time.Millisecond)
	s.clock.Advance(time.Second)
	require.Equal(t, wire.ServiceNotAvailable, receive(t, refused).Result())
	require.Zero(t, len(offset)+len(list)+len(pulled))
	require.True(t, m.Ready())

	held := c.start(send("t", "b"))
	s.elect(m)
	require.Equal(t, "1", field(receive(t, offset), "offset"))
	require.Contains(t, string(receive(t, list).Body), "c1")
	require.Equal(t, "a", bodies(t, receive(t, pulled))[0])
	require.Equal(t, "1", field(receive(t, held), "queueOffset"))
}

func TestAMemberThatIsCutOffClosesItsClients(t *testing.T) {
	s := newStage(t)
	m := s.seat()
	require.False(t, m.Ready())
	s.elect(m)
	m.Follow(peer.Member{})
	c := s.dialPort(m.addr)
	offset, list := c.start(onQueue(wire.QueryConsumerOffset, "t")), c.start(onQueue(wire.GetConsumerListByGroup, "t"))
	pulled, sent := c.start(longPull("t", 0)), c.start(send("t", "a"))
	for len(sent) == 0 {
		time.Sleep(20 * time.Millisecond)
		s.clock.Advance(100 * time.Millisecond)
	}
	s.runUntil(time.Second, func() bool { return len(offset) > 0 })
	require.False(t, m.Ready())
	require.Nil(t, <-offset)
	require.Nil(t, receive(t, list))
	require.Equal(t, wire.ServiceNotAvailable, receive(t, pulled).Result())
	require.Contains(t, string(receive(t, sent).Remark), "cannot reach a leader")
}

func TestHeldSendsAreBounded(t *testing.T) {
	s := newStage(t)
	m := s.seat()
	c := s.dialPort(m.addr)
	big := send("t", string(make([]byte, 4<<20-1024)))
	var held []<-chan *remoting.Command
	for range 8 {
		held = append(held, c.start(big))
	}
	require.Contains(t, string(c.expect(wire.ServiceNotAvailable, big).Remark), "too many requests")
	offset := c.start(onQueue(wire.QueryConsumerOffset, "other"))
	s.elect(m)
	for _, replies := range held {
		require.NoError(t, receive(t, replies).Err())
	}
	require.Equal(t, wire.QueryNotFound, receive(t, offset).Result())
}

func TestConsumersLeaveOnlyWhenTheyGo(t *testing.T) {
	s := newStage(t)
	a, b, stopping := s.seat(), s.seat(), s.seat()
	s.elect(a, b, stopping)
	clients := map[string]*conn{}
	for id, m := range map[string]*seat{"a": a, "b": b, "gone": b, "stranded": stopping, "unregistered": b} {
		clients[id] = s.dialPort(m.addr)
		clients[id].ok(heartbeat(id, pushConsumer("t", "")))
	}
	observer := s.dialPort(b.addr)
	expect := func(want ...string) {
		t.Helper()
		s.runUntil(0, func() bool { return fmt.Sprint(observer.members()) == fmt.Sprint(want) })
	}
	clients["unregistered"].ok(onQueue(wire.UnregisterClient, ""))
	clients["gone"].Close("test")
	expect("a", "b", "stranded")
	require.NoError(t, stopping.Close())

	s.elect(b, a)
	for _, id := range []string{"a", "b", "unregistered"} {
		require.NoError(t, s.await(clients[id].start(route(wire.AutoCreateTopic))).Err())
	}
	observer = clients["b"]
	require.Equal(t, []string{"a", "b", "stranded"}, observer.members())

	// Only the heartbeats that were repeated keep members past the grace.
	s.clock.Advance(40 * time.Second)
	expect("a", "b")
}

func TestAMalformedSendClosesOnlyItsOwnConnection(t *testing.T) {
	s := newStage(t)
	leader, follower := s.seat(), s.seat()
	s.elect(leader, follower)
	for _, m := range []*seat{leader, follower} {
		good, bad := s.dialPort(m.addr), s.dialPort(m.addr)
		bad.Queue(transport.AppendFrame(nil, []byte("\x00\x00\x00\x0b{\"code\":10,")))
		bad.Flush()
		receive(t, bad.Done())
		good.ok(send("t", "a"))
	}
}

func TestStoppingAnswersAllAndThenResets(t *testing.T) {
	s := newStage(t)
	leader, follower := s.seat(), s.seat()
	s.elect(leader, follower)
	for i, m := range []*seat{follower, leader} {
		c := s.dialPort(m.addr)
		c.ok(send("t", "a"))
		parked := c.start(longPull("t", i+1))
		c.ok(route("t"))
		raw, err := net.Dial("tcp", m.addr.String())
		require.NoError(t, err)
		defer raw.Close()
		s.dialPort(m.addr).ok(route("t")) // so raw has been accepted

		require.NoError(t, m.Close())
		require.Equal(t, wire.ServiceNotAvailable, receive(t, parked).Result())
		_, err = raw.Read(make([]byte, 1))
		require.ErrorIs(t, err, syscall.ECONNRESET)
	}
}

func TestADeposedLeaderAnswersNothingStale(t *testing.T) {
	s := newStage(t)
	m := s.seat()
	next, heard := s.deafLeader()
	s.elect(m)
	questions := []remoting.Code{wire.QueryConsumerOffset, wire.SearchOffsetByTimestamp, wire.GetMaxOffset, wire.GetMinOffset}
	s.dialPort(m.addr).ok(send("t", "a"))
	s.host.Drain() // so the broker can commit no more, and the server has yet to be told

	var replies []<-chan *remoting.Command
	for _, code := range questions {
		replies = append(replies, s.dialPort(m.addr).start(onQueue(code, "t").with(fields{"timestamp": 1})))
	}
	sender := s.dialPort(m.addr)
	sender.expect(wire.ServiceNotAvailable, send("t", "b"))
	replies = append(replies, sender.start(send("t", "b")))

	m.Follow(next.Member)
	var passedOn []remoting.Code
	for range replies {
		passedOn = append(passedOn, s.await(heard).Code)
	}
	require.ElementsMatch(t, append(questions, wire.SendMessageV2), passedOn)
	for _, r := range replies {
		require.Empty(t, r)
	}
}

func TestAStoppingMemberSendsNewJavaClientsAway(t *testing.T) {
	s := newStage(t)
	m := s.seat()
	leader, heard := s.deafLeader()
	m.Follow(leader.Member)
	raw, err := net.Dial("tcp", m.addr.String())
	require.NoError(t, err)
	defer raw.Close()
	say := func(code remoting.Code, opaque int, language string, version int) {
		header := fmt.Sprintf(`{"code":%d,"language":%q,"version":%d,"opaque":%d}`, code, language, version, opaque)
		_, err := raw.Write(transport.AppendFrame(nil, transport.AppendFrame(nil, []byte(header)))) // a JSON header's type is 0
		require.NoError(t, err)
	}
	hear := func() (int32, remoting.Result) {
		var size uint32
		require.NoError(t, binary.Read(raw, binary.BigEndian, &size))
		payload := make([]byte, size)
		_, err := io.ReadFull(raw, payload)
		require.NoError(t, err)
		head, err := remoting.Peek(payload)
		require.NoError(t, err)
		return head.Ticket.Opaque, remoting.Result(head.Code)
	}
	say(wire.SendMessageV2, 1, "JAVA", 479) // which stays unanswered, and so keeps the connection open
	say(wire.PullMessage, 2, "JAVA", 479)
	receive(t, heard)
	receive(t, heard)

	closed := make(chan error)
	go func() { closed <- m.Close() }()
	opaque, result := hear()
	require.Equal(t, []int{2, 14}, []int{int(opaque), int(result)})
	say(wire.SendMessageV2, 3, "JAVA", 475)
	say(wire.SendMessageV2, 4, "GO", 479)
	say(wire.SendMessageV2, 5, "JAVA", 479)
	opaque, result = hear()
	require.Equal(t, []int{5, 1500}, []int{int(opaque), int(result)})
	rest, _ := io.ReadAll(raw) // which ends with a reset
	require.Contains(t, string(rest), "the server is closing this connection")
	require.NoError(t, <-closed)
}
