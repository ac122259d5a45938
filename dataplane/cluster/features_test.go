package cluster_test

import (
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func TestAReplyFindsItsRequesterInAnotherGroup(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	replies := make(chan string, 2)
	endpoint := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{})
	endpoint.HandleInline(func(p *remoting.Peer[struct{}], push *remoting.Command) error {
		replies <- string(push.Body)
		p.Reply(push.Ticket(), nil)
		return nil
	}, wire.PushReplyMessage)
	p, err := endpoint.Dial(t.Context(), new(net.Dialer).DialContext, a.config.Listen+":10911")
	require.NoError(t, err)
	defer p.Close("test")

	reply := send("DefaultCluster_REPLY_TOPIC", "pong", wire.PropertyReplyTo, "asker")
	reply.Code, reply.Fields = wire.SendReplyMessageV2, append(reply.Fields, remoting.String("a", "responders"))
	_, err = b.dial().call(reply)
	require.ErrorContains(t, err, "not connected")

	(&conn{p, t}).ok(send("t", "ping", wire.PropertyReplyTo, "asker"))
	b.dial().ok(reply)
	require.Equal(t, "pong", <-replies)
}

func TestAnUndecidedTransactionHoldsADrain(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	id, _ := b.dial().ok(send("t", "undecided", "TRAN_MSG", "true", "PGROUP", "payers")).Fields.Get("msgId")
	locator, err := strconv.ParseInt(string(id[16:]), 16, 64)
	require.NoError(t, err)

	require.NoError(t, a.Drain(t.Context(), "b"))
	a.awaitLeft("b", admin.Left{Undecided: 1})
	require.ErrorContains(t, a.Remove(t.Context(), admin.Removal{Group: "b"}), "undecided")

	atB := b.dial()
	atB.ok(command(wire.EndTransaction, nil, "producerGroup", "payers", "commitLogOffset", locator, "commitOrRollback", int(wire.TransactionCommit)))
	require.Equal(t, []string{"undecided"}, atB.bodies("t"))
	atB.ok(onQueue(wire.UpdateConsumerOffset, "t", "commitOffset", 1))
	require.NoError(t, a.Remove(t.Context(), admin.Removal{Group: "b"}))
}

// join starts a member of group g that wants some tags of topic t.
func (s *server) join(tags string) *conn {
	c := s.dial()
	c.ok(command(wire.HeartBeat, wire.Heartbeat{ClientID: tags, Consumers: []wire.ConsumerData{{
		Group: "g", ConsumeType: "CONSUME_PASSIVELY", MessageModel: "CLUSTERING", ConsumeFromWhere: "CONSUME_FROM_LAST_OFFSET",
		Subscriptions: []wire.Subscription{{Topic: "t", Expression: tags}},
	}}}.Encode()))
	return c
}

// consume takes all that is new to a member from queue 0, whose end is given.
func (c *conn) consume(end int) (bodies []string) {
	from := c.ok(onQueue(wire.QueryConsumerOffset, "t")).Fields.Reader()
	for _, r := range c.records("t", int(from.Int64("offset"))) {
		bodies = append(bodies, string(r.Body))
	}
	c.ok(onQueue(wire.UpdateConsumerOffset, "t", "commitOffset", end))
	return bodies
}

func TestAJoiningGroupKeepsWhatAnAbsentCohortWants(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	a.join("x")
	a.join("y").Close("away")
	b := startGroup(t, "b", a)
	for _, tag := range []string{"x", "y"} {
		b.dial().ok(send("t", tag, "TAGS", tag))
	}
	require.Equal(t, []string{"x"}, b.join("x").consume(2))

	// Long enough for the other to count neither as founding nor as present, and across a restart.
	b.stop()
	b.clock.ahead.Store(int64(time.Hour))
	b.start().awaitState("a", admin.Active)
	require.Empty(t, b.join("x").consume(2))
	require.NoError(t, b.Drain(t.Context(), "b"))
	require.ErrorContains(t, b.Remove(t.Context(), admin.Removal{Group: "b"}), "for consumer group g")

	require.Equal(t, []string{"y"}, b.join("y").consume(2))
	require.NoError(t, b.Remove(t.Context(), admin.Removal{Group: "b"}))
}
