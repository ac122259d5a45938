package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

func newCerts(t *testing.T) string {
	dir := t.TempDir()
	_, err := millrace(t.Context(), "certs", dir)
	require.NoError(t, err)
	return dir
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	ours, theirs := newCerts(t), newCerts(t)
	g := newGroup(t, smallDisk)
	g.certs = ours
	g.grow("n0", "n1", "n2")
	tr := newTraffic(g, "orders")
	tr.produce(rmq.ProducerOptions{OwnTimeout: true}, goClient, goClient, goClient)

	victim := g.pick(leader, 0)
	g.wipe(victim)
	g.launch(victim)
	g.awaitWhole()

	for _, g.certs = range []string{"", theirs} {
		_, err := g.command("members", "remove", victim.name)
		require.ErrorContains(t, err, "cert", "a command with certificates %q", g.certs)
	}
	stranger := g.newMember("n3")
	g.launch(stranger)
	g.certs = ours
	eventually(t, func() error {
		if log := stranger.Tail(); !strings.Contains(log, "certificate") {
			return fmt.Errorf("a server with another CA does not say why it cannot join:\n%s", log)
		}
		return nil
	})
	require.Error(t, stranger.API().Ready())
	g.awaitWhole()

	// Its certificate was all that kept it out.
	g.stop(stranger)
	g.admit(stranger)
	tr.finish()
	g.awaitEqualDigests()
}
