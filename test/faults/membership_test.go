package faults

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

// retire removes a running member, which must turn clients away, and then stops it.
func (g *group) retire(m *member) {
	g.t.Helper()
	g.remove(m)
	eventually(g.t, func() error {
		if g.service.Lists(m.Host) {
			return fmt.Errorf("%s was removed and is still ready", m.name)
		}
		return nil
	})
	g.stop(m)
}

func TestMembership(t *testing.T) {
	t.Parallel()
	clients := allClients(t)
	g := newGroup(t, "")
	g.grow("n0")
	tr := startTraffic(g, rmq.ProducerOptions{OwnTimeout: true}, clients...)
	step := func(what string, change func()) {
		t.Log(what)
		change()
		g.awaitWhole()
		tr.awaitFlowing()
	}

	step("1 to 3", func() { g.grow("n1", "n2") })
	step("3 to 5", func() { g.grow("n3", "n4") })

	// One learns that it was removed. The other is down, so its volume says that it is a member.
	told, untold := g.pick(leader, 0), g.pick(follower, 0)
	oldIDs := []uint64{g.idOf(told), g.idOf(untold)}
	step("5 to 3", func() {
		untold.Kill()
		g.remove(untold)
		g.retire(told)
	})
	step("the old volumes come back", func() { g.admit(told, untold) })
	require.NotContains(t, oldIDs, g.idOf(told))
	require.NotContains(t, oldIDs, g.idOf(untold))

	// The last one standing is a volume that came back, so everything is read from that.
	for _, m := range g.without(untold) {
		step("without "+m.name, func() { g.retire(m) })
	}
	tr.finish()
}
