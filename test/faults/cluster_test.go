package faults

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

// A listedGroup is a row of `millrace cluster`.
type listedGroup struct {
	Name      string `json:"name"`
	State     string `json:"state"`
	Reachable bool   `json:"reachable"`
	Left      *struct {
		Unconsumed int64 `json:"unconsumed"`
	} `json:"left"`
}

// awaitListed waits until g's view of the named group passes a check.
func (g *group) awaitListed(name string, check func(listedGroup) bool) {
	g.t.Helper()
	eventually(g.t, func() error {
		cluster, err := ask[struct{ Groups []listedGroup }](g, "cluster")
		for _, listed := range cluster.Groups {
			if listed.Name == name && check(listed) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("group %s is not yet as expected in %+v", name, cluster))
	})
}

func storedIn(broker string) func(send) bool {
	return func(s send) bool { return s.confirmed() && s.receipt.Broker == broker }
}

func TestTwoGroups(t *testing.T) {
	t.Parallel()
	clients, options := allClients(t), rmq.ProducerOptions{OwnTimeout: true}
	a := startGroup(t, "", "--cluster", "shop", "--group", "a")
	tr := newTraffic(a, "orders")
	tr.produce(options, clients...)

	away := tr.consume(goClient, "away", rmq.FromFirst)
	for _, c := range clients {
		tr.live = append(tr.live, tr.consume(c, "live-"+c.name, rmq.FromLast))
	}
	// Nothing is owed to a group that starts at the end until it is reading every queue.
	var subscribed time.Time
	for _, in := range append(tr.live, away) {
		eventually(t, func() error {
			subscribed = time.Now()
			return in.readsQueues(4)
		})
	}
	away.close()
	owed := func(s send) bool { return s.confirmed() && s.began.After(subscribed) }

	t.Log("the second group joins")
	b := startGroup(t, "", "--cluster", "shop", "--group", "b", "--join", a.host)
	a.awaitListed("b", func(g listedGroup) bool { return g.State == "active" })
	// New producers send to it at once, well before the consumers' next route poll.
	tr.nameServer = b.nameServer()
	tr.produce(options, clients...)
	tr.awaitEach(storedIn("b"))
	tr.awaitEach(storedIn("a"))
	tr.await(tr.where(owed), tr.live...)

	t.Log("the first group drains")
	b.must("cluster", "drain", "a")
	b.awaitListed("a", func(g listedGroup) bool { return g.Left != nil && g.Left.Unconsumed > 0 })
	_, err := b.command("cluster", "remove", "a")
	require.ErrorContains(t, err, away.group, "a group was removed while it held messages")
	back := tr.consume(goClient, away.group, rmq.FromFirst)
	b.must("cluster", "drain", "a", "--wait")
	b.must("cluster", "remove", "a")
	for _, m := range a.members {
		m.Kill()
	}

	tr.awaitFlowing()
	tr.stop()
	tr.await(tr.where(owed), append(tr.live, back)...)
	tr.await(tr.where(storedIn("b")), tr.reread())
}

// readsQueues returns an error until messages have arrived from that many queues.
func (in *inbox) readsQueues(want int) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	queues := map[int]bool{}
	for _, arrivals := range in.arrivals {
		queues[arrivals[0].receipt.Queue] = true
	}
	if len(queues) < want {
		return fmt.Errorf("group %s has had messages from %d of %d queues", in.group, len(queues), want)
	}
	return nil
}
