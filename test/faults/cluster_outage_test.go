package faults

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

var errStillReachable = errors.New("the group still counts as reachable")

func TestSendsGoOnWhileAWholeGroupIsDown(t *testing.T) {
	t.Parallel()
	clients, options := allClients(t), rmq.ProducerOptions{OwnTimeout: true}
	at := func(group string) func(send) bool {
		return func(s send) bool { return s.confirmed() && s.receipt.Broker == group }
	}
	a, b := newGroup(t, "", "--group", "a"), newGroup(t, "")
	b.flags = []string{"--group", "b", "--join", a.host}
	a.grow("n0")
	b.grow("n0")
	eventually(t, func() error {
		_, err := a.command("cluster", "pin", "probe", "b") // refused until b is active
		return err
	})
	tr := startTraffic(a, options, clients...)
	tr.awaitEach(at("a"))
	tr.awaitEach(at("b"))

	b.members[0].Kill()
	killed := time.Now()
	eventually(t, func() error {
		list, err := ask[struct{ Groups []struct{ Reachable bool } }](a, "cluster")
		if err == nil && list.Groups[1].Reachable {
			err = errStillReachable
		}
		return err
	})
	// These get a route in which b has queues and no address.
	tr.produce(options, clients...)
	for _, c := range clients {
		tr.live = append(tr.live, tr.consume(c, "late-"+c.name, rmq.FromFirst))
	}
	tr.awaitEach(at("a"))
	tr.await(tr.where(at("a")), tr.live...)
	// A call that was under way at the kill may run to its timeout.
	require.Empty(t, tr.failedSince(killed.Add(time.Second)))

	b.launch(b.members[0])
	tr.awaitEach(at("b"))
	tr.finish()
}
