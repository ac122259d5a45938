package faults

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/faults/network"
	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/internal/server"
)

func TestSendsGoOnWhileAWholeGroupIsDown(t *testing.T) {
	aloneIfTimed(t)
	clients, options := allClients(t), rmq.ProducerOptions{OwnTimeout: *timed}
	a, b := newGroup(t, "", "--group", "a"), newGroup(t, "")
	b.flags = []string{"--group", "b", "--join", a.host}
	a.grow("n0")
	b.grow("n0")
	a.awaitListed("b", func(g listedGroup) bool { return g.State == "active" })
	tr := startTraffic(a, options, clients...)
	tr.awaitEach(storedIn("a"))
	tr.awaitEach(storedIn("b"))

	// A Service with no endpoint refuses connections, where the stand-in would accept and reset them.
	victim := b.members[0]
	victim.Kill()
	b.service.Close()
	// A call that was under way at the kill may run to its timeout.
	settled := time.Now().Add(time.Second)
	a.awaitListed("b", func(g listedGroup) bool { return !g.Reachable })
	if !*timed {
		settled = time.Now() // A busy machine can take longer to close the connections.
	}
	// These get a route in which b has queues and no address.
	tr.produce(options, clients...)
	for _, c := range clients {
		tr.live = append(tr.live, tr.consume(c, "late-"+c.name, rmq.FromFirst))
	}
	tr.awaitEach(storedIn("a"))
	tr.await(tr.where(storedIn("a")), tr.live...)
	failed := tr.failedSince(settled)
	require.Zero(t, len(failed), "sends failed, the last with: %v", tr.latestFailure())

	var err error
	b.service, err = network.NewService(b.host, server.NameServerPort, server.BrokerPort, server.PeerPort)
	require.NoError(t, err)
	t.Cleanup(b.service.Close)
	b.service.Add(network.Endpoint{Host: victim.Host, Source: victim.source, Ready: victim.API().Probe})
	b.launch(victim)
	tr.awaitEach(storedIn("b"))
	tr.finish()
}
