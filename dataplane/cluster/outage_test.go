package cluster_test

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client"
	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func TestAnOutageChangesOnlyUnpinnedRoutes(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	c := startGroup(t, "c", a)
	atA := a.dial()
	atA.ok(send("spread", "x"))
	require.NoError(t, a.Pin(t.Context(), admin.Pin{Topic: "pinned", Groups: []string{"b", "a"}, Queues: 2}))

	b.stop()
	c.dial().ok(send("meanwhile", "x"))
	awaitRoute(t, "meanwhile", "a:r1w1 b:r1? c:r1w1", a, c)
	require.Equal(t, "a:r1w1 b:r1? c:r1w1", atA.route("spread"))
	require.Equal(t, "a:r2w2 b:r2w2", atA.route("pinned"))
	require.False(t, a.group(t, "b").Reachable)
	require.ErrorContains(t, a.Drain(t.Context(), "b"), "cannot be reached")

	b.start()
	awaitRoute(t, "meanwhile", "a:r1w1 b:r1w1 c:r1w1", a, b, c)
}

func TestAPinKeepsOldMessagesReadable(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	c := startGroup(t, "c", a)
	atB := b.dial()
	atB.ok(send("t", "before"))
	awaitRoute(t, "t", "a:r1w1 b:r1w1 c:r1w1", a, c)
	require.NoError(t, c.Pin(t.Context(), admin.Pin{Topic: "t", Groups: []string{"a"}}))
	awaitRoute(t, "t", "a:r1w1 b:r1", a, b, c)
	atB.refused(send("t", "after"), "pinned to other groups")
	require.Equal(t, []string{"before"}, atB.bodies("t"))

	awaitRoute(t, "t", "a:r1w1 b:r1", startGroup(t, "d", a))
	b.stop()
	b.start().dial().refused(send("t", "after"), "pinned to other groups")

	require.ErrorContains(t, b.Drain(t.Context(), "a"), "the only group that takes topic t")
	require.ErrorContains(t, b.Pin(t.Context(), admin.Pin{Topic: "t", Groups: []string{"z"}}), `no group "z"; its groups are a, b, c, d`)
	require.ErrorContains(t, b.Pin(t.Context(), admin.Pin{Topic: wire.AutoCreateTopic, Groups: []string{"a"}}), "cannot be pinned")
	require.ErrorContains(t, b.Unpin(t.Context(), "typo"), "does not exist")

	require.NoError(t, b.Unpin(t.Context(), "t"))
	awaitRoute(t, "t", "a:r1w1 b:r1w1 c:r1w1 d:r1w1", a, b, c)
	b.dial().ok(send("t", "after"))
}

func TestAGroupThatIsGoneIsDroppedByForce(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	b.dial().ok(send("t", "stranded"))
	awaitRoute(t, "t", "a:r1w1 b:r1w1", a)
	force := admin.Removal{Group: "b", Force: true}
	require.ErrorContains(t, a.Remove(t.Context(), force), "is running and takes sends")

	b.stop()
	require.ErrorContains(t, a.Remove(t.Context(), admin.Removal{Group: "b"}), "--force")
	require.NoError(t, a.Remove(t.Context(), force))
	require.NoError(t, a.Remove(t.Context(), force))
	require.Equal(t, "a:r1w1", a.dial().route("t"))

	// If it does come back, it stays out until it is asked in, and then has its messages.
	b.start().awaitState("b", admin.Removed)
	awaitRoute(t, "t", "a:r1w1", a, b)
	b.dial().refused(send("t", "x"), "group b is removed")
	require.NoError(t, b.Undrain(t.Context(), "b"))
	awaitRoute(t, "t", "a:r1w1 b:r1w1", a, b)
	require.Equal(t, []string{"stranded"}, b.dial().bodies("t"))

	// With a new disk it is another group, at the same address.
	b.stop()
	b.wipe()
	b.start().awaitProblem("another group named b")
	require.NoError(t, a.Remove(t.Context(), force))
	b.awaitProblem(nameRests)
	b.dial().refused(send("t", "x"), "group b is joining")
	require.Equal(t, "a:r1w1", a.dial().route("t"))
	b.clock.ahead.Store(int64(2 * time.Minute))
	awaitRoute(t, "t", "a:r1w1 b:r1w1", a, b)
}

const nameRests = "consumers may still have its offsets"

