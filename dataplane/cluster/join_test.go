package cluster_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func TestGroupsFindEachOtherThroughAnySeed(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	a.dial().ok(sendTo("old", 2, "x"))
	require.Equal(t, "a:r2w2", a.dial().route("old"))
	b := startGroup(t, "b", a)
	c := startGroup(t, "c", b)
	awaitRoute(t, "old", "a:r2w2 b:r2w2 c:r2w2", a, b, c)
	awaitRoute(t, wire.AutoCreateTopic, "a:r8w8 b:r8w8 c:r8w8", a)

	// One send makes a topic everywhere.
	c.dial().ok(sendTo("new", 3, "x"))
	awaitRoute(t, "new", "a:r3w3 b:r3w3 c:r3w3", a, b, c)

	// A restart needs no seed, nor any other group.
	for _, s := range []*server{a, b, c} {
		s.stop()
	}
	c.config.Broker.Join = nil
	c.start().dial().ok(sendTo("new", 3, "x"))
	a.start()
	b.start()
	awaitRoute(t, "new", "a:r3w3 b:r3w3 c:r3w3", a, b, c)
}

func TestAJoiningGroupWaitsForTheCatalogue(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	a.dial().ok(send("t", "x"))
	a.dial().ok(heartbeat("client", "t"))
	a.stop()

	b := newServer(t, "b", a).start()
	atB := b.dial()
	atB.refused(send("t", "early"), "group b is joining")
	require.Contains(t, atB.route("t"), "has yet to join")
	b.awaitProblem("seed " + a.Address)
	require.Regexp(t, `"clusterState": ?"joining"`, string(b.get("/api/v1/status")))

	a.start()
	b.awaitState("b", admin.Active)
	atB.ok(send("t", "first"))
	// Even a consumer that asks only for committed offsets does not go to the end.
	offset, _ := atB.ok(onQueue(wire.QueryConsumerOffset, "t", "setZeroIfNotFound", false)).Fields.Get("offset")
	require.Equal(t, "0", string(offset))
	require.Equal(t, []string{"first"}, atB.bodies("t"))
}

// A broadcast consumer keeps its own offsets, and asks for the end of any queue that is new to it.
func TestABroadcastConsumerSkipsNothingOnANewGroup(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	a.dial().ok(send("t", "x"))
	a.dial().ok(heartbeatAs("BROADCASTING", "early", "t"))
	b := startGroup(t, "b", a)
	early, late := b.dial(), b.dial()
	early.ok(send("t", "first"))
	early.ok(heartbeatAs("BROADCASTING", "early", "t"))
	require.Len(t, early.records("t", 1), 1)
	require.Empty(t, early.records("t", 1), "it was taken back twice")

	b.clock.ahead.Store(int64(time.Second))
	late.ok(heartbeatAs("BROADCASTING", "late", "t"))
	require.Empty(t, late.records("t", 1), "it got a message from before its time")
}

func TestNewGroupsThatNameEachOtherFormACluster(t *testing.T) {
	t.Parallel()
	a, b := newServer(t, "a"), newServer(t, "b")
	a.config.Broker.Join = []string{a.config.Listen, b.config.Listen}
	b.config.Broker.Join = a.config.Broker.Join
	awaitRoute(t, wire.AutoCreateTopic, "a:r8w8 b:r8w8", a.start(), b.start())
}

func TestAJoiningSeedDoesNotStandForTheCluster(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	require.NoError(t, a.Pin(t.Context(), admin.Pin{Topic: "t", Groups: []string{"a"}}))
	a.stop()
	b := newServer(t, "b", a).start()
	c := newServer(t, "c", b).start()
	d := newServer(t, "d", c).start()
	eventually(t, func(t require.TestingT) { require.NotEmpty(t, b.group(t, "d").ID) })
	time.Sleep(2 * time.Second) // for what must not happen
	for _, s := range []*server{b, c, d} {
		s.dial().refused(send("t", "out of order"), "is joining")
	}
	awaitRoute(t, "t", "a:r4w4", a.start(), b, c, d)
}

func TestTopicsMadeApartGetTheHigherCount(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	b.stop()
	a.dial().ok(sendTo("t", 2, "x"))
	a.stop()
	b.start().dial().ok(sendTo("t", 5, "x"))
	awaitRoute(t, "t", "a:r5w5 b:r5w5", a.start(), b)
	a.dial().ok(sendTo("t", 5, "x"))
}

func TestAWrongClusterOrATakenNameIsRefused(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := newServer(t, "a", a)
	b.config.Broker.Cluster = "other"
	b.start().awaitProblem("group a is in cluster DefaultCluster, and not in other")
	b.stop()
	b.config.Broker.Cluster = a.config.Broker.Cluster
	b.start().awaitProblem("the cluster has another group named a (UUID " + a.group(t, "a").ID)
	b.dial().refused(send("t", "x"), "is joining")
	require.Equal(t, "a:r8w8", a.dial().route(wire.AutoCreateTopic))

	// Doing as the message says is enough.
	b.stop()
	b.config.Broker.Name = "b"
	awaitRoute(t, wire.AutoCreateTopic, "a:r8w8 b:r8w8", a, b.start())

	b.stop()
	b.config.Broker.Name = "c"
	b.start().awaitProblem("keeps its name, b")
	awaitRoute(t, wire.AutoCreateTopic, "a:r8w8 b:r8w8", a, b)
}

func TestEveryGroupListsAllConsumers(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	a.dial().ok(heartbeat("one", "t"))
	two := a.dial()
	two.ok(heartbeat("two", "t"))
	b := startGroup(t, "b", a)
	b.dial().ok(heartbeat("three", "t"))
	expect := func(at *server, ids ...string) {
		c := at.dial()
		eventually(t, func(t require.TestingT) {
			reply, err := c.call(onQueue(wire.GetConsumerListByGroup, "t"))
			require.NoError(t, err)
			require.Equal(t, string(wire.EncodeConsumerIDs(ids)), string(reply.Body))
		})
	}
	expect(a, "one", "three", "two")
	expect(b, "one", "three", "two")
	two.Close("test")
	expect(b, "one", "three")
	b.stop()
	expect(a, "one")
}

func TestALargeCatalogueTravelsOnce(t *testing.T) {
	t.Parallel()
	const topics = 40_000
	a := startGroup(t, "a")
	atA := a.dial()
	for first := 0; first < topics; first += 1000 {
		var sends sync.WaitGroup
		for i := range 1000 {
			sends.Add(1)
			require.NoError(t, atA.CallAsync(sendTo(fmt.Sprint("topic-", first+i), 4, "x"), patience, func(*remoting.Command, error) { sends.Done() }))
		}
		sends.Wait()
	}
	b := startGroup(t, "b", a)
	atB := b.dial()
	for i := 0; i < topics; i += 997 {
		require.Equal(t, "a:r4w4 b:r4w4", atB.route(fmt.Sprint("topic-", i)))
	}

	// Once b has a's newest entry, it is sent only what changes.
	const received = "millrace_cluster_received_entries_total"
	b.stop()
	b.start()
	atA.ok(send("first", "x"))
	awaitRoute(t, "first", "a:r1w1 b:r1w1", b)
	before := b.metric(received)
	atA.ok(send("second", "x"))
	awaitRoute(t, "second", "a:r1w1 b:r1w1", b)
	require.Less(t, b.metric(received)-before, topics/4.0)
}