func TestANameRestsAfterItsGroupHasLeft(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	old := startGroup(t, "b", a)
	require.NoError(t, a.Drain(t.Context(), "b"))
	require.NoError(t, a.Remove(t.Context(), admin.Removal{Group: "b"}))

	// One that has served alone is never joining, so it is kept out.
	used := startGroup(t, "b")
	used.dial().ok(send("t", "x"))
	used.stop()
	used.config.Broker.Join = []string{a.config.Listen}
	used.start().awaitProblem(nameRests)
	require.Equal(t, "a:r8w8", a.dial().route(wire.AutoCreateTopic))
	a.clock.ahead.Store(int64(2 * time.Minute))
	a.awaitState("b", admin.Active)

	// Nor can the first come back on the heels of the second.
	usedID := used.group(t, "b").ID
	old.awaitState(usedID, admin.Active)
	used.stop()
	require.NoError(t, a.Remove(t.Context(), admin.Removal{Group: "b", Force: true}))
	old.awaitState(usedID, "")
	require.ErrorContains(t, old.Undrain(t.Context(), "b"), nameRests)
}

func TestAGroupThatIsTakenBackLeavesItsNameToItsSuccessor(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	old := startGroup(t, "b", a)
	require.NoError(t, a.Drain(t.Context(), "b"))
	require.NoError(t, a.Remove(t.Context(), admin.Removal{Group: "b"}))
	old.stop()
	successor := newServer(t, "b", a)
	successor.start().awaitProblem(nameRests)
	successor.clock.ahead.Store(int64(2 * time.Minute))
	a.awaitState("b", admin.Active)

	// With nobody to ask, the old one cannot know of it.
	a.stop()
	require.NoError(t, old.start().Undrain(t.Context(), "b"))
	a.start()
	old.awaitProblem("the cluster has another group named b")
	successor.dial().ok(send("t", "x"))
}

// Consumers keep their last route when a query fails, and with it the offsets of the group that has gone.
func TestATopicWhoseOnlyGroupIsGoneStillHasARoute(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	require.NoError(t, a.Pin(t.Context(), admin.Pin{Topic: "t", Groups: []string{"b"}, Queues: 2}))
	b.stop()
	require.NoError(t, a.Remove(t.Context(), admin.Removal{Group: "b", Force: true}))
	require.Equal(t, "a:r2", a.dial().route("t"))
}

// A dial to a machine that has gone can take its whole timeout, so one for each send would stall them all.
func TestTheGoClientStopsAskingADeadGroupForRoutes(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	nameServer := b.config.Listen + ":9876"
	var dials atomic.Int32
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == nameServer {
			dials.Add(1)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	producer := client.NewProducer(client.Config{Server: nameServer, RetryFor: patience, Dial: dial, Clock: a.clock}, client.ProducerOptions{})
	defer producer.Close()
	sendAfresh := func() {
		a.clock.ahead.Add(int64(time.Minute))
		_, err := producer.Send(t.Context(), client.Message{Topic: "t", Body: []byte("x")})
		require.NoError(t, err)
	}
	b.dial().ok(send("t", "x"))
	awaitRoute(t, "t", "a:r1w1 b:r1w1", a, b)
	sendAfresh()
	b.stop()
	sendAfresh()
	before := dials.Load()
	sendAfresh()
	require.Equal(t, before, dials.Load())
}

func TestTheGoClientSharesTrafficAndRidesOutAGroup(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	producer := client.NewProducer(client.Config{Server: b.config.Listen + ":9876", RetryFor: patience}, client.ProducerOptions{})
	defer producer.Close()
	unread := map[string]bool{}
	sendSome := func(round string, keyed bool) map[string]int {
		byGroup := map[string]int{}
		for i := range 16 {
			m := client.Message{Topic: "t", Body: fmt.Append(nil, round, i)}
			if keyed {
				m.OrderKey = fmt.Sprint(i)
			}
			receipt, err := producer.Send(ctx, m)
			require.NoError(t, err)
			byGroup[receipt.Queue.Broker]++
			unread[string(m.Body)] = true
		}
		return byGroup
	}
	require.Equal(t, map[string]int{"a": 8, "b": 8}, sendSome("both", false))

	// b is the producer's name server, too.
	b.stop()
	require.Equal(t, map[string]int{"a": 16}, sendSome("outage", false))
	require.Equal(t, map[string]int{"a": 16}, sendSome("keyed", true))
	reader, err := client.NewReader(ctx, client.Config{Server: a.config.Listen + ":9876"}, client.ReaderOptions{Topic: "t", FromStart: true})
	require.NoError(t, err)
	defer reader.Close()

	for b.start(); len(unread) > 0; {
		batch, err := reader.Next(ctx)
		require.NoError(t, err)
		for _, d := range batch {
			body, err := d.Body()
			require.NoError(t, err)
			delete(unread, string(body))
		}
	}
}
